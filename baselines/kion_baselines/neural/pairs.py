"""What the models with a learnt vector for each user share."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.random import Generator
from pydantic import Field

from kion_baselines.arrays import Codes, Offsets
from kion_baselines.history import History
from kion_baselines.neural.events import Events
from kion_baselines.neural.model import Lesson, NeuralModel

if TYPE_CHECKING:
    from torch import Tensor

    from kion_baselines.neural.training import Losses


class PairModel(NeuralModel):
    """Learns from (user, item) pairs in a few large steps, since each step updates whole tables."""

    class Config(NeuralModel.Config):
        batch: int = Field(default=32_768, ge=1)
        """The most events in a step."""
        learning_rate: float = Field(default=0.02, gt=0, le=10)
        """The size of AdamW's steps."""
        regularisation: float = Field(default=0.01, ge=0)
        """The penalty on the squared size of the vectors in each pair."""

    config: Config

    @abstractmethod
    def pair_losses(
        self, lesson: Lesson, events: Events, batch: Offsets, random: Generator
    ) -> tuple[Tensor, Tensor]:
        """The loss of each of these events, and its penalty."""

    def choose(self, events: Events) -> Events:
        return events.only_newest(self.config.events)

    def build(self, history: History, lesson: Lesson) -> Any:
        import torch

        # Users with no event in the lesson share row 0, which stays zero.
        taught = np.diff(lesson.events.starts) > 0
        self.rows = (np.cumsum(taught) * taught).astype(np.int32)
        users = torch.randn(int(taught.sum()) + 1, self.config.factors) * 0.03
        items = torch.randn(history.n_items, self.config.factors) * 0.03
        users[0] = 0
        items[np.bincount(lesson.events.items, minlength=history.n_items) == 0] = 0
        return torch.nn.ParameterDict({"user_table": users, "item_table": items})

    def losses(self, lesson: Lesson) -> Losses:
        from kion_baselines.neural.losses import weighted_mean

        order = lesson.random.permutation(len(lesson.events))
        for first in range(0, len(order), lesson.batch):
            batch = np.sort(order[first : first + lesson.batch])
            losses, penalty = self.pair_losses(lesson, lesson.events, batch, lesson.random)
            yield (
                weighted_mean(losses + self.config.regularisation * penalty, lesson.events, batch),
                len(batch),
            )

    def validation_loss(self, lesson: Lesson, held: Events) -> float:
        from kion_baselines.neural.losses import weighted_mean

        # Each event meets several negatives, or their luck would decide when to stop.
        batch = np.tile(np.arange(len(held)), min(max(32_768 // len(held), 1), 20))
        losses, _ = self.pair_losses(lesson, held, batch, np.random.default_rng(0))
        return float(weighted_mean(losses, held, batch))

    def user_vectors(self, events: Events, users: Codes) -> Tensor:
        return self.network.user_table[self.rows[users]]

    def item_vectors(self, items: Offsets) -> Tensor:
        return self.network.item_table[items]
