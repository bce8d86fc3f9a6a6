"""The interface of a group of features."""

from collections.abc import Iterator

import numba
import numpy as np

from kion_baselines.data.arrays import Codes, Floats, Pairs
from kion_baselines.history import History

Columns = Iterator[tuple[str, np.ndarray]]
MEASURES = ("watched", "duration", "weight", "rating")


class FeatureGroup:
    """Features that are computed from one history. It gives those that the log has columns for."""

    def of_items(self, history: History) -> Columns:
        """Named arrays of one value per item."""
        return iter(())

    def of_users(self, history: History) -> Columns:
        """Named arrays of one value per user."""
        return iter(())

    def prepare(self, history: History) -> None:
        """Compute what the other methods need. It runs first."""

    def of_pairs(self, history: History, users: Codes, pairs: Pairs) -> Columns:
        """Named arrays of one value per candidate of a block of users."""
        return iter(())


def mean_by(keys: Codes, values: np.ndarray, size: int, smoothing: float = 0) -> Floats:
    """The mean of the values under each key, drawn to the overall mean by so many made-up ones.

    Missing values are passed over, and a key with nothing to go on gets NaN.
    """
    totals, counts = _totals_and_counts(keys, values.astype(np.float32, copy=False), size).T
    with np.errstate(invalid="ignore"):
        overall = totals.sum() / counts.sum()
        return ((totals + smoothing * overall) / (counts + smoothing)).astype(np.float32)


@numba.njit(cache=True, nogil=True)
def _totals_and_counts(keys: Codes, values: Floats, size: int) -> np.ndarray:
    sums = np.zeros((size, 2))
    for place, value in enumerate(values):
        if not np.isnan(value):
            sums[keys[place], 0] += value
            sums[keys[place], 1] += 1
    return sums


def of_last_event(history: History, values: np.ndarray, back: int = 1) -> Floats:
    """For each user, the value of the event so many from their end, or NaN if there is none."""
    found = values[np.maximum(history.starts[1:] - back, 0)].astype(np.float32)
    found[history.lengths < back] = np.nan
    return found
