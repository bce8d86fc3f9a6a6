"""Negative sampling by what was popular at the time of each event."""

import numpy as np
from numpy.random import Generator

from kion_baselines.data.arrays import Codes, Floats, Offsets
from kion_baselines.history import History

_EVENTS_PER_PERIOD = 2000
_MOST_PERIODS = 128
_MOST_CELLS = 1 << 24


class NegativeSampler:
    """Holds each item's share in periods of equally many events, or else uniform shares."""

    def __init__(self, history: History, by_popularity: bool) -> None:
        n_items = history.n_items
        self.edges = np.empty(0, np.float32)
        counts: np.ndarray = np.ones((1, n_items))
        if by_popularity:
            most = min(_MOST_PERIODS, _MOST_CELLS // n_items)
            periods = max(1, min(len(history.ages) // _EVENTS_PER_PERIOD, most))
            self.edges = np.unique(np.sort(history.ages)[:: -(-len(history.ages) // periods)])[1:]
            cells = self.period(history.ages) * n_items + history.items
            counts = np.bincount(cells, history.hits, (len(self.edges) + 1) * n_items)
            counts = counts.reshape(-1, n_items) + history.counts / history.counts.sum()
        self.shares: Floats = (counts / counts.sum(axis=1, keepdims=True)).astype(np.float32)
        self._cumulative_shares = np.cumsum(self.shares, dtype=np.float64)

    def period(self, ages: Floats) -> Offsets:
        return np.searchsorted(self.edges, ages, side="right")

    def draw(self, ages: Floats, random: Generator) -> Offsets:
        """For each age, one item, sampled by its share at that time."""
        n_items = self.shares.shape[1]
        points = self.period(ages) + random.random(len(ages))
        return np.searchsorted(self._cumulative_shares, points) % n_items

    def sample(
        self, periods: Offsets, positives: Codes, size: int, random: Generator
    ) -> tuple[Offsets, Floats]:
        """The positives and about `size` other items, with each one's inclusion probability."""
        counts = np.bincount(periods, minlength=len(self.shares)).astype(np.float32)
        # The square root samples rare items more often than their shares would.
        probabilities = np.sqrt(counts @ self.shares)
        probabilities[positives] = 0
        probabilities = np.minimum(probabilities * (size / max(probabilities.sum(), 1e-9)), 1)
        probabilities[positives if size < len(probabilities) else slice(None)] = 1
        # Systematic sampling: evenly spaced points include each item with its exact probability.
        reached = np.floor(np.cumsum(probabilities, dtype=np.float64) + random.random())
        items = np.flatnonzero(np.diff(reached, prepend=0))
        return items, probabilities[items]
