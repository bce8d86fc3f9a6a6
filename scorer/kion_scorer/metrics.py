"""Ranking metrics at a cut-off k.

Take a user with R labels (relevant items), whose list has hits at ranks r₁ < r₂ < … ≤ k. Each
metric is a sum over those hits, so each function here returns one term for each hit. This lets
NumPy score all users in one call, and a miss costs no work. A board's score is the mean over its
users, except for the `POOLED` metrics, whose example is in `Evaluator`.
"""

from typing import TypeAlias

import numpy as np

Values: TypeAlias = np.ndarray | list[float] | float
POOLED = ("pooled_recall", "pair_mrr")
"""These are means over all labels (micro-averages), so users with more labels weigh more."""
BEYOND_ACCURACY = ("novelty", "diversity", "popularity_bias")
"""These are computed only on request, in `beyond_accuracy.py`."""


def average_precision(ranks: Values, hit_numbers: Values, divisor: Values) -> np.ndarray:
    """AP@k = Σ (i / rᵢ) / R, whose mean is MAP. Kaggle's variant divides by min(R, k).

    >>> print(average_precision(ranks=[1, 4], hit_numbers=[1, 2], divisor=3).sum())
    0.5
    """
    return np.divide(hit_numbers, ranks) / divisor


def ndcg(ranks: Values, gains: Values, ideal_dcg: Values) -> np.ndarray:
    """NDCG@k = Σ gainᵢ / log₂(rᵢ + 1), divided by the same sum for the best possible list.

    >>> print(ndcg(ranks=[3], gains=[5], ideal_dcg=5).sum())
    0.5
    """
    return gains / np.log2(np.add(ranks, 1)) / ideal_dcg


def recall(ranks: Values, label_count: Values) -> np.ndarray:
    """Recall@k = hits / R. Pooled recall = all users' hits / all users' labels.

    >>> print(recall(ranks=[1, 4], label_count=8).sum())
    0.25
    """
    return np.ones_like(ranks) / label_count


def precision(ranks: Values, k: int) -> np.ndarray:
    """Precision@k = hits / k.

    >>> print(precision(ranks=[1, 4], k=10).sum())
    0.2
    """
    return np.ones_like(ranks) / k


def hit_rate(hit_numbers: Values) -> np.ndarray:
    """HitRate@k = 1 if the list has a hit, and otherwise 0. Only the first hit counts.

    >>> print(hit_rate(hit_numbers=[1, 2]).sum())
    1.0
    """
    return np.equal(hit_numbers, 1).astype(float)


def reciprocal_rank(ranks: Values, hit_numbers: Values) -> np.ndarray:
    """RR@k = 1 / r₁, whose mean is MRR. Pair MRR = Σ 1 / rᵢ over all hits / all users' labels.

    >>> print(reciprocal_rank(ranks=[2, 4], hit_numbers=[1, 2]).sum())
    0.5
    """
    return np.equal(hit_numbers, 1) / ranks


def coverage(is_recommended: np.ndarray) -> float:
    """Coverage@k = items in at least one list / items in the release. It needs no labels.

    >>> coverage(np.array([True, False, False, False]))
    0.25
    """
    return int(is_recommended.sum()) / max(1, len(is_recommended))
