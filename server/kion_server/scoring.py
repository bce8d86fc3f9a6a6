"""Stored scores: computing them, and replacing all of them when the labels or the metric change."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from kion_kit.errors import KionError
from kion_kit.hidden import write_labels
from kion_kit.manifest import BOARDS
from kion_kit.progress import progress
from kion_kit.release_folder import read_roster
from kion_scorer.checking import Submission
from kion_scorer.evaluation import Evaluator
from kion_server.contest import Contest, Scoring, contest_row
from kion_server.schema import Entry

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


def stored_submission(contest: Contest, scorer: Evaluator, entry: Entry) -> Submission:
    try:
        return scorer.check(contest.uploads / entry.stored_as)
    except KionError as error:
        raise KionError(f"The stored file of entry {entry.id} is unreadable: {error}") from error


def rescore(contest: Contest, actor: str, corrected_log: str | Path | None) -> int:
    """Score every entry while the contest goes on, then switch labels and scores together."""
    if corrected_log is None:
        labels, scorer, reason = None, contest.load_scorer(), "scored again"
    else:
        from kion_kit.relabelling import relabel  # Log readers are of no use to a running server.

        labels, reason = relabel(contest.folder, corrected_log), "labels corrected"
        scorer = Evaluator(read_roster(contest.folder), labels)
    fresh: dict[int, dict[str, Any]] = {}

    def waiting(session: Session) -> list[Entry]:
        return [entry for entry in session.scalars(select(Entry)) if entry.id not in fresh]

    def score(entries: list[Entry]) -> None:
        with progress("Scoring entries", len(entries)) as advance:
            for entry in entries:
                fresh[entry.id] = score_columns(scorer, stored_submission(contest, scorer, entry))
                advance(1)

    # The second pass takes what arrived during the first, so that little is left for the lock.
    for _ in range(2):
        with contest.database.read() as session:
            entries = waiting(session)
        score(entries)
    with contest.change() as session:
        score(waiting(session))
        if fresh:
            session.execute(update(Entry), [{"id": id_, **new} for id_, new in fresh.items()])
        row = contest_row(session)
        row.scoring = asdict(Scoring.of(scorer))
        row.note_correction(reason)
        contest.audit(session, actor, "rescore", f"{reason}: {len(fresh)} entries")
        session.flush()
        if labels is not None:
            # If the commit is lost after this, the next start sees the mismatch and scores again.
            write_labels(contest.folder, labels)
    return len(fresh)
