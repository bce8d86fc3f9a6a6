"""Each item's decayed hits as they stood at past cut-offs, from one pass over the events."""

from dataclasses import dataclass

import numpy as np

from kion_baselines.data.arrays import NO_ITEM, Codes, Floats, Offsets
from kion_baselines.runtime.jit import njit

HALF_LIVES = 2.0 ** np.arange(5, -8, -1)
"""In windows, each half the one before: from 32 windows to 11 minutes of a day."""
STEPS = 7
"""Cut-offs in a window. For a week they are its midnights."""

_AUDIENCE = 6  # The column of HALF_LIVES for audience statistics: half a window.
_SMOOTHING = 20
_LOG_HISTORY_LENGTH = np.log1p(np.arange(4096))


@dataclass(frozen=True)
class DecayedCounts:
    """Arrays of cut-offs × items. Cut-off 0 is now, and each other is a step further back."""

    shares: Floats
    """× HALF_LIVES: the share of the decayed hits, smoothed towards the next slower half-life."""
    audience: Floats
    """× 2: the viewers' share of new users and mean log history length, minus the overall means."""
    age: Floats
    """Windows since the item's first hit; negative before it."""
    votes: Floats
    """Hits in the step before the cut-off, weighted so that a user's sum to 1 in a window."""


def count_hits(
    starts: Offsets, items: Codes, ages: Floats, hits: Floats, n_items: int, cut_offs: int
) -> DecayedCounts:
    """From events ordered by user and time. Those of NO_ITEM count in the totals alone."""
    sums, first = _sums(starts, items, ages, hits, n_items, cut_offs)
    shares, audience = _normalised(sums)
    age = first[:-1] - np.arange(cut_offs, dtype=np.float32)[:, None] / STEPS
    return DecayedCounts(shares, audience, age, sums[:, :-1, -1].astype(np.float32))


@njit()
def _sums(
    starts: Offsets, items: Codes, ages: Floats, hits: Floats, n_items: int, cut_offs: int
) -> tuple[np.ndarray, Floats]:
    """By cut-off and item: the decayed hits, two sums over the audience, and the votes."""
    width = len(HALF_LIVES)
    sums = np.zeros((cut_offs, n_items + 1, width + 3))
    first = np.zeros(n_items + 1, np.float32)
    counted_until = np.zeros(n_items + 1, np.int64)
    for user in range(len(starts) - 1):
        window_end = starts[user]
        for event in range(starts[user], starts[user + 1]):
            if event == window_end:
                window, in_window = np.ceil(ages[event]), 0.0
                while window_end < starts[user + 1] and np.ceil(ages[window_end]) == window:
                    in_window += hits[window_end]
                    window_end += 1
            if not hits[event]:
                continue
            item = n_items if items[event] == NO_ITEM else items[event]
            # An event on a cut-off comes after it, however its age was rounded.
            step = min(max(int(ages[event] * STEPS - 1e-3), 0), cut_offs - 1)
            # A label is a distinct (user, item) pair, so a repeat within a window adds nothing.
            if item < n_items and counted_until[item] == window_end:
                continue
            counted_until[item] = window_end
            cells, place = sums[step, item], event - starts[user]
            decay = np.exp2((step / STEPS - ages[event]) / HALF_LIVES[0])
            for column in range(width):
                cells[column] += decay
                if column == _AUDIENCE:
                    cells[width] += decay * (place == 0)
                    cells[width + 1] += (
                        decay * _LOG_HISTORY_LENGTH[min(place, len(_LOG_HISTORY_LENGTH) - 1)]
                    )
                decay *= decay
                if decay < 1e-9:
                    break
            cells[width + 2] += 1 / in_window
            first[item] = max(first[item], ages[event])
    kept = np.exp2(-1 / STEPS / HALF_LIVES)
    for step in range(cut_offs - 2, -1, -1):
        for item in range(n_items + 1):
            cells, before = sums[step, item], sums[step + 1, item]
            for column in range(width + 2):
                cells[column] += before[column] * kept[column if column < width else _AUDIENCE]
    return sums, first


@njit()
def _normalised(sums: np.ndarray) -> tuple[Floats, Floats]:
    cut_offs, n_items, width = len(sums), sums.shape[1] - 1, len(HALF_LIVES)
    shares = np.empty((cut_offs, n_items, width), np.float32)
    audience = np.empty((cut_offs, n_items, 2), np.float32)
    for step in range(cut_offs):
        totals = np.full(width + 3, 1e-30)
        for item in range(n_items + 1):
            for column in range(width + 2):
                totals[column] += sums[step, item, column]
        for item in range(n_items):
            cells = sums[step, item]
            share = cells[0] / totals[0]
            for column in range(width):
                share = (cells[column] + _SMOOTHING * share) / (totals[column] + _SMOOTHING)
                shares[step, item, column] = share
            for side in range(2):
                surplus = cells[width + side] - cells[_AUDIENCE] * (
                    totals[width + side] / totals[_AUDIENCE]
                )
                audience[step, item, side] = surplus / (cells[_AUDIENCE] + 10)
    return shares, audience
