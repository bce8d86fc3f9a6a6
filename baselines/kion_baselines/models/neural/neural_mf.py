"""Neural matrix factorisation: two embeddings and a dot product, fitted to ratings."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from kion_baselines.data.arrays import Codes, Offsets
from kion_baselines.history import History
from kion_baselines.models.neural.parts.events import Events
from kion_baselines.models.neural.parts.model import Lesson, NeuralModel
from kion_baselines.ranking.scores import FactorScores, Scores
from kion_kit.errors import KionError

if TYPE_CHECKING:
    from torch import Tensor

    from kion_baselines.models.neural.parts.training import Losses


class NeuralMF(NeuralModel):
    """Predicts a rating as the mean, the user's and the item's bias, and their vectors' product."""

    class Config(NeuralModel.Config):
        factors: int = Field(default=32, ge=1)
        """The length of the vectors."""
        regularisation: float = Field(default=10, ge=0)
        """The penalty on the vectors' squared size, in squared errors of standardised ratings."""
        targets: int = Field(default=10_000_000, ge=1)
        """Training stops after predicting so many events, over all passes."""
        batch: int = Field(default=65_536, ge=1)
        """The most events in a step."""
        learning_rate: float = Field(default=0.02, gt=0, le=10)
        """The size of AdamW's steps."""

    config: Config
    predicts_ratings = True

    def events_in(self, history: History) -> Events:
        ratings = history.column("rating")
        if ratings is None or not np.isfinite(ratings).any():
            raise KionError("neural-mf predicts ratings, and this log has none. Try mf.")
        rated = np.isfinite(ratings)
        self.mean, self.spread = float(ratings[rated].mean()), float(ratings[rated].std()) or 1
        return replace(Events.of(history), ratings=(ratings - self.mean) / self.spread).where(rated)

    def build(self, history: History, lesson: Lesson) -> Any:
        import torch

        tables = {}
        for name, codes, size in (
            ("user_table", lesson.events.users, history.n_users),
            ("item_table", lesson.events.items, history.n_items),
        ):
            # The last column is the bias. A row with no rating stays zero.
            tables[name] = torch.randn(size, self.config.factors + 1) * 0.03
            tables[name][np.bincount(codes, minlength=size) == 0] = 0
        return torch.nn.ParameterDict(tables)

    def losses(self, lesson: Lesson) -> Losses:
        events = lesson.events
        for batch in lesson.shuffled(np.arange(len(events))):
            size = sum(table.square().sum() for table in self.network.values())
            penalty = self.config.regularisation * size / len(events)
            yield self._squared_error(events, batch) + penalty, len(batch)

    def validation_loss(self, lesson: Lesson) -> float:
        return float(self._squared_error(lesson.held, np.arange(len(lesson.held))))

    def finish(self, history: History) -> None:
        users, items = self.network.user_table.cpu().numpy(), self.network.item_table.cpu().numpy()
        self.users = users * np.float32(self.spread)
        self.items = np.column_stack([items[:, :-1], np.ones(len(items), np.float32)])
        self.prior = self.mean + self.spread * items[:, -1]
        del self.network

    def score(self, history: History, users: Codes) -> Scores:
        return FactorScores(self.users[users], self.items, self.prior)

    def _squared_error(self, events: Events, batch: Offsets) -> Tensor:
        from kion_baselines.models.neural.parts.losses import pick

        assert events.ratings is not None
        user = pick(self.network.user_table, events.users[batch])
        item = pick(self.network.item_table, events.items[batch])
        predicted = (user[:, :-1] * item[:, :-1]).sum(dim=1) + user[:, -1] + item[:, -1]
        return (predicted - predicted.new_tensor(events.ratings[batch])).square().mean()
