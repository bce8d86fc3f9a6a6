"""The sampled softmax that the sequence models and the autoencoders learn by."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from kion_baselines.arrays import Offsets, Pairs
from kion_baselines.neural.events import Events
from kion_baselines.neural.popularity import Popularity

_ALL = slice(None)


@dataclass(frozen=True)
class SampledSoftmax:
    """The chance of an item is its share at the time, times exp(user vector · item vector).

    So the vectors hold a user's lift over popularity and nothing else, and stay of use when other
    items are in fashion.
    """

    popularity: Popularity
    item_vectors: Callable[[Offsets], Tensor]
    negatives: int
    repeats: bool
    random: Generator

    def __call__(
        self,
        vectors: Tensor,
        seen: Pairs,
        events: Events,
        targets: Offsets,
        rows: Offsets,
        owners: Offsets | slice = _ALL,
    ) -> Tensor:
        """The loss of each of the events `targets`, which `vectors[rows]` should foretell.

        `seen[owners]` has each vector's user. Where users do not repeat, what they have seen is
        no negative: it is never recommended anyway.
        """
        popularity = self.popularity
        periods, positives = popularity.period(events.ages[targets]), events.items[targets]
        # An item that is pushed up in a step is also pushed down in it, or Adam lets it run away.
        negatives, chances = popularity.sample(periods, positives, self.negatives, self.random)
        items = self.item_vectors(negatives)
        logits = vectors @ items.T
        largest = logits.detach().amax(dim=1, keepdim=True)
        odds = (logits - largest).exp()
        if not self.repeats:
            odds = odds * torch.as_tensor(_unseen(seen, negatives)[owners])
        # One product gives each vector's denominator in every period.
        present, columns = np.unique(periods, return_inverse=True)
        totals = odds @ torch.as_tensor(popularity.shares[:, negatives][present] / chances).T
        rest = pick(((totals + 1e-30).log() + largest).flatten(), rows * len(present) + columns)
        own = (pick(vectors, rows) * pick(items, np.searchsorted(negatives, positives))).sum(dim=1)
        shares = torch.as_tensor(popularity.shares[periods, positives])
        return functional.softplus(rest - own - shares.log())


def pick(table: Tensor, rows: np.ndarray) -> Tensor:
    """`table[rows]`, with a gradient that is quicker, and the same on any number of threads."""
    return table.index_select(0, torch.as_tensor(rows))


def weighted_mean(losses: Tensor, events: Events, targets: Offsets) -> Tensor:
    """Events count by their weight, and not at all if they would not have been labels."""
    return (losses * torch.as_tensor(events.weights[targets] * events.hits[targets])).mean()


def _unseen(seen: Pairs, items: Offsets) -> np.ndarray:
    """Users × the sorted `items`: 0 where the user has seen the item, else 1."""
    columns = np.searchsorted(items, seen.items).clip(max=len(items) - 1)
    found = items[columns] == seen.items
    unseen = np.ones((len(seen.lengths), len(items)), np.float32)
    unseen[seen.rows[found], columns[found]] = 0
    return unseen
