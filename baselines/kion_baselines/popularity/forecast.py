"""What will be popular in the next window, going by how popularity has moved in this log."""

from dataclasses import dataclass

import numpy as np

from kion_baselines.data.arrays import NO_ITEM, Codes, Floats, Offsets, Pairs
from kion_baselines.popularity.decayed_counts import HALF_LIVES, STEPS, Tallies, tally
from kion_baselines.popularity.softmax import fit_softmax

_WINDOWS = 26
_TRIAL_WINDOWS = 6  # However many events a window has, what rose in it may be a fluke.
_USUAL = 7  # A quarter of a window, for a log too short to try the others on.
_FEWEST_WINDOWS = 5
_FOLLOWED = 3000
_LEADERS = 100
_PENALTY = 5.0
_TRUST = 0.5  # Halfway keeps most of the gain, and little of the loss where the past misleads.
_MOST_CHANGE = np.log(2)
_MOST_VOTES = 100  # Only more windows, not more users, tell which sort of item will rise.
_BETWEEN_WINDOWS = 0.3  # The weight of a cut-off at another time of the week than the real one.


@dataclass(frozen=True)
class Trends:
    shares: Floats
    """Items × HALF_LIVES: each item's share of the decayed hits."""
    half_life: float
    forecast: Floats
    """Each item's share at that half-life, with the leaders' moved to where they are heading."""


def find_trends(starts: Offsets, items: Codes, ages: Floats, hits: Floats, n_items: int) -> Trends:
    shares = tally(starts, items, ages, hits, n_items, 1).shares[0]
    followed = np.union1d(_top(shares[:, 2], _FOLLOWED), _top(_prominence(shares), _LEADERS))
    slots = np.full(n_items, NO_ITEM, np.int32)
    slots[followed] = np.arange(len(followed))
    cut_offs = int(min(ages.max(), _WINDOWS) * STEPS) + 1
    past = tally(starts, slots[items], ages, hits, len(followed), cut_offs)
    # At each cut-off, the votes of the window after it; none where that is not over yet.
    running = np.cumsum(past.votes, axis=0, dtype=np.float64) - past.votes
    outcomes = np.zeros_like(running)
    outcomes[STEPS:] = running[STEPS:] - running[:-STEPS]

    column = _best_half_life(past, outcomes)
    forecast = _level(shares, column)
    if cut_offs >= _FEWEST_WINDOWS * STEPS:
        leaders, chances = _forecast(past, outcomes, column)
        forecast[followed[leaders]] = chances * forecast[followed[leaders]].sum()
    return Trends(shares, float(HALF_LIVES[column]), forecast)


def _level(shares: Floats, column: int) -> Floats:
    """The share at one half-life. Slower ones order the items that it has forgotten."""
    slower = shares[..., max(column - 3, 0)]
    return 0.9 * shares[..., column] + 0.09 * slower + 0.01 * shares[..., 0]


def _prominence(shares: Floats) -> Floats:
    return shares[..., 3] + shares[..., 6] + shares[..., 9] + shares[..., 12]


def _top(scores: Floats, k: int) -> Offsets:
    k = min(k, len(scores))
    contenders = np.flatnonzero(scores >= np.partition(scores, -k)[-k])
    return contenders[np.argsort(-scores[contenders], kind="stable")[:k]]


def _best_half_life(past: Tallies, outcomes: np.ndarray) -> int:
    """The column of HALF_LIVES whose top items would have done best in the last windows."""
    gains = np.zeros(len(HALF_LIVES))
    for cut_off in range(STEPS, len(outcomes), STEPS)[:_TRIAL_WINDOWS]:
        for column in range(len(HALF_LIVES)):
            level = _level(past.shares[cut_off], column)
            top = _top(level, 20)
            gains[column] += (
                outcomes[cut_off, top] * (level[top] > 0) @ (1 / np.r_[1 : len(top) + 1])
            )
    if not gains.any():
        return _USUAL
    # A broad peak is a safer choice than a lucky spike.
    return int(np.argmax(np.convolve(np.pad(gains, 1, mode="edge"), [1, 2, 1], mode="valid")))


def _forecast(past: Tallies, outcomes: np.ndarray, column: int) -> tuple[Codes, Floats]:
    """Today's leaders and how they will share their votes, learnt from those of past cut-offs."""
    prominence = _prominence(past.shares)
    tops = np.array([_top(each, _LEADERS) for each in prominence], np.int32)
    leaders = Pairs.from_matrix(np.where(np.take_along_axis(prominence, tops, 1), tops, NO_ITEM))
    features = _features(past, (leaders.rows, leaders.items), column)
    votes = outcomes[leaders.rows, leaders.items]
    weights = np.where(np.arange(len(tops)) % STEPS, _BETWEEN_WINDOWS, 1)
    weights /= (1 + (STEPS - 1) * _BETWEEN_WINDOWS) * (1 + leaders.totals(votes) / _MOST_VOTES)
    prior = np.eye(1, features.shape[1], dtype=np.float32)[0]
    penalties = np.full(len(prior), _PENALTY)
    slopes = fit_softmax(leaders, features, votes * weights[leaders.rows], prior, penalties)
    now = features[: leaders.lengths[0]]
    change = now @ (slopes - prior)
    change -= np.average(change, weights=np.exp(now[:, 0]))
    # A burst unlike any before it would be extrapolated far beyond what was learnt.
    chances = np.exp(now[:, 0] + (_TRUST * change).clip(-_MOST_CHANGE, _MOST_CHANGE))
    return leaders.items[: len(now)], chances / chances.sum()


def _features(past: Tallies, places: tuple[Offsets, Codes], column: int) -> Floats:
    """The first is the plain level, which is the forecast where there is nothing to learn from."""
    shares = past.shares[places]
    logs = np.log(shares + 2e-4)
    # An item that was there when the log began is of no known age.
    age = past.age[places].clip(0, 8)
    age[past.age[0, places[1]] > past.age.max() - 0.5] = 8
    columns = [
        np.log(_level(shares, column) + 1e-30),
        logs,
        np.maximum(logs[:, 5:12:2] - logs[:, 2:9:2], 0),  # Rises need not mirror falls.
        np.maximum(logs[:, 5:12:3] - np.log(0.01), 0),  # Nor hits the rest.
        np.log(age + 0.03),
        np.exp(-age[:, None] * [8, 2, 0.5]),
        past.audience[places] * [3, 1],
    ]
    return np.column_stack(columns).astype(np.float32)
