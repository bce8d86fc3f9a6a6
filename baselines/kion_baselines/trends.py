"""What is popular now, and how fast popularity fades in this log."""

import numba
import numpy as np
from numpy.typing import NDArray

from kion_baselines.arrays import Codes, Floats
from kion_baselines.workers import in_threads

HALF_LIVES = 2.0 ** np.arange(5, -8, -1)
"""In windows, each half the one before: from 32 windows to 11 minutes of a day."""

_TRIAL_WINDOWS = 6  # However many events a window has, what rose in it may be a fluke.
_USUAL = 7  # A quarter of a window, for a log too short to try the others on.


@numba.njit(cache=True, nogil=True)
def decayed_counts(
    items: Codes, ages: Floats, weights: Floats, n_items: int, since: float
) -> NDArray[np.float64]:
    """Items × HALF_LIVES: the weight of the events older than `since`, decayed to the newest."""
    counts = np.zeros((n_items, len(HALF_LIVES)))
    newest = np.inf
    for age in ages:
        if since < age < newest:
            newest = age
    for event in range(len(items)):
        if ages[event] > since:
            decay = np.exp2((newest - ages[event]) / HALF_LIVES[0])
            for column in range(len(HALF_LIVES)):
                counts[items[event], column] += decay * weights[event]
                decay *= decay
                if decay < 1e-9:
                    break
    return counts


def shares(counts: NDArray[np.float64], column: int) -> NDArray[np.float64]:
    """Each item's share at one half-life. Slower ones order the items that it has forgotten."""
    mix = np.zeros(len(HALF_LIVES))
    np.add.at(mix, [column, max(column - 3, 0), 0], [0.9, 0.09, 0.01])
    return counts @ (mix / np.maximum(np.ones(len(counts)) @ counts, 1e-300))


def _top(scores: NDArray[np.float64], k: int) -> NDArray[np.intp]:
    contenders = np.flatnonzero(scores >= np.partition(scores, -k)[-k])
    return contenders[np.argsort(-scores[contenders], kind="stable")[:k]]


def best_half_life(users: Codes, items: Codes, ages: Floats, hits: Floats, n_items: int) -> int:
    """The column of HALF_LIVES whose top items would have done best in the last windows."""
    by_rank = 1 / np.arange(1, min(n_items, 20) + 1)

    def gains_in(back: int) -> list[float]:
        window = np.flatnonzero((ages > back - 1) & (ages <= back) & (hits > 0))
        # As in MAP, each user has one vote to spread over their items.
        votes = np.bincount(items[window], 1 / np.bincount(users[window])[users[window]], n_items)
        counts = decayed_counts(items, ages, hits, n_items, float(back))
        tops = (_top(shares(counts, column), len(by_rank)) for column in range(len(HALF_LIVES)))
        return [float(votes[top] @ by_rank) for top in tops]

    trials = range(1, min(_TRIAL_WINDOWS + 1, int(np.ceil(ages.max()))))
    gains = np.sum(list(in_threads(gains_in, trials)), axis=0)
    if not gains.any():
        return _USUAL
    # A broad peak is a safer choice than a lucky spike.
    return int(np.argmax(np.convolve(np.pad(gains, 1, mode="edge"), [1, 2, 1], mode="valid")))
