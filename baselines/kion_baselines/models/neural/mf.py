"""Matrix factorisation with a squared loss: the baseline that LightGCN is compared with.

Each user has an embedding x and each item an embedding y, and the score is x · y. For each event
(u, i), one negative item j is sampled, and the loss is

    ((x_u · y_i / 2 − 1)² + (x_u · y_j / 2 + 1)²) / 2 + λ (‖x_u‖² + ‖y_i‖² + ‖y_j‖²).
"""

import numpy as np
from torch import Tensor, nn

from kion_baselines.data.arrays import Codes, Offsets
from kion_baselines.history import History
from kion_baselines.models.neural.base import NeuralModel
from kion_baselines.models.neural.configs import MFConfig
from kion_baselines.models.neural.parts.data import Interactions, TrainingSplit
from kion_baselines.models.neural.parts.losses import squared_loss, weighted_mean
from kion_baselines.models.neural.parts.pairs import EmbeddingTables
from kion_baselines.models.neural.parts.training import Losses


class MF(NeuralModel):
    Config = MFConfig
    config: MFConfig

    def split(self, history: History, validation: float) -> TrainingSplit:
        return super().split(history, validation).only_newest(self.config.events)

    def build(self, history: History, data: TrainingSplit) -> nn.Module:
        return EmbeddingTables(data.events, history.n_items, self.config.factors)

    def losses(self, data: TrainingSplit) -> Losses:
        tables = self.network
        for batch in data.shuffled(np.arange(len(data.events))):
            positive, negative, norms = tables.score_pairs(data, batch, tables.users, tables.items)
            losses = squared_loss(positive, negative) + self.config.regularisation * norms
            yield weighted_mean(losses, data.events, batch), len(batch)

    def user_vectors(self, events: Interactions, users: Codes) -> Tensor:
        return self.network.users[self.network.rows[users]]

    def item_vectors(self, items: Offsets) -> Tensor:
        return self.network.items[items]
