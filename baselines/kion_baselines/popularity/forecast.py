"""A forecast of each item's share of the next window's hits.

1. Hits are counted with exponential decay, at thirteen half-lives. The half-life whose top items
   would have done best in the last windows gives each item's level.
2. A softmax regression, trained on past cut-offs, predicts how the 100 leading items will share
   the next window's hits. Their levels are moved halfway to that prediction.

A log of only a few windows says little about either step. There the forecast is the plain count of
the last window, unless the decayed count would have beaten that in every past window.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from kion_baselines.data.arrays import NO_ITEM, Codes, Floats, Offsets, Pairs
from kion_baselines.popularity.decayed_counts import HALF_LIVES, STEPS, DecayedCounts, count_hits
from kion_baselines.popularity.softmax import fit_softmax

_MOST_WINDOWS = 26
_FEWEST_WINDOWS = 5  # The regression needs a log that is longer than this.
_PSEUDO_VIEWERS = 0.2  # Additive smoothing of the plain count.
_HALF_LIFE_TRIAL_WINDOWS = 6
_DEFAULT_HALF_LIFE = 7  # The column of a quarter of a window, for a log too short to try others.
_TRACKED_ITEMS = 3000
_LEADERS = 100
_L2_PENALTY = 5.0
_STEP_SIZE = 0.5  # Going halfway keeps most of the gain, and loses little if the past misleads.
_MOST_CHANGE = np.log(2)
_MOST_VOTES = 100  # Caps a cut-off's weight: which items will trend is learnt from many windows.
_OFF_CYCLE_WEIGHT = 0.3  # The weight of a cut-off on another day of the week than the real one.


@dataclass(frozen=True)
class PopularityForecast:
    decayed_shares: Floats
    """Items × HALF_LIVES: each item's share of the decayed hits."""
    half_life: float
    """The half-life, in windows, that predicted the last windows best."""
    shares: Floats
    """Each item's predicted share of the next window's hits; never zero."""


def forecast_popularity(
    starts: Offsets, items: Codes, ages: Floats, hits: Floats, n_items: int
) -> PopularityForecast:
    """From events that are ordered by user and time, as a `History` has them."""
    shares = count_hits(starts, items, ages, hits, n_items, 1).shares[0]
    tracked = np.union1d(_top(shares[:, 2], _TRACKED_ITEMS), _top(_prominence(shares), _LEADERS))
    slots = np.full(n_items, NO_ITEM, np.int32)
    slots[tracked] = np.arange(len(tracked))
    cut_offs = int(min(ages.max(), _MOST_WINDOWS) * STEPS) + 1
    past = count_hits(starts, slots[items], ages, hits, len(tracked), cut_offs)
    # At each cut-off, the votes of the window after it; none where that is not over yet.
    running = np.cumsum(past.votes, axis=0, dtype=np.float64) - past.votes
    outcomes = np.zeros_like(running)
    outcomes[STEPS:] = running[STEPS:] - running[:-STEPS]

    column = _best_half_life(past, outcomes)
    forecast = _level(shares, column)
    if ages.max() > _FEWEST_WINDOWS:
        leaders, predicted = _predict_leaders(past, outcomes, column)
        forecast[tracked[leaders]] = predicted * forecast[tracked[leaders]].sum()
    elif ages.max() > 1 and not _beats_plain_count(past, outcomes, column):
        viewers = _viewers(starts, items, hits * (ages <= 1), n_items) + _PSEUDO_VIEWERS
        forecast = viewers / viewers.sum()
    return PopularityForecast(shares, float(HALF_LIVES[column]), np.maximum(forecast, 1e-12))


def _level(shares: Floats, column: int) -> Floats:
    """The share at one half-life. A little of the slower ones ranks the items that have decayed."""
    slower = shares[..., max(column - 3, 0)]
    return 0.9 * shares[..., column] + 0.09 * slower + 0.01 * shares[..., 0]


def _prominence(shares: Floats) -> Floats:
    """High for an item that is popular at any time scale."""
    return shares[..., 3] + shares[..., 6] + shares[..., 9] + shares[..., 12]


def _top(scores: Floats, k: int) -> Offsets:
    k = min(k, len(scores))
    contenders = np.flatnonzero(scores >= np.partition(scores, -k)[-k])
    return contenders[np.argsort(-scores[contenders], kind="stable")[:k]]


