"""Apply the metrics to one board's hits, and average them over groups of users."""

import numpy as np

from kion_kit.errors import KionError
from kion_scorer import metrics
from kion_scorer.intervals import Estimate, estimate_mean
from kion_scorer.labels import BoardLabels, Hits
from kion_scorer.metrics import POOLED
from kion_scorer.reading.matrix import run_starts


class BoardMetrics:
    def __init__(self, labels: BoardLabels, k: int, denominator: str) -> None:
        self._labels, self._k, self._denominator = labels, k, denominator
        gains = labels.gains
        if len(gains) and gains.min() < gains.max():
            gains = gains[np.lexsort((-gains, labels.label_users))]
        ranks = _number_within_runs(labels.label_users)
        ideal_dcg = np.bincount(labels.label_users, metrics.ndcg(ranks, gains * (ranks <= k), 1))
        self._ideal_dcg = np.where(ideal_dcg > 0, ideal_dcg, np.inf)

    def _terms(self, hits: Hits) -> dict[str, np.ndarray]:
        """What each hit adds to each metric. Pooled metrics are divided by the labels later."""
        ranks, numbers = hits.ranks, _number_within_runs(hits.users)
        counts = self._labels.label_counts[hits.users]
        divisors = {"relevant": counts, "min": np.minimum(counts, self._k)}
        other = "min" if self._denominator == "relevant" else "relevant"
        gains = self._labels.gains[hits.labels]
        return {
            "map": metrics.average_precision(ranks, numbers, divisors[self._denominator]),
            f"map_{other}": metrics.average_precision(ranks, numbers, divisors[other]),
            "ndcg": metrics.ndcg(ranks, gains, self._ideal_dcg[hits.users]),
            "recall": metrics.recall(ranks, counts),
            "pooled_recall": np.ones(len(ranks)),
            "precision": metrics.precision(ranks, self._k),
            "hit_rate": metrics.hit_rate(numbers),
            "mrr": metrics.reciprocal_rank(ranks, numbers),
            "pair_mrr": 1 / ranks,
        }

    def means(self, hits: Hits) -> dict[str, dict[str, float | None]]:
        """Each metric for all, hot and cold users, or None for a group with no users."""
        terms, means = self._terms(hits), {}
        for group, members in self._labels.groups.items():
            users, labels = int(members.sum()), int(self._labels.label_counts @ members)
            own_hits = np.flatnonzero(members[hits.users])
            means[group] = {
                name: float(values.take(own_hits).sum()) / (labels if name in POOLED else users)
                if users
                else None
                for name, values in terms.items()
            }
        return means

    def per_user(self, hits: Hits, only: str | None = None) -> dict[str, np.ndarray]:
        """Each user's values. A pooled metric's are scaled so that their mean is the board's."""
        users = len(self._labels)
        scale = users / max(1, len(self._labels.gains))
        return {
            name: np.bincount(hits.users, values, users) * (scale if name in POOLED else 1.0)
            for name, values in self._terms(hits).items()
            if only in (None, name)
        }

    def estimates(self, hits: Hits, only: str | None = None) -> dict[str, Estimate]:
        """Each metric with its interval, over all the board's users."""
        terms = self._terms(hits)
        if only is not None and only not in terms:
            raise KionError(f"{only!r} has no interval. Choose from: {', '.join(terms)}.")
        return {
            name: estimate_mean(
                np.bincount(hits.users, values, len(self._labels)),
                self._labels.label_counts if name in POOLED else None,
            )
            for name, values in terms.items()
            if only in (None, name)
        }


def _number_within_runs(groups: np.ndarray) -> np.ndarray:
    """1, 2, 3, … within each run of equal values."""
    starts = run_starts(groups)
    return np.arange(1, len(groups) + 1) - np.repeat(starts, np.diff(starts, append=len(groups)))
