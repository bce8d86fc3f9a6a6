"""The loss functions of the neural models."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from kion_baselines.data.arrays import Offsets, Pairs
from kion_baselines.models.neural.parts.data import Interactions, TrainingSplit

ItemVectors = Callable[[Offsets], Tensor]

_SEEN_ITEMS = 100


def bpr_loss(positive: Tensor, negative: Tensor) -> Tensor:
    """−log sigmoid(positive − negative), from the scores of seen and of sampled items."""
    return functional.softplus(negative - positive)


def squared_loss(positive: Tensor, negative: Tensor) -> Tensor:
    """Fits half the score to 1 or −1. Halving makes a small score the log of the user's lift."""
    return ((positive / 2 - 1) ** 2 + (negative / 2 + 1) ** 2) / 2


def sampled_softmax_loss(
    vectors: Tensor,
    item_vectors: ItemVectors,
    data: TrainingSplit,
    targets: Offsets,
    rows: Offsets,
    seen: Pairs,
    negatives: int,
) -> Tensor:
    """The cross-entropy of each event in `targets`, as predicted by `vectors[rows]`.

    The probability of item i is proportional to share(i) × exp(vector · item_vector(i)), with the
    shares of the event's own period. The denominator is estimated from about `negatives` items,
    each divided by its probability of being sampled. Unless users repeat, it leaves out `seen`,
    the items of each vector's user, since those are never recommended.
    """
    sampler, events = data.sampler, data.events
    periods, positives = sampler.period(events.ages[targets]), events.items[targets]
    # The positives are in the sample too. If nothing lowers a score, Adam lets it run away.
    sample, probabilities = sampler.sample(periods, positives, negatives, data.random)
    items = item_vectors(sample)
    columns = np.full(sampler.shares.shape[1], -1)
    columns[sample] = np.arange(len(sample))
    is_skipped = (columns[seen.items] >= 0) & (not data.repeats)
    skipped = seen.rows[is_skipped] * len(sample) + columns[seen.items[is_skipped]]
    present, places = np.unique(periods, return_inverse=True)
    weights = torch.as_tensor(sampler.shares[np.ix_(present, sample)] / probabilities)
    denominators = _LogDenominators.apply(vectors, items, weights, torch.as_tensor(skipped))
    others = select_rows(denominators.flatten(), rows * len(present) + places)
    own = (select_rows(vectors, rows) * select_rows(items, columns[positives])).sum(dim=1)
    shares = torch.as_tensor(sampler.shares[periods, positives])
    return functional.softplus(others - own - shares.log())


def sequence_loss(
    vectors: Tensor,
    item_vectors: ItemVectors,
    data: TrainingSplit,
    targets: Offsets,
    negatives: int,
) -> tuple[Tensor, int]:
    """The mean sampled softmax loss and the batch size, where each vector predicts one event."""
    rows, seen = np.arange(len(targets)), data.events.last(data.events.users[targets], _SEEN_ITEMS)
    losses = sampled_softmax_loss(vectors, item_vectors, data, targets, rows, seen[0], negatives)
    return weighted_mean(losses, data.events, targets), len(targets)


def weighted_mean(losses: Tensor, events: Interactions, targets: Offsets) -> Tensor:
    """Events count by their weight, and not at all if they would not have been labels."""
    return (losses * torch.as_tensor(events.weights[targets] * events.hits[targets])).mean()


def select_rows(table: Tensor, rows: np.ndarray) -> Tensor:
    """`table[rows]`, with a gradient that is quicker, and the same on any number of threads."""
    return table.index_select(0, torch.as_tensor(rows))


class _LogDenominators(torch.autograd.Function):
    """`log(exp(vectors @ items.T) @ weights.T)`: each vector's softmax denominator in each period.

    The cells `skipped` are left out. The gradient is written by hand, because autograd would make
    a dozen copies of the one large matrix, and those cost more than the products.
    """

    @staticmethod
    def forward(
        context: Any, vectors: Tensor, items: Tensor, weights: Tensor, skipped: Tensor
    ) -> Tensor:
        exponentials = vectors @ items.T
        largest = exponentials.amax(dim=1, keepdim=True)
        exponentials.sub_(largest).exp_().view(-1).index_fill_(0, skipped, 0)
        totals = (exponentials @ weights.T).add_(1e-30)
        context.save_for_backward(vectors, items, weights, exponentials, totals)
        return totals.log().add_(largest)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        vectors, items, weights, exponentials, totals = context.saved_tensors
        by_logit = (gradients[0] / totals @ weights).mul_(exponentials)
        return by_logit @ items, by_logit.T @ vectors, None, None
