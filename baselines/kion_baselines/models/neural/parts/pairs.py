"""What the models with a learnt vector for each user share."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from kion_baselines.data.arrays import Codes, Offsets
from kion_baselines.history import History
from kion_baselines.models.neural.parts.events import Events
from kion_baselines.models.neural.parts.model import Lesson
from kion_baselines.models.neural.parts.ranking import RankingModel

if TYPE_CHECKING:
    from torch import Tensor

    from kion_baselines.models.neural.parts.training import Losses


class PairModel(RankingModel):
    """Sets each seen item against one drawn. Steps are few and large: each updates whole tables."""

    class Config(RankingModel.Config):
        batch: int = Field(default=32_768, ge=1)
        """The most events in a step."""
        learning_rate: float = Field(default=0.02, gt=0, le=10)
        """The size of AdamW's steps."""
        regularisation: float = Field(default=0.01, ge=0)
        """The penalty on the squared size of the vectors in each pair."""
        patience: int = Field(default=3, ge=1)
        """Training stops after so many checks with no gain on the held-out users."""

    config: Config

    @abstractmethod
    def loss(self, seen: Tensor, drawn: Tensor) -> Tensor:
        """From the scores of the seen pairs and of the drawn ones."""

    def tables(self) -> tuple[Tensor, Tensor]:
        """The users' vectors, by `self.rows`, and the items'."""
        return self.network.user_table, self.network.item_table

    def lesson(self, history: History, validation: float) -> Lesson:
        lesson = super().lesson(history, validation)
        keep = np.zeros(len(lesson.events), bool)
        keep[lesson.events.newest_events(self.config.events)] = True
        return replace(lesson, events=lesson.events.where(keep))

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
        from kion_baselines.models.neural.parts.losses import pick, weighted_mean

        events, network = lesson.events, self.network
        for batch in lesson.shuffled(np.arange(len(events))):
            rows = self.rows[events.users[batch]]
            both = np.append(
                events.items[batch], self.popularity.draw(events.ages[batch], lesson.random)
            )
            users, items = self.tables()
            scores = (pick(users, rows) * pick(items, both).view(2, len(batch), -1)).sum(dim=2)
            sizes = [
                table.square().sum(dim=1) for table in (network.user_table, network.item_table)
            ]
            penalty = pick(sizes[0], rows) + pick(sizes[1], both).view(2, -1).sum(dim=0)
            losses = self.loss(*scores) + self.config.regularisation * penalty
            yield weighted_mean(losses, events, batch), len(batch)

    def user_vectors(self, events: Events, users: Codes) -> Tensor:
        return self.network.user_table[self.rows[users]]

    def item_vectors(self, items: Offsets) -> Tensor:
        return self.network.item_table[items]
