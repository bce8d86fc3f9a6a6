"""Falling back from the rankers' order to a source's, where the rankers cannot be trusted."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from kion_baselines.data.arrays import Codes, Floats, Pairs
from kion_baselines.history import History
from kion_baselines.validation.cuts import Validation
from kion_baselines.validation.tuning import is_significant
from kion_kit.ids import ITEM
from kion_scorer.evaluation import Evaluator

_FUSION_CONSTANT = 10
_FEW_WINDOWS = 5


@dataclass(frozen=True)
class Fallback:
    """Reciprocal rank fusion of the rankers' order with a source's."""

    source: str | None = None
    weight: float = 0
    """The source's share of the fused score."""
    cold_source: str | None = None
    """The source that ranks alone for cold users."""

    @classmethod
    def choose(cls, history: History, validation: Validation | None, proposers: list[str]) -> Self:
        """`validation` has the rankers' and the sources' lists for users that they never saw."""
        # For cold users the rankers can only learn what will trend, and that takes many windows.
        is_short = history.timed and history.past_windows < _FEW_WINDOWS
        cold_source = "popular" if is_short and "popular" in proposers else None
        if validation is None:
            return cls(cold_source=cold_source)
        evaluator, k = validation.evaluator(), history.release.manifest.k
        rankers = evaluator.estimate(validation.lists).per_user
        sources = {name: _per_user(evaluator, validation.sources[name], k) for name in proposers}
        best = max(sources, key=lambda name: sources[name].mean())
        weight = source_weight(sources[best] - rankers, rankers, history.timed)
        return cls(best if weight else None, weight, cold_source)

    def apply(
        self, scores: Floats, sources: dict[str, Floats], pairs: Pairs, is_cold: np.ndarray
    ) -> Floats:
        """The candidates' final scores, from the rankers' `scores` and each source's."""
        if self.source is not None:
            own, other = (_reciprocal_ranks(pairs, each) for each in (scores, sources[self.source]))
            scores = (1 - self.weight) * own + self.weight * other
        if self.cold_source is not None:
            alone = _reciprocal_ranks(pairs, sources[self.cold_source])
            scores = np.where(is_cold[pairs.rows], alone, scores)
        return scores


def source_weight(gains: np.ndarray, levels: np.ndarray, timed: bool) -> float:
    """The best source's share, from its gains over the rankers for each validation user.

    In a log that is cut by time it gets less, because the evidence of one window stands against
    the many windows that the rankers learnt from.
    """
    if is_significant(gains, levels, timed):
        is_twice_as_good = gains.mean() > levels.mean()
        return 0.5 if timed and not is_twice_as_good else 1
    return 0.5 if gains.mean() > 0 and not timed else 0


def _per_user(evaluator: Evaluator, lists: pl.DataFrame, k: int) -> np.ndarray:
    return evaluator.estimate(lists.with_columns(pl.col(ITEM).list.head(k))).per_user


def _reciprocal_ranks(pairs: Pairs, scores: Floats) -> Floats:
    order = np.lexsort((pairs.items, -scores, pairs.rows))
    ranks: Codes = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order)) - pairs.starts[pairs.rows]
    return (1 / (_FUSION_CONSTANT + ranks)).astype(np.float32)
