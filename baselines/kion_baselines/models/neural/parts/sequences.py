"""What the sequence models share: runs of events in batches by length, and the transformer."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import Field, model_validator

from kion_baselines.data.arrays import Codes, Offsets
from kion_baselines.history import History
from kion_baselines.models.neural.parts.events import Events, by_length, padded
from kion_baselines.models.neural.parts.model import Lesson
from kion_baselines.models.neural.parts.ranking import SoftmaxModel
from kion_baselines.models.neural.parts.recbole import sequential_network

if TYPE_CHECKING:
    from torch import Tensor

_SEEN = 100


class SequenceModel(SoftmaxModel):
    """Reads a user's last items in order."""

    def loss(self, lesson: Lesson, vectors: Tensor, targets: Offsets) -> tuple[Tensor, int]:
        """The loss when each vector foretells one target event."""
        from kion_baselines.models.neural.parts.losses import weighted_mean

        events = lesson.events
        seen = events.last(events.users[targets], _SEEN)[0]
        rows = np.arange(len(targets))
        softmax = self.softmax(self.config.negatives, lesson.random)
        losses = softmax(vectors, seen, events, targets, rows)
        return weighted_mean(losses, events, targets), len(targets)


class TransformerModel(SequenceModel):
    """One of RecBole's transformers, with our item vectors in place of its table."""

    class Config(SequenceModel.Config):
        length: int = Field(default=20, ge=1)
        """How many of a user's last events are read."""
        layers: int = Field(default=1, ge=1)
        """Transformer blocks."""
        heads: int = Field(default=2, ge=1)
        """Attention heads; they must divide `factors`."""
        inner: int = Field(default=128, ge=1)
        """The width of a block's feed-forward layer."""
        dropout: float = Field(default=0, ge=0, lt=1)
        """The share of activations dropped in training."""

        @model_validator(mode="after")
        def _heads_divide_factors(self) -> Self:
            if self.factors % self.heads:
                raise ValueError("factors must be a multiple of heads")
            return self

    config: Config

    @abstractmethod
    def read(self, tokens: Offsets, lengths: Offsets) -> Tensor:
        """The vector that foretells what follows each row of tokens."""

    def transformer(self, name: str, history: History, **settings: Any) -> Any:
        from torch import nn

        from kion_baselines.models.neural.parts.embeddings import item_embedding

        config = self.config
        network = sequential_network(
            name,
            config.length + 1,
            n_layers=config.layers,
            n_heads=config.heads,
            hidden_size=config.factors,
            inner_size=config.inner,
            hidden_dropout_prob=config.dropout,
            attn_dropout_prob=0,
            hidden_act="relu",
            layer_norm_eps=1e-12,
            initializer_range=0.02,
            **settings,
        )
        network.item_embedding = item_embedding(history, config.factors, config.features)
        # Attention starts as a mean of the user's items. From random weights a short fit can end
        # before anything of them has reached the output, with one list for everybody.
        for layer in network.trm_encoder.layer:
            nn.init.eye_(layer.multi_head_attention.value.weight)
            nn.init.eye_(layer.multi_head_attention.dense.weight).data *= 3
        return network

    def runs(self, lesson: Lesson) -> Iterator[Offsets]:
        """Batches of the newest runs of 2 to `length` + 1 events, as padded event indices.

        A long history is cut from its end, and each run starts on the event that ends the one
        before, so that every event but a user's first follows another in exactly one run.
        """
        events, length = lesson.events, self.config.length
        places = np.arange(len(events))
        before, after = places - events.starts[events.users], events.starts[events.users + 1] - 1
        ends = np.flatnonzero(((after - places) % length == 0) & (before > 0))
        steps = np.minimum(before[ends], length)
        kept = events.newest(ends, steps, self.config.events)
        ends, steps = ends[kept], steps[kept]
        if len(ends):
            for rows in by_length(steps, lesson.batch, lesson.random):
                yield padded(ends[rows] - steps[rows], steps[rows] + 1)

    def user_vectors(self, events: Events, users: Codes) -> Tensor:
        import torch

        vectors = torch.zeros(len(users), self.config.factors)
        hot = np.flatnonzero(events.lengths(users))
        lengths = np.minimum(events.lengths(users[hot]), self.config.length)
        firsts = events.starts[users[hot] + 1] - lengths
        for rows in by_length(lengths, 4096) if len(hot) else []:
            tokens = events.tokens(padded(firsts[rows], lengths[rows]))
            vectors[hot[rows]] = self.read(tokens, lengths[rows])
        return vectors
