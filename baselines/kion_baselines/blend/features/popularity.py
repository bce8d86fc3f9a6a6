"""How popular a candidate is, and which way that is going."""

import numba
import numpy as np

from kion_baselines.blend.features.group import Columns, FeatureGroup, mean_by, of_last_event
from kion_baselines.data.arrays import Codes, Floats, Pairs
from kion_baselines.history import History
from kion_baselines.popularity.decayed_counts import HALF_LIVES

# In windows. For a week, the first seven are its days.
_EDGES = np.array([*(np.arange(1, 8) / 7), 1.5, 2, 3, 4, 6, 8, 12, 16, 26, 52, np.inf], np.float32)
_SPANS = {"1/7": 0, "2/7": 1, "3/7": 2, "1": 6, "2": 8, "4": 10, "8": 12}


class Popularity(FeatureGroup):
    """Views are given as shares of their period, which stay comparable while a service grows."""

    def prepare(self, history: History) -> None:
        self.by_age = _counts_by_age(history.items, history.ages, history.hits, history.n_items)
        self.up_to = self.by_age.cumsum(axis=1)
        self.last_age = of_last_event(history, history.ages)

    def of_items(self, history: History) -> Columns:
        yield "trend", history.trend
        yield "trend_rank", np.argsort(np.argsort(-history.trend, kind="stable"))
        yield "views", _shares(history.counts)
        if not history.timed:
            return
        for span, column in _SPANS.items():
            yield f"views_in_{span}_window", _shares(self.up_to[:, column])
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
        yield (
            "spread_of_views",
            np.sqrt(mean_by(history.items, (ages - mean[history.items]) ** 2, size)),
        )
        for name, share in (("latest_5%", 0.05), ("median", 0.5)):
            yield f"age_of_{name}_view", self._age_quantile(share, first)

    def _age_quantile(self, share: float, oldest: Floats) -> Floats:
        wanted = share * self.up_to[:, -1]
        column = (self.up_to < wanted[:, None]).sum(axis=1)
        rows = np.arange(len(column))
        beyond = (self.up_to[rows, column] - wanted) / np.maximum(self.by_age[rows, column], 1)
        upper = np.minimum(_EDGES[column], oldest)
        return upper - beyond * (upper - np.append(0, _EDGES)[column])

    def of_pairs(self, history: History, users: Codes, pairs: Pairs) -> Columns:
        if history.timed:
            # What a user passed over on their last visit is less likely than what came since.
            column = np.minimum(np.searchsorted(_EDGES, self.last_age[users]), len(_EDGES) - 1)
            since = self.up_to[pairs.items, column[pairs.rows]]
            yield "views_since_last_visit", since / history.counts[pairs.items]


def _shares(counts: Floats) -> Floats:
    return counts / np.maximum(counts.sum(axis=0), 1e-30)


@numba.njit(cache=True, nogil=True)
def _counts_by_age(items: Codes, ages: Floats, hits: Floats, n_items: int) -> Floats:
    counts = np.zeros((n_items, len(_EDGES)), np.float32)
    for event in range(len(items)):
        column = 0
        for edge in _EDGES:
            column += ages[event] > edge
        counts[items[event], column] += hits[event]
    return counts
