"""The interface of a group of features."""

from collections.abc import Iterator

import numpy as np

from kion_baselines.data.arrays import Codes, Floats, Pairs
from kion_baselines.history import History
from kion_baselines.runtime.jit import njit

Columns = Iterator[tuple[str, np.ndarray]]
ROLES = ("watched", "duration", "weight", "rating")


class FeatureGroup:
    """Related features of one history. A group skips those whose columns the log lacks."""

    def item_features(self, history: History) -> Columns:
        """Yield named arrays with one value per item."""
        return iter(())

    def user_features(self, history: History) -> Columns:
        """Yield named arrays with one value per user."""
        return iter(())

    def prepare(self, history: History) -> None:
        """Compute what the other methods need. It runs first."""

    def pair_features(self, history: History, users: Codes, pairs: Pairs) -> Columns:
        """Yield named arrays with one value per candidate of a block of users."""
        return iter(())


def mean_by(keys: Codes, values: np.ndarray, size: int, smoothing: float = 0) -> Floats:
    """The mean value for each key, shrunk to the overall mean by `smoothing` pseudo-counts.

    Missing values are ignored. Without smoothing, a key that has no values gets NaN.
    """
    totals, counts = _totals_and_counts(keys, values.astype(np.float32, copy=False), size).T
    with np.errstate(invalid="ignore"):
        overall = totals.sum() / counts.sum()
        return ((totals + smoothing * overall) / (counts + smoothing)).astype(np.float32)


@njit()
def _totals_and_counts(keys: Codes, values: Floats, size: int) -> np.ndarray:
    sums = np.zeros((size, 2))
    for place, value in enumerate(values):
        if not np.isnan(value):
            sums[keys[place], 0] += value
            sums[keys[place], 1] += 1
    return sums


def of_last_event(history: History, values: np.ndarray, back: int = 1) -> Floats:
    """For each user, the value of their last event (or last but one, for back=2), or NaN."""
    found = values[np.maximum(history.starts[1:] - back, 0)].astype(np.float32)
    found[history.lengths < back] = np.nan
    return found
