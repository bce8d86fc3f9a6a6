"""The sampled softmax that the sequence models and the autoencoders learn by."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from kion_baselines.data.arrays import Offsets, Pairs
from kion_baselines.models.neural.parts.events import Events
from kion_baselines.models.neural.parts.popularity import Popularity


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
    ) -> Tensor:
        """The loss of each of the events `targets`, which `vectors[rows]` should foretell.

        `seen` has the items of each vector's user. Where users do not repeat, those are no
        negatives: they are never recommended anyway.
        """
        popularity = self.popularity
        periods, positives = popularity.period(events.ages[targets]), events.items[targets]
        # An item that is pushed up in a step is also pushed down in it, or Adam lets it run away.
        negatives, chances = popularity.sample(periods, positives, self.negatives, self.random)
        items = self.item_vectors(negatives)
        columns = np.full(popularity.shares.shape[1], -1)
        columns[negatives] = np.arange(len(negatives))
        is_skipped = (columns[seen.items] >= 0) & (not self.repeats)
        skipped = seen.rows[is_skipped] * len(negatives) + columns[seen.items[is_skipped]]
        present, places = np.unique(periods, return_inverse=True)
        weights = torch.as_tensor(popularity.shares[np.ix_(present, negatives)] / chances)
        totals = _LogTotals.apply(vectors, items, weights, torch.as_tensor(skipped))
        rest = pick(totals.flatten(), rows * len(present) + places)
        own = (pick(vectors, rows) * pick(items, columns[positives])).sum(dim=1)
        shares = torch.as_tensor(popularity.shares[periods, positives])
        return functional.softplus(rest - own - shares.log())


def pick(table: Tensor, rows: np.ndarray) -> Tensor:
    """`table[rows]`, with a gradient that is quicker, and the same on any number of threads."""
    return table.index_select(0, torch.as_tensor(rows))


def weighted_mean(losses: Tensor, events: Events, targets: Offsets) -> Tensor:
    """Events count by their weight, and not at all if they would not have been labels."""
    return (losses * torch.as_tensor(events.weights[targets] * events.hits[targets])).mean()


class _LogTotals(torch.autograd.Function):
    """`log(exp(vectors @ items.T) @ weights.T)`: each vector's denominator in every period.

    The cells `skipped` count for nothing. Autograd would make a dozen copies of the one large
    matrix, and those cost more than the products.
    """

    @staticmethod
    def forward(
        context: Any, vectors: Tensor, items: Tensor, weights: Tensor, skipped: Tensor
    ) -> Tensor:
        odds = vectors @ items.T
        largest = odds.amax(dim=1, keepdim=True)
        odds.sub_(largest).exp_().view(-1).index_fill_(0, skipped, 0)
        totals = (odds @ weights.T).add_(1e-30)
        context.save_for_backward(vectors, items, weights, odds, totals)
        return totals.log().add_(largest)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        vectors, items, weights, odds, totals = context.saved_tensors
        slopes = (gradients[0] / totals @ weights).mul_(odds)
        return slopes @ items, slopes.T @ vectors, None, None
