"""How popular a candidate is, and whether its popularity is rising or falling."""

import numpy as np

from kion_baselines.blend.features.group import Columns, FeatureGroup, mean_by, of_last_event
from kion_baselines.data.arrays import Codes, Floats, Pairs
from kion_baselines.history import History
from kion_baselines.popularity.decayed_counts import HALF_LIVES
from kion_baselines.runtime.jit import njit

# The upper edges of the age bins, in windows. If a window is a week, the first seven are days.
_BINS = np.array([*(np.arange(1, 8) / 7), 1.5, 2, 3, 4, 6, 8, 12, 16, 26, 52, np.inf], np.float32)
# For each span, in windows, the last age bin that it covers.
_SPANS = {"1/7": 0, "2/7": 1, "3/7": 2, "1": 6, "2": 8, "4": 10, "8": 12}


class PopularityFeatures(FeatureGroup):
    """Views are given as shares of their period, which stay comparable while a service grows."""

    def prepare(self, history: History) -> None:
        self.by_age = _counts_by_age(history.items, history.ages, history.hits, history.n_items)
        self.cumulative = self.by_age.cumsum(axis=1)
        self.last_age = of_last_event(history, history.ages)

    def item_features(self, history: History) -> Columns:
        yield "trend", history.trend
        yield "trend_rank", np.argsort(np.argsort(-history.trend, kind="stable"))
        yield "views", _shares(history.counts)
        if not history.timed:
            return
        for span, column in _SPANS.items():
            yield f"views_in_{span}_window", _shares(self.cumulative[:, column])
        decayed = history.popularity.decayed_shares
        for column in range(2, len(HALF_LIVES), 2):
            yield f"views_at_half_life_{HALF_LIVES[column]:.2g}", decayed[:, column]
        for column in range(4, len(HALF_LIVES), 2):
            faster, slower = decayed[:, column], decayed[:, column - 2]
            yield f"rise_at_half_life_{HALF_LIVES[column]:.2g}", (faster + 1e-4) / (slower + 1e-4)
        days = _shares(self.by_age[:, :7])
        yield "slope", days @ np.arange(3, -4, -1) / (days.sum(axis=1) + 1e-3)
        yield "views_a_window_ago", days[:, 6]
        yield from self._dates(history)

    def _dates(self, history: History) -> Columns:
        ages, size = history.ages, history.n_items
        first = np.zeros(size, np.float32)
        np.maximum.at(first, history.items, ages)
        # An item that was there when the log began is of no known age.
        yield "age", np.where(first > 0.95 * ages.max(), np.inf, first)
        mean = mean_by(history.items, ages, size)
        variance = mean_by(history.items, (ages - mean[history.items]) ** 2, size)
        yield "spread_of_views", np.sqrt(variance)
        for name, share in (("latest_5%", 0.05), ("median", 0.5)):
            yield f"age_of_{name}_view", self._age_quantile(share, first)

    def _age_quantile(self, share: float, oldest: Floats) -> Floats:
        wanted = share * self.cumulative[:, -1]
        column = (self.cumulative < wanted[:, None]).sum(axis=1)
        rows = np.arange(len(column))
        excess = self.cumulative[rows, column] - wanted
        beyond = excess / np.maximum(self.by_age[rows, column], 1)
        upper = np.minimum(_BINS[column], oldest)
        return upper - beyond * (upper - np.append(0, _BINS)[column])

    def pair_features(self, history: History, users: Codes, pairs: Pairs) -> Columns:
        if history.timed:
            # An item that the user already skipped on their last visit is a less likely choice.
            column = np.searchsorted(_BINS, self.last_age[users]).clip(max=len(_BINS) - 1)
            since = self.cumulative[pairs.items, column[pairs.rows]]
            yield "views_since_last_visit", since / history.counts[pairs.items]


def _shares(counts: Floats) -> Floats:
    return counts / np.maximum(counts.sum(axis=0), 1e-30)


@njit()
def _counts_by_age(items: Codes, ages: Floats, hits: Floats, n_items: int) -> Floats:
    counts = np.zeros((n_items, len(_BINS)), np.float32)
    for event in range(len(items)):
        column = 0
        for edge in _BINS:
            column += ages[event] > edge
        counts[items[event], column] += hits[event]
    return counts