def _gain(level: np.ndarray, outcome: np.ndarray) -> float:
    """The votes that the top items by this level would have got, discounted by their rank."""
    top = _top(level, 20)
    return outcome[top] * (level[top] > 0) @ (1 / np.r_[1 : len(top) + 1])


def _beats_plain_count(past: DecayedCounts, outcomes: np.ndarray, column: int) -> bool:
    """Whether the half-life would have won in each past window, of which there must be two."""
    wins = [
        _gain(_level(past.shares[cut_off], column), outcomes[cut_off])
        > _gain(past.votes[cut_off : cut_off + STEPS].sum(axis=0), outcomes[cut_off])
        for cut_off in range(STEPS, len(outcomes) - 1, STEPS)
    ]
    return len(wins) >= 2 and all(wins)


def _viewers(starts: Offsets, items: Codes, hits: Floats, n_items: int) -> Floats:
    """How many users have one of these hits on each item."""
    pairs = sparse.csr_array((hits, items, starts), (len(starts) - 1, n_items), copy=True)
    pairs.sum_duplicates()
    return np.bincount(pairs.indices, pairs.data > 0, n_items).astype(np.float32)


def _best_half_life(past: DecayedCounts, outcomes: np.ndarray) -> int:
    """The column of HALF_LIVES whose top items would have done best in the last windows."""
    gains = np.zeros(len(HALF_LIVES))
    for cut_off in range(STEPS, len(outcomes), STEPS)[:_HALF_LIFE_TRIAL_WINDOWS]:
        for column in range(len(HALF_LIVES)):
            gains[column] += _gain(_level(past.shares[cut_off], column), outcomes[cut_off])
    if not gains.any():
        return _DEFAULT_HALF_LIFE
    # A broad peak is a safer choice than a lucky spike.
    return int(np.argmax(np.convolve(np.pad(gains, 1, mode="edge"), [1, 2, 1], mode="valid")))


def _predict_leaders(
    past: DecayedCounts, outcomes: np.ndarray, column: int
) -> tuple[Codes, Floats]:
    """Today's leading items, and the share of their votes that each is predicted to get."""
    prominence = _prominence(past.shares)
    tops = np.array([_top(each, _LEADERS) for each in prominence], np.int32)
    leaders = Pairs.from_matrix(np.where(np.take_along_axis(prominence, tops, 1), tops, NO_ITEM))
    features = _features(past, (leaders.rows, leaders.items), column)
    votes = outcomes[leaders.rows, leaders.items]
    weights = np.where(np.arange(len(tops)) % STEPS, _OFF_CYCLE_WEIGHT, 1)
    weights /= (1 + (STEPS - 1) * _OFF_CYCLE_WEIGHT) * (1 + leaders.totals(votes) / _MOST_VOTES)
    prior = np.eye(1, features.shape[1], dtype=np.float32)[0]
    penalties = np.full(len(prior), _L2_PENALTY)
    coefficients = fit_softmax(leaders, features, votes * weights[leaders.rows], prior, penalties)
    now = features[: leaders.lengths[0]]
    change = now @ (coefficients - prior)
    change -= np.average(change, weights=np.exp(now[:, 0]))
    # A burst unlike any before it would be extrapolated far beyond what was learnt.
    probabilities = np.exp(now[:, 0] + (_STEP_SIZE * change).clip(-_MOST_CHANGE, _MOST_CHANGE))
    return leaders.items[: len(now)], probabilities / probabilities.sum()


def _features(past: DecayedCounts, places: tuple[Offsets, Codes], column: int) -> Floats:
    """The first feature is the log of the level, which the regression is regularised towards."""
    shares = past.shares[places]
    logs = np.log(shares + 2e-4)
    # An item that was there when the log began has an unknown age, and counts as old.
    age = past.age[places].clip(0, 8)
    age[past.age[0, places[1]] > past.age.max() - 0.5] = 8
    columns = [
        np.log(_level(shares, column) + 1e-30),
        logs,
        np.maximum(logs[:, 5:12:2] - logs[:, 2:9:2], 0),  # Hinge features for growth.
        np.maximum(logs[:, 5:12:3] - np.log(0.01), 0),  # The same for shares above 1%.
        np.log(age + 0.03),
        np.exp(-age[:, None] * [8, 2, 0.5]),
        past.audience[places] * [3, 1],
    ]
    return np.column_stack(columns).astype(np.float32)
