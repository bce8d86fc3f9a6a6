"""Ranking metrics at one depth. Each is a sum over hits, so a miss costs no work."""

import numpy as np

from kion_kit.errors import KionError
from kion_scorer.board import Board, Hits
from kion_scorer.intervals import Estimate, estimate_mean
from kion_scorer.matrix import run_starts

POOLED = ("pooled_recall", "pair_mrr")
"""Means over labels, where every other metric is a mean over users."""


class Metrics:
    """What each hit adds to each metric. For a user with R labels and hits at ranks r₁ < r₂ < …

    | map       | Σ i / rᵢ, over R, or over min(R, k)                  |
    | ndcg      | Σ gainᵢ / log₂(rᵢ + 1), over the most it could be    |
    | recall    | hits / R                                             |
    | precision | hits / k                                             |
    | hit_rate  | 1 if there is a hit                                  |
    | mrr       | 1 / r₁                                               |
    """

    def __init__(self, board: Board, k: int, denominator: str) -> None:
        self._board, self._k = board, k
        self._denominators = {"relevant": board.relevant, "min": np.minimum(board.relevant, k)}
        self._denominator = denominator
        gains = board.gains
        if len(gains) and gains.min() < gains.max():
            gains = gains[np.lexsort((-gains, board.label_users))]
        ranks = _places(board.label_users)
        best = np.bincount(board.label_users, gains * (ranks <= k) / np.log2(ranks + 1))
        self._best_gain = np.where(best > 0, best, np.inf)

    def terms(self, hits: Hits) -> dict[str, np.ndarray]:
        """By metric, a value for each hit. `hits` go no deeper than k."""
        users, ranks = hits.users, hits.ranks
        nth = _places(users)
        is_first, ones = nth == 1, np.ones(len(users))
        other = "min" if self._denominator == "relevant" else "relevant"
        return {
            "map": nth / ranks / self._denominators[self._denominator][users],
            f"map_{other}": nth / ranks / self._denominators[other][users],
            "ndcg": self._board.gains[hits.pairs] / np.log2(ranks + 1) / self._best_gain[users],
            "recall": 1 / self._board.relevant[users],
            "pooled_recall": ones,
            "precision": ones / self._k,
            "hit_rate": ones * is_first,
            "mrr": is_first / ranks,
            "pair_mrr": 1 / ranks,
        }

    def means(self, hits: Hits) -> dict[str, dict[str, float | None]]:
        """Each metric for all, hot and cold users, or None for a group with no user."""
        board = self._board
        hot_hits = board.hot[hits.users]
        hot_users, hot_labels = int(board.hot.sum()), int((board.relevant * board.hot).sum())
        groups = {
            "all": (np.arange(len(hot_hits)), len(board), len(board.gains)),
            "hot": (np.flatnonzero(hot_hits), hot_users, hot_labels),
            "cold": (
                np.flatnonzero(~hot_hits),
                len(board) - hot_users,
                len(board.gains) - hot_labels,
            ),
        }
        terms = self.terms(hits)
        return {
            group: {
                name: float(values.take(own).sum()) / (labels if name in POOLED else users)
                if users
                else None
                for name, values in terms.items()
            }
            for group, (own, users, labels) in groups.items()
        }

    def estimate(self, hits: Hits, metric: str, users: np.ndarray | slice) -> Estimate:
        """One metric for some of the board's users."""
        terms = self.terms(hits)
        if metric not in terms:
            raise KionError(
                f"There is no interval for {metric!r}. Choose from: {', '.join(terms)}."
            )
        totals = np.bincount(hits.users, terms[metric], len(self._board))[users]
        return estimate_mean(totals, self._board.relevant[users] if metric in POOLED else None)

    def per_user(self, hits: Hits, only: str | None = None) -> dict[str, np.ndarray]:
        """Each user's values. A pooled metric's are scaled so that their mean is the board's."""
        board = self._board
        per_label = len(board) / max(1, len(board.gains))
        return {
            name: np.bincount(hits.users, values, len(board))
            * (per_label if name in POOLED else 1.0)
            for name, values in self.terms(hits).items()
            if only in (None, name)
        }


def _places(groups: np.ndarray) -> np.ndarray:
    """1, 2, 3, … within each run of equal values."""
    starts = run_starts(groups)
    return np.arange(1, len(groups) + 1) - np.repeat(starts, np.diff(starts, append=len(groups)))
