"""The events that a network trains on, those that are held out from it, and their batches."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from kion_baselines.data.arrays import Codes, Floats, Mask, Offsets, Pairs, offsets
from kion_baselines.history import History
from kion_baselines.models.neural.parts.sampling import NegativeSampler

PADDING = -1

_MOST_VALIDATION_USERS = 2000


@dataclass(frozen=True)
class Interactions:
    """Some of a history's events, each user's together and oldest first."""

    starts: Offsets
    users: Codes
    items: Codes
    ages: Floats
    weights: Floats
    hits: Floats
    ratings: Floats | None = None

    @classmethod
    def of(cls, history: History, weighted: bool = True) -> "Interactions":
        ones = np.broadcast_to(np.float32(1), len(history.items))
        weights, hits = (history.weights, history.hits) if weighted else (ones, ones)
        return cls(history.starts, history.users, history.items, history.ages, weights, hits)

    def __len__(self) -> int:
        return len(self.items)

    def where(self, keep: Mask) -> "Interactions":
        columns: list[np.ndarray] = [self.users, self.items, self.ages, self.weights, self.hits]
        users, items, ages, weights, hits = (column[keep] for column in columns)
        starts = offsets(keep.view(np.int8))[self.starts]
        ratings = None if self.ratings is None else self.ratings[keep]
        return Interactions(starts, users, items, ages, weights, hits, ratings)

    def lengths(self, users: Codes) -> Offsets:
        return self.starts[users + 1] - self.starts[users]

    def last(self, users: Codes, count: int) -> tuple[Pairs, Offsets]:
        """The items of each user's last events, and those events' indices."""
        lengths = np.minimum(self.lengths(users), count)
        starts = offsets(lengths)
        indices = np.arange(starts[-1]) + np.repeat(self.starts[users + 1] - starts[1:], lengths)
        return Pairs(starts, self.items[indices]), indices

    def tokens(self, indices: Offsets) -> Offsets:
        """These events' items as RecBole numbers them: from 1, with 0 for PADDING."""
        return np.where(indices == PADDING, 0, self.items[indices].astype(np.int64) + 1)

    def newest(self, ends: Offsets, sizes: Offsets, budget: int) -> Offsets:
        """Of sequences with these last events and sizes, the newest that fill a budget."""
        ages = self.ages[ends]
        # Every sequence has an event, so no more of them than the budget need sorting.
        oldest = np.partition(ages, budget)[budget] if budget < len(ages) else np.inf
        # Ties are broken at random, because in a log with no times all events tie.
        mixed = np.random.default_rng(0).permutation(np.flatnonzero(ages <= oldest))
        order = mixed[np.argsort(ages[mixed], kind="stable")]
        return np.sort(order[offsets(sizes[order])[:-1] < budget])

    def newest_events(self, budget: int) -> Offsets:
        return self.newest(np.arange(len(self)), np.ones(len(self), np.int64), budget)


@dataclass(frozen=True)
class TrainingSplit:
    events: Interactions
    held_out: Interactions
    batch_size: int
    sampler: NegativeSampler
    repeats: bool
    random: Generator

    def shuffled(self, indices: Offsets) -> Iterator[Offsets]:
        """These events in random batches."""
        order = self.random.permutation(indices)
        for first in range(0, len(order), self.batch_size):
            yield np.sort(order[first : first + self.batch_size])

    def only_newest(self, count: int) -> "TrainingSplit":
        keep = np.zeros(len(self.events), bool)
        keep[self.events.newest_events(count)] = True
        return replace(self, events=self.events.where(keep))


def held_out(events: Interactions, share: float, random: Generator, at_the_end: bool) -> Mask:
    """The last window's events of a share of the users who were there before it.

    The other users' last window stays in training, because it says most about the next one.
    A log with no windows, or only one, gives each of those users' last event if the contest hides
    events `at_the_end` of a history, and else a random fifth of their events.
    """
    late, lengths = events.ages <= 1, np.diff(events.starts)
    if late.all() and at_the_end:
        late = np.arange(1, len(late) + 1) == events.starts[events.users + 1]
    elif late.all():
        late = random.random(len(late)) < 0.2
    n_late = np.bincount(events.users[late], minlength=len(lengths))
    eligible = np.flatnonzero((n_late > 0) & (n_late < lengths))
    size = min(int(len(eligible) * share), _MOST_VALIDATION_USERS)
    chosen = np.zeros(len(lengths), bool)
    chosen[random.choice(eligible, size, replace=False)] = True
    return late & chosen[events.users]


def in_batches(rows: Offsets, lengths: Offsets, size: int) -> list[Offsets]:
    """`rows`, in order, cut into batches with about `size` events each."""
    batch = offsets(np.maximum(lengths[rows], 1))[:-1] // size
    return np.split(rows, np.flatnonzero(np.diff(batch)) + 1)
