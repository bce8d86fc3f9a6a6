"""How the transformers cut users' events into padded batches of sequences."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from kion_baselines.data.arrays import Codes, Offsets
from kion_baselines.models.neural.configs import TransformerConfig
from kion_baselines.models.neural.parts.data import PADDING, Interactions, TrainingSplit, in_batches


def training_sequences(data: TrainingSplit, config: TransformerConfig) -> Iterator[Offsets]:
    """Batches of the newest sequences of 2 to `length` + 1 events, as padded event indices.

    A long history is cut from its end. Each sequence starts with the event that ends the one
    before, so every event but a user's first follows another in exactly one sequence.
    """
    events, length = data.events, config.length
    places = np.arange(len(events))
    before, after = places - events.starts[events.users], events.starts[events.users + 1] - 1
    ends = np.flatnonzero(((after - places) % length == 0) & (before > 0))
    steps = np.minimum(before[ends], length)
    kept = events.newest(ends, steps, config.events)
    ends, steps = ends[kept], steps[kept]
    for rows in _by_length(steps, data.batch_size, data.random) if len(ends) else []:
        yield _padded(ends[rows] - steps[rows], steps[rows] + 1)


def encode_last_items(
    encode: Callable[[Offsets, Offsets], Tensor],
    events: Interactions,
    users: Codes,
    config: TransformerConfig,
) -> Tensor:
    """`encode(tokens, lengths)` of each user's last items, or zeros for a user with none."""
    vectors = torch.zeros(len(users), config.factors)
    hot = np.flatnonzero(events.lengths(users))
    lengths = np.minimum(events.lengths(users[hot]), config.length)
    firsts = events.starts[users[hot] + 1] - lengths
    for rows in _by_length(lengths, 4096) if len(hot) else []:
        tokens = events.tokens(_padded(firsts[rows], lengths[rows]))
        vectors[hot[rows]] = encode(tokens, lengths[rows])
    return vectors


def _padded(firsts: Offsets, lengths: Offsets) -> Offsets:
    """A row of event indices for each sequence, filled up on the right with PADDING."""
    places = np.arange(max(lengths.max(), 1))
    return np.where(places < lengths[:, None], firsts[:, None] + places, PADDING)


def _by_length(lengths: Offsets, size: int, random: Generator | None = None) -> list[Offsets]:
    """Batches of rows with about `size` events each. Rows of similar length need little padding."""
    rows = np.arange(len(lengths)) if random is None else random.permutation(len(lengths))
    batches = in_batches(rows[np.argsort(lengths[rows], kind="stable")], lengths, size)
    return batches if random is None else [batches[i] for i in random.permutation(len(batches))]
