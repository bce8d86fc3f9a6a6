"""Stored scores: computing them, and replacing all of them when the labels or the metric change."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from kion_kit.errors import KionError
from kion_kit.manifest import BOARDS
from kion_kit.support.progress import progress
from kion_scorer.checking import Submission
from kion_scorer.evaluation import Evaluator
from kion_server.contest import Contest, Scoring, contest_row
from kion_server.entries.label_changes import LabelChange
from kion_server.storage.schema import Entry

GROUPS = ("hot", "cold")


def score_columns(scorer: Evaluator, submission: Submission) -> dict[str, Any]:
    """The columns of an entry that come from scoring its file."""
    scores = scorer.score(submission)

    def lead(board: str, group: str) -> float | None:
        value = scores[board].get(group, {}).get(scorer.manifest.metric_label)
        return None if value is None or math.isnan(value) else value

    return {
        "predictions": submission.fingerprint,
        "scored_with": scorer.fingerprint,
        "public_score": lead("public", "all") or 0.0,
        "private_score": lead("private", "all") or 0.0,
        "groups": {board: {group: lead(board, group) for group in GROUPS} for board in BOARDS},
    }


def stored_submission(contest: Contest, scorer: Evaluator, entry: Entry) -> Submission | None:
    """None if the file was pruned, lost or damaged."""
    path = contest.file_of(entry)
    try:
        return scorer.check(path, stored=True) if path.is_file() else None
    except KionError:
        return None


@dataclass(frozen=True)
class Rescored:
    scored: int
    without_file: int
    outdated: int
    """Of those without a file, the ones that are off the boards because the labels changed."""
    changed: bool


def rescore(contest: Contest, actor: str, change: LabelChange | None) -> Rescored:
    """Score every entry while the contest goes on, then switch labels and scores together."""
    scorer = change.scorer if change else contest.load_scorer()
    # By the name of each stored file, its new columns, or None where it cannot be read.
    fresh: dict[str, dict[str, Any] | None] = {}

    def waiting(session: Session) -> list[Entry]:
        return [entry for entry in session.scalars(select(Entry)) if entry.stored_as not in fresh]

    def score(entries: list[Entry], after_each: Callable[[], object] = lambda: None) -> None:
        with progress("Scoring entries", len(entries)) as advance:
            for entry in entries:
                submission = stored_submission(contest, scorer, entry)
                columns = None if submission is None else score_columns(scorer, submission)
                fresh[entry.stored_as] = columns
                after_each()
                advance(1)

    # Each pass takes what arrived during the one before, so that little is left for the lock.
    for _ in range(3):
        with contest.database.read() as session:
            entries = waiting(session)
        score(entries)
    with contest.change() as session:
        # A statement after each file shows PostgreSQL that this transaction has not stalled.
        score(waiting(session), lambda: contest_row(session))
        done = _switch(session, Scoring.of(scorer), fresh)
        if done.changed or change:
            reason = change.reason if change else "scored again"
            contest_row(session).note_correction(reason)
            contest.audit(session, actor, "rescore", f"{reason}: {done.scored} entries")
            session.flush()
        if change:
            # If the commit is lost after this, the next start sees the mismatch and scores again.
            change.write()
    return done


def _switch(
    session: Session, scoring: Scoring, fresh: dict[str, dict[str, Any] | None]
) -> Rescored:
    updates, scored, outdated = [], 0, 0
    entries = session.connection().execute(select(Entry.__table__)).mappings().all()
    for entry in entries:
        columns = fresh[entry["stored_as"]] or {}
        is_outdated = not columns and entry["scored_with"] != scoring.fingerprint
        scored += bool(columns)
        outdated += is_outdated
        columns = columns | {"outdated": is_outdated}
        if any(entry[name] != value for name, value in columns.items()):
            updates.append(columns | {"id": entry["id"]})
    if updates:
        # Rows that set the same columns go to the database in one batch.
        session.execute(update(Entry), sorted(updates, key=len))
    row = contest_row(session)
    changed = bool(updates) or row.scoring != asdict(scoring)
    row.scoring = asdict(scoring)
    return Rescored(scored, len(entries) - scored, outdated, changed)
