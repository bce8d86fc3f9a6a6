"""Replacing the labels with those of a corrected log, or with the ones that were kept before."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from sqlalchemy import select

from kion_kit import hidden
from kion_kit.ids import ITEM, USER
from kion_kit.release.folder import read_roster
from kion_kit.release.labels import Labels
from kion_scorer.evaluation import Evaluator
from kion_server.contest import Contest, State
from kion_server.entries import pruning
from kion_server.messages.outcomes import Question
from kion_server.storage.schema import Entry

LARGE_LOSS = 0.05
"""A correction that removes more than this share of a board's labels must be confirmed."""


@dataclass(frozen=True)
class LabelChange:
    scorer: Evaluator
    """Of the new labels."""
    replaces: str
    """The fingerprint of the labels that they were compared with."""
    reason: str
    question: Question
    write: Callable[[], None]
    """Puts the new labels in the folder."""


@dataclass(frozen=True)
class BoardComparison:
    board: str
    before: pl.DataFrame
    after: pl.DataFrame

    @property
    def removed(self) -> int:
        # New items can change the type of the ids from numbers to text.
        before, after = (
            pairs.select(USER, ITEM).cast(pl.String) for pairs in (self.before, self.after)
        )
        return before.join(after, [USER, ITEM], "anti").height

    def __str__(self) -> str:
        removed, before, after = self.removed, self.before.height, self.after.height
        return (
            f"{self.board.capitalize()} labels: {before:,} before, {after:,} after "
            f"({removed:,} removed, {after - before + removed:,} added). "
            f"Users: {self.before[USER].n_unique():,} before, "
            f"{self.after[USER].n_unique():,} after."
        )


def from_log(contest: Contest, log: str | Path) -> LabelChange:
    from kion_kit.relabelling import relabel  # Log readers are of no use to a running server.

    labels = relabel(contest.folder, log)
    return _propose(contest, labels, undo=False)


def undo(contest: Contest) -> LabelChange:
    return _propose(contest, hidden.read_kept_labels(contest.folder), undo=True)


def _propose(contest: Contest, labels: Labels, undo: bool) -> LabelChange:
    scorer = Evaluator(read_roster(contest.folder), labels)
    with contest.database.read() as session:
        state = State.read(session)
        entries = session.scalars(select(Entry)).all()
    current = hidden.read_labels(contest.folder)
    boards = [BoardComparison(name, current[name], labels[name]) for name in current]
    facts = [str(board) for board in boards]
    warnings = []
    if not undo and any(board.removed > LARGE_LOSS * board.before.height for board in boards):
        warnings.append(
            f"Over {LARGE_LOSS:.0%} of a board's labels would be removed. "
            "Check that this is the right log, and that it is complete."
        )
    stranded = {
        entry.id
        for entry in entries
        if entry.scored_with != scorer.fingerprint
        and not (entry.void or contest.file_of(entry).is_file())
    }
    if stranded:
        facts.append(f"Entries that have no file and would leave the boards: {len(stranded):,}.")
    if deciding := stranded & pruning.deciding(entries, state):
        warnings.append(f"Of these, {len(deciding):,} can decide a rank.")
    if state.revealed_at:
        facts.append("The results are revealed, so any new final ranks are published at once.")

    def write() -> None:
        if undo:
            hidden.restore_kept_labels(contest.folder)
        else:
            hidden.replace_labels(contest.folder, labels)

    replaces = state.scoring.fingerprint
    question = Question(
        facts="\n".join([*facts, *warnings]),
        prompt="Replace the labels and score every entry again?",
        risky=bool(warnings),
        subject=replaces + scorer.fingerprint,
    )
    reason = "labels restored" if undo else "labels corrected"
    return LabelChange(scorer, replaces, reason, question, write)
