"""Events as the neural models take them: a part to learn from, a part to check on, and batches."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from kion_baselines.data.arrays import Codes, Floats, Mask, Offsets, Pairs, offsets
from kion_baselines.history import History

PADDING = -1

_MOST_VALIDATION_USERS = 2000


@dataclass(frozen=True)
class Events:
    """Some of a history's events, each user's together and oldest first."""

    starts: Offsets
    users: Codes
    items: Codes
    ages: Floats
    weights: Floats
    hits: Floats
    ratings: Floats | None = None

    @classmethod
    def of(cls, history: History) -> "Events":
        columns = history.users, history.items, history.ages, history.weights, history.hits
        return cls(history.starts, *columns)

    def __len__(self) -> int:
        return len(self.items)

    def where(self, keep: Mask) -> "Events":
        columns: list[np.ndarray] = [self.users, self.items, self.ages, self.weights, self.hits]
        users, items, ages, weights, hits = (column[keep] for column in columns)
        starts = offsets(keep.view(np.int8))[self.starts]
        ratings = None if self.ratings is None else self.ratings[keep]
        return Events(starts, users, items, ages, weights, hits, ratings)

    def lengths(self, users: Codes) -> Offsets:
        return self.starts[users + 1] - self.starts[users]

    def last(self, users: Codes, most: int) -> tuple[Pairs, Offsets]:
        """The items of each user's last events, and those events' indices."""
        lengths = np.minimum(self.lengths(users), most)
        starts = offsets(lengths)
        indices = np.arange(starts[-1]) + np.repeat(self.starts[users + 1] - starts[1:], lengths)
        return Pairs(starts, self.items[indices]), indices

    def tokens(self, indices: Offsets) -> Offsets:
        """These events' items as RecBole numbers them: from 1, with 0 for PADDING."""
        return np.where(indices == PADDING, 0, self.items[indices].astype(np.int64) + 1)

    def newest(self, ends: Offsets, sizes: Offsets, budget: int) -> Offsets:
        """Which runs of events, each ending at one of `ends`, are the newest that fill a budget."""
        ages = self.ages[ends]
        # Every run has an event, so no more of them than the budget need sorting.
        oldest = np.partition(ages, budget)[budget] if budget < len(ages) else np.inf
        # Ties, which are all there is in a log with no times, are settled evenly over the users.
        mixed = np.random.default_rng(0).permutation(np.flatnonzero(ages <= oldest))
        order = mixed[np.argsort(ages[mixed], kind="stable")]
        return np.sort(order[offsets(sizes[order])[:-1] < budget])

    def newest_events(self, budget: int) -> Offsets:
        return self.newest(np.arange(len(self)), np.ones(len(self), np.int64), budget)


def held_out(events: Events, share: float, random: Generator) -> Mask:
    """The last window's events of a share of the users who were there before it.

    The other users' last window stays in training, since no other says as much about the next.
    A log with no times, or only one window, gives a random fifth of those users' events.
    """
    late, lengths = events.ages <= 1, np.diff(events.starts)
    if late.all():
        late = random.random(len(late)) < 0.2
    checks = np.bincount(events.users[late], minlength=len(lengths))
    eligible = np.flatnonzero((checks > 0) & (checks < lengths))
    size = min(int(len(eligible) * share), _MOST_VALIDATION_USERS)
    chosen = np.zeros(len(lengths), bool)
    chosen[random.choice(eligible, size, replace=False)] = True
    return late & chosen[events.users]


def padded(firsts: Offsets, lengths: Offsets) -> Offsets:
    """A row of event indices for each run of events, filled up on the right with PADDING."""
    places = np.arange(max(lengths.max(), 1))
    return np.where(places < lengths[:, None], firsts[:, None] + places, PADDING)


def by_length(lengths: Offsets, size: int, random: Generator | None = None) -> list[Offsets]:
    """Batches of rows with about `size` events each. Rows of like length need little padding."""
    rows = np.arange(len(lengths)) if random is None else random.permutation(len(lengths))
    batches = filled(rows[np.argsort(lengths[rows], kind="stable")], lengths, size)
    return batches if random is None else [batches[i] for i in random.permutation(len(batches))]


def filled(rows: Offsets, lengths: Offsets, size: int) -> list[Offsets]:
    """`rows`, in order, cut into batches with about `size` events each."""
    batch = offsets(np.maximum(lengths[rows], 1))[:-1] // size
    return np.split(rows, np.flatnonzero(np.diff(batch)) + 1)
