"""How sure the final ranks are: each score's interval, and its test against the team above."""

from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from kion_kit.progress import progress
from kion_scorer.significance import interval, paired
from kion_server import rules
from kion_server.boards import FinalRow
from kion_server.contest import Contest, Scoring
from kion_server.schema import Entry, Revision
from kion_server.scoring import stored_submission


class Statistics:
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
