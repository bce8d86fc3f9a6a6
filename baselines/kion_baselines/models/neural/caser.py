"""Caser: convolutions over a user's last items (Tang and Wang, 2018), by RecBole."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from kion_baselines.data.arrays import Codes, Offsets
from kion_baselines.history import History
from kion_baselines.models.neural.parts.events import PADDING, Events
from kion_baselines.models.neural.parts.model import Lesson
from kion_baselines.models.neural.parts.recbole import sequential_network
from kion_baselines.models.neural.parts.sequences import SequenceModel

if TYPE_CHECKING:
    from torch import Tensor

    from kion_baselines.models.neural.parts.training import Losses


class Caser(SequenceModel):
    """Takes a user's demographics in place of their id, as Kion's second place did.

    So a cold user with a profile gets a list of their own.
    """

    class Config(SequenceModel.Config):
        length: int = Field(default=5, ge=1, le=50)
        """How many of a user's last events are read; there is a convolution for each length."""
        horizontal: int = Field(default=8, ge=1)
        """Filters of each length that look for patterns in neighbouring items."""
        vertical: int = Field(default=2, ge=1)
        """Filters that take a weighted sum of the items."""
        dropout: float = Field(default=0, ge=0, lt=1)
        """The share of the filters' outputs dropped in training."""

    config: Config

    def build(self, history: History, lesson: Lesson) -> Any:
        import torch
        from torch import nn

        from kion_baselines.models.neural.parts.convolutions import Horizontal, Vertical
        from kion_baselines.models.neural.parts.embeddings import item_embedding, profile_embedding

        config = self.config
        network = sequential_network(
            "Caser",
            config.length,
            embedding_size=config.factors,
            nh=config.horizontal,
            nv=config.vertical,
            dropout_prob=config.dropout,
            reg_weight=0,
        )
        network.item_embedding = item_embedding(history, config.factors, config.features)
        network.user_embedding = profile_embedding(history, config.factors)
        network.conv_h = nn.ModuleList(map(Horizontal, network.conv_h))
        network.conv_v = Vertical(network.conv_v)
        # As the transformers do, it starts as a mean of the user's items, here scaled to about 1.
        network.conv_v.weight.data[0], network.conv_v.bias.data[0] = 30 / config.length, 0.3
        for layer in (network.fc1, network.fc2):
            layer.weight.data = 0.1 * layer.weight.data + torch.eye(*layer.weight.shape)
        return network

    def losses(self, lesson: Lesson) -> Losses:
        events = lesson.events
        for batch in lesson.shuffled(events.newest_events(self.config.events)):
            yield self.loss(lesson, self._before(events, events.users[batch], batch), batch)

    def user_vectors(self, events: Events, users: Codes) -> Tensor:
        import torch

        profiles = self.network.user_embedding.features.indptr
        known = (events.lengths(users) > 0) | (profiles[users + 1] > profiles[users])
        vectors = torch.zeros(len(users), self.config.factors)
        for first in range(0, len(rows := np.flatnonzero(known)), 4096):
            some = users[rows[first : first + 4096]]
            vectors[rows[first : first + 4096]] = self._before(
                events, some, events.starts[some + 1]
            )
        return vectors

    def _before(self, events: Events, users: Codes, stops: Offsets) -> Tensor:
        """Each user's vector just before the event at `stops`. The newest item is always last."""
        import torch

        window = stops[:, None] + np.arange(-self.config.length, 0)
        tokens = events.tokens(np.where(window < events.starts[users, None], PADDING, window))
        return self.network(torch.as_tensor(users), torch.as_tensor(tokens))
