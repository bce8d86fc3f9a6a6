"""What was popular at the time of each event, which a network need not learn."""

import numpy as np
from numpy.random import Generator

from kion_baselines.data.arrays import Codes, Floats, Offsets
from kion_baselines.history import History

_EVENTS_A_PERIOD = 2000
_MOST_PERIODS = 128
_MOST_CELLS = 1 << 24


class Popularity:
    """Each item's share in periods of equally many events. Unless `used`, shares are equal."""

    def __init__(self, history: History, used: bool) -> None:
        n_items = history.n_items
        self.edges = np.empty(0, np.float32)
        counts: np.ndarray = np.ones((1, n_items))
        if used:
            most = min(_MOST_PERIODS, _MOST_CELLS // n_items)
            periods = max(1, min(len(history.ages) // _EVENTS_A_PERIOD, most))
            self.edges = np.unique(np.sort(history.ages)[:: -(-len(history.ages) // periods)])[1:]
            cells = self.period(history.ages) * n_items + history.items
            counts = np.bincount(cells, history.hits, (len(self.edges) + 1) * n_items)
            counts = counts.reshape(-1, n_items) + history.counts / history.counts.sum()
        self.shares: Floats = (counts / counts.sum(axis=1, keepdims=True)).astype(np.float32)
        self._running_totals = np.cumsum(self.shares, dtype=np.float64)

    def period(self, ages: Floats) -> Offsets:
        return np.searchsorted(self.edges, ages, side="right")

    def draw(self, ages: Floats, random: Generator) -> Offsets:
        """For each age, an item drawn by its share at that time."""
        n_items = self.shares.shape[1]
        points = self.period(ages) + random.random(len(ages))
        return np.searchsorted(self._running_totals, points) % n_items

    def sample(
        self, periods: Offsets, certain: Codes, size: int, random: Generator
    ) -> tuple[Offsets, Floats]:
        """The `certain` items, about `size` that stand for all others, and the chance of each."""
        counts = np.bincount(periods, minlength=len(self.shares)).astype(np.float32)
        # The root gives rare items more turns than their shares would.
        chances = np.sqrt(counts @ self.shares)
        chances[certain] = 0
        chances = np.minimum(chances * (size / max(chances.sum(), 1e-9)), 1)
        chances[certain if size < len(chances) else slice(None)] = 1
        # Evenly spaced points give each item exactly its chance.
        reached = np.floor(np.cumsum(chances, dtype=np.float64) + random.random())
        items = np.flatnonzero(np.diff(reached, prepend=0))
        return items, chances[items]
