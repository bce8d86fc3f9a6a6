"""The reveal, and the numbered revisions of the final ranks."""

from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from sqlalchemy.orm import Session

from kion_kit.errors import KionError
from kion_kit.progress import progress
from kion_scorer.significance import interval, paired
from kion_server import boards, intake, rules
from kion_server.boards import BoardName, FinalRow, Row
from kion_server.contest import Contest, Scoring, State, contest_row
from kion_server.schema import Entry, Revision
from kion_server.scoring import stored_submission


class _Statistics:
    """Intervals and paired tests of entries. Each costs a file's scoring, so none is done twice."""

    def __init__(self, contest: Contest, scoring: Scoring, earlier: Revision | None) -> None:
        self.scoring = scoring
        self._contest = contest
        self._values = lru_cache(maxsize=3)(self._private_values)
        self._intervals: dict[int, tuple[float, float]] = {}
        self._ties: dict[tuple[int, int], bool] = {}
        if earlier and earlier.scored_with == scoring.fingerprint:
            rows = [FinalRow.model_validate(row) for row in earlier.rows]
            self._intervals = {row.entry_id: (row.low, row.high) for row in rows}
            for above, row in pairwise(row for row in rows if not row.baseline):
                self._ties[above.entry_id, row.entry_id] = row.tied_with_above

    def _private_values(self, entry_id: int) -> np.ndarray:
        scorer = self._contest.scorer(self.scoring)
        with self._contest.database.read() as session:
            entry = session.get_one(Entry, entry_id)
        return scorer.lead_values(stored_submission(self._contest, scorer, entry), "private")

    def _tied(self, upper: int, lower: int) -> bool:
        if (upper, lower) not in self._ties:
            test = paired(self._values(upper), self._values(lower))
            self._ties[upper, lower] = test.p_value > rules.TIED_ABOVE_P
        return self._ties[upper, lower]

    def complete(self, rows: list[dict[str, Any]]) -> list[FinalRow]:
        final, above = [], None
        with progress("Comparing finals", len(rows)) as advance:
            for row in rows:
                entry_id = row["entry_id"]
                if entry_id not in self._intervals:
                    self._intervals[entry_id] = interval(self._values(entry_id))
                low, high = self._intervals[entry_id]
                tied = above is not None and self._tied(above, entry_id)
                final.append(FinalRow(**row, low=low, high=high, tied_with_above=tied))
                if not row["baseline"]:
                    above = entry_id
                advance(1)
        return final


def _standings(session: Session) -> tuple[Scoring, list[dict[str, Any]]]:
    """The final rows, short of their statistics."""
    scoring = State.read(session).scoring
    public = {row.team_id: row.rank for row in boards.best_rows(session, scoring, BoardName.PUBLIC)}

    def described(row: Row) -> dict[str, Any]:
        before = public[row.team_id]
        change = before - row.rank if before and row.rank else None
        groups = session.get_one(Entry, row.entry_id).groups["private"]
        return row.model_dump() | groups | {"rank_change": change}

    return scoring, [described(row) for row in boards.private_rows(session, scoring)]


def _require_closed(contest: Contest, state: State) -> None:
    phase = state.phase(contest.now())
    if phase is rules.Phase.REVEALED:
        raise KionError("The results are revealed already.")
    if phase is not rules.Phase.CLOSED:
        raise KionError(f"The contest is {phase}. Wait for the deadline, or close it first.")


def reveal(contest: Contest, actor: str) -> None:
    _require_closed(contest, contest.state())
    intake.wait_for_uploads(contest)
    _store_revision(contest, actor, revealing=True)


def store_correction(contest: Contest, actor: str) -> int | None:
    """If a correction is noted, store its revision and give the number, unless no row changed."""
    with contest.database.read() as session:
        if contest_row(session).correction is None:
            return None
    return _store_revision(contest, actor, revealing=False)


def _store_revision(contest: Contest, actor: str, revealing: bool) -> int | None:
    """Statistics are slow, so they are computed unlocked and kept only if nothing moved."""
    statistics = None
    while True:
        with contest.database.read() as session:
            scoring, rows = _standings(session)
            if statistics is None or statistics.scoring != scoring:
                statistics = _Statistics(contest, scoring, boards.last_revision(session))
        final = [row.model_dump(mode="json") for row in statistics.complete(rows)]
        with contest.change() as session:
            if _standings(session) != (scoring, rows):
                continue
            record, last = contest_row(session), boards.last_revision(session)
            reason, record.correction = record.correction or "reveal", None
            if revealing:
                _require_closed(contest, State.read(session))
                record.revealed_at = contest.now()
            elif last and last.rows == final:
                return None
            number = last.number + 1 if last else 1
            session.add(
                Revision(
                    number=number,
                    created_at=contest.now(),
                    reason=reason,
                    scored_with=scoring.fingerprint,
                    rows=final,
                )
            )
            action = "reveal" if revealing else "revise"
            contest.audit(session, actor, action, f"revision {number}: {reason}")
            return number
