"""Mult-VAE: a variational autoencoder of a user's items (Liang and others, 2018)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.random import Generator
from pydantic import Field
from scipy import sparse

from kion_baselines.data.arrays import Codes, Pairs
from kion_baselines.history import History
from kion_baselines.models.neural.parts.events import Events, filled
from kion_baselines.models.neural.parts.model import Lesson
from kion_baselines.models.neural.parts.ranking import SoftmaxModel

if TYPE_CHECKING:
    from torch import Tensor

    from kion_baselines.models.neural.parts.training import Losses


class VAE(SoftmaxModel):
    """Squeezes some of a user's items through a noisy code, and names them all from it."""

    class Config(SoftmaxModel.Config):
        length: int = Field(default=200, ge=1)
        """How many of a user's last events are read."""
        hidden: int = Field(default=128, ge=1)
        """The width of the encoder."""
        latent: int = Field(default=32, ge=1)
        """The length of the code."""
        dropout: float = Field(default=0.5, ge=0, lt=1)
        """The share of a user's items that is hidden from the encoder in training."""
        beta: float = Field(default=0.2, ge=0)
        """The weight of the code's divergence from a standard normal."""
        negatives: int = Field(default=512, ge=2)
        """About so many items stand for the whole catalogue in each step."""
        batch: int = Field(default=8192, ge=1)
        """The most events in a step."""
        learning_rate: float = Field(default=0.01, gt=0, le=10)
        """The size of AdamW's steps."""

    config: Config

    def build(self, history: History, lesson: Lesson) -> Any:
        from torch import nn

        from kion_baselines.models.neural.parts.embeddings import item_embedding

        config = self.config
        layers = {
            "inputs": item_embedding(history, config.hidden, config.features),
            "encoder": nn.Linear(config.hidden, 2 * config.latent),
            "decoder": nn.Linear(config.latent, config.factors),
            "item_embedding": item_embedding(history, config.factors, config.features),
        }
        return nn.ModuleDict(layers)

    def losses(self, lesson: Lesson) -> Losses:
        import torch

        from kion_baselines.models.neural.parts.losses import weighted_mean

        config, events, random = self.config, lesson.events, lesson.random
        users = np.flatnonzero(np.diff(events.starts)).astype(np.int32)
        lengths = np.minimum(events.lengths(users), config.length)
        newest = events.newest(events.starts[users + 1] - 1, lengths, config.events)
        for rows in filled(random.permutation(newest), lengths, lesson.batch):
            seen, targets = events.last(users[rows], config.length)
            condition, emptied = self.condition(users[rows], random)
            hidden = (random.random(len(targets)) < config.dropout) | emptied[seen.rows]
            mean, log_variance = self._encode(seen.where(~hidden), condition)
            code = mean + torch.randn_like(mean) * (log_variance / 2).exp()
            divergence = (mean**2 + log_variance.exp() - log_variance - 1).sum() / 2
            losses = self.softmax(config.negatives, random)(
                self._decode(code, condition), seen, events, targets, seen.rows
            )
            loss = weighted_mean(losses, events, targets) + config.beta * divergence / len(targets)
            yield loss, len(targets)

    def user_vectors(self, events: Events, users: Codes) -> Tensor:
        import torch

        condition, _ = self.condition(users)
        mean, _ = self._encode(events.last(users, self.config.length)[0], condition)
        known = torch.as_tensor(events.lengths(users) > 0) | condition.any(dim=1)
        return self._decode(mean, condition) * known[:, None]

    def condition(self, users: Codes, random: Generator | None = None) -> tuple[Tensor, np.ndarray]:
        """What else is known of the users, and in training, whose items are all to be hidden."""
        import torch

        return torch.zeros(len(users), 1), np.zeros(len(users), bool)

    def _encode(self, seen: Pairs, condition: Tensor) -> tuple[Tensor, ...]:
        inputs = self.network.inputs
        values = seen.lengths[seen.rows] ** -0.5
        shape = (len(seen.lengths), inputs.features.shape[0])
        tokens = sparse.csr_array((values, seen.items + 1, seen.starts), shape, np.float32)
        hidden = inputs.sums(tokens @ inputs.features) + condition[:, : self.config.hidden]
        return self.network.encoder(hidden.tanh()).chunk(2, dim=1)

    def _decode(self, code: Tensor, condition: Tensor) -> Tensor:
        return (self.network.decoder(code) + condition[:, -self.config.factors :]).tanh()
