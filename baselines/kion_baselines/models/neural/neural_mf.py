"""Biased matrix factorisation of ratings (Koren, Bell and Volinsky, 2009), in PyTorch.

Paper: https://doi.org/10.1109/MC.2009.263

The predicted rating is μ + b_u + b_i + x_u · y_i. Training minimises the sum of squared errors of
the standardised ratings, plus λ times the squared norm of all embeddings and biases. This is the
formula of `svd`, trained by AdamW. It is not NeuMF (He and others, 2017), which has hidden layers.
"""

from dataclasses import replace

import numpy as np
from torch import Tensor, nn

from kion_baselines.data.arrays import Codes, Offsets
from kion_baselines.history import History
from kion_baselines.models.neural.base import NeuralModel
from kion_baselines.models.neural.configs import NeuralMFConfig
from kion_baselines.models.neural.parts.data import Interactions, TrainingSplit
from kion_baselines.models.neural.parts.embeddings import random_table
from kion_baselines.models.neural.parts.losses import select_rows
from kion_baselines.models.neural.parts.training import Losses
from kion_baselines.models.ratings.biased_factors import on_rating_scale, ratings_of
from kion_baselines.ranking.scores import FactorScores, Scores


class NeuralMF(NeuralModel):
    Config = NeuralMFConfig
    config: NeuralMFConfig
    predicts_ratings = True
    score_scale = "unknown"

    def interactions(self, history: History) -> Interactions:
        ratings = ratings_of(history)
        rated = np.isfinite(ratings)
        self.mean, self.deviation = float(ratings[rated].mean()), float(ratings[rated].std()) or 1
        standardised = (ratings - self.mean) / self.deviation
        return replace(Interactions.of(history), ratings=standardised).where(rated)

    def build(self, history: History, data: TrainingSplit) -> nn.Module:
        columns = self.config.factors + 1  # The last column is the bias.
        users = random_table(data.events.users, history.n_users, columns)
        items = random_table(data.events.items, history.n_items, columns)
        return nn.ParameterDict({"user_table": users, "item_table": items})

    def losses(self, data: TrainingSplit) -> Losses:
        for batch in data.shuffled(np.arange(len(data.events))):
            norm = sum(table.square().sum() for table in self.network.values())
            penalty = self.config.regularisation * norm / len(data.events)
            yield self._mean_squared_error(data.events, batch) + penalty, len(batch)

    def user_vectors(self, events: Interactions, users: Codes) -> Tensor:
        return select_rows(self.network.user_table, users)

    def item_vectors(self, items: Offsets) -> Tensor:
        return select_rows(self.network.item_table, items)

    def validation_losses(self, data: TrainingSplit) -> list[float]:
        return [float(self._mean_squared_error(data.held_out, np.arange(len(data.held_out))))]

    def finish(self, history: History) -> None:
        tables = self.network.user_table.cpu().numpy(), self.network.item_table.cpu().numpy()
        self.users, self.items, self.biases = on_rating_scale(*tables, self.mean, self.deviation)
        del self.network

    def score(self, history: History, users: Codes) -> Scores:
        return FactorScores(self.users[users], self.items, self.biases)

    def _mean_squared_error(self, events: Interactions, batch: Offsets) -> Tensor:
        assert events.ratings is not None
        user = self.user_vectors(events, events.users[batch])
        item = self.item_vectors(events.items[batch].astype(np.int64))
        predicted = (user[:, :-1] * item[:, :-1]).sum(dim=1) + user[:, -1] + item[:, -1]
        return (predicted - predicted.new_tensor(events.ratings[batch])).square().mean()
