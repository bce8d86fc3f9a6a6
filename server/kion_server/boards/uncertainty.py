"""How sure the final ranks are: each score's interval, and paired tests between teams.

Teams fall into groups. The winner leads the first group. Going down the board, the first team that
is significantly behind both the winner and the current group's leader starts the next group.
"""

from functools import lru_cache
from typing import Any

from kion_kit.support.progress import progress
from kion_scorer.intervals import Estimate
from kion_scorer.significance import paired
from kion_server.boards.boards import FinalRow
from kion_server.contest import Contest, Scoring
from kion_server.entries.scoring import stored_submission
from kion_server.policy import rules
from kion_server.storage.schema import Entry, Revision


class Statistics:
    """Intervals and paired tests of entries. Each costs a file's scoring, so none is done twice."""

    def __init__(self, contest: Contest, scoring: Scoring, earlier: Revision | None) -> None:
        self.scoring = scoring
        self._contest = contest
        # A row is compared with the winner, its group's leader and the team above.
        self._estimate = lru_cache(maxsize=6)(self._private_estimate)
        self._intervals: dict[int, tuple[float | None, float | None]] = {}
        self._ties: dict[tuple[int, int], bool] = {}
        if earlier and earlier.scored_with == scoring.fingerprint:
            self._remember([FinalRow.model_validate(row) for row in earlier.rows])

    def _remember(self, rows: list[FinalRow]) -> None:
        entry_at = {row.rank: row.entry_id for row in rows if row.rank}
        rank_above = None
        for row in rows:
            if row.low is not None and row.high is not None:
                self._intervals[row.entry_id] = row.low, row.high
            for rank, tied in (
                (1, row.tied_with_winner),
                (rank_above, row.tied_with_above),
                (row.tied_with_rank, True),
                (row.behind_rank, False),
            ):
                if rank in entry_at and tied is not None:
                    self._ties[entry_at[rank], row.entry_id] = tied
            rank_above = row.rank or rank_above

    def _private_estimate(self, entry_id: int) -> Estimate | None:
        scorer = self._contest.scorer(self.scoring)
        with self._contest.database.read() as session:
            entry = session.get_one(Entry, entry_id)
        submission = stored_submission(self._contest, scorer, entry)
        return None if submission is None else scorer.estimate(submission, "private")

    def _interval(self, entry_id: int) -> tuple[float | None, float | None]:
        if entry_id not in self._intervals:
            if (estimate := self._estimate(entry_id)) is None:
                return None, None
            self._intervals[entry_id] = estimate.low, estimate.high
        return self._intervals[entry_id]

    def _tied(self, upper: FinalRow, lower: FinalRow) -> bool | None:
        """None where a file is gone, so that there can be no test."""
        pair = upper.entry_id, lower.entry_id
        if pair not in self._ties:
            first, second = map(self._estimate, pair)
            if first is None or second is None:
                return None
            test = paired(first.per_user, second.per_user)
            self._ties[pair] = test.p_value > rules.TIED_ABOVE_P
        return self._ties[pair]

    def _compare(self, row: FinalRow, winner: FinalRow, leader: FinalRow, above: FinalRow) -> None:
        row.tied_with_winner = self._tied(winner, row)
        row.tied_with_above = self._tied(above, row)
        if row.tied_with_winner:
            row.tied_with_rank = winner.rank
        elif tied := self._tied(leader, row):
            row.tied_with_rank = leader.rank
        elif tied is False:
            row.behind_rank = above.rank if row.tied_with_above is False else leader.rank

    def complete(self, rows: list[dict[str, Any]]) -> list[FinalRow]:
        final = [FinalRow(**row) for row in rows]
        winner = leader = above = None
        with progress("Comparing finals", len(rows)) as advance:
            for row in final:
                row.low, row.high = self._interval(row.entry_id)
                if winner and leader and above:
                    self._compare(row, winner, leader, above)
                if not row.baseline:
                    winner, above = winner or row, row
                    if row.tied_with_rank is None and (leader is None or row.low is not None):
                        leader = row
                advance(1)
        return final
