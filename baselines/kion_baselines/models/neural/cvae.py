"""A conditional VAE (Sohn, Lee and Yan, 2015) whose condition is the title of a playlist.

Paper: https://papers.nips.cc/paper/5775-learning-structured-output-representation-using-deep-conditional-generative-models

This is `vae` with the encoder q(z | items, title) and the decoder p(item | z, title): a linear map
of the title's sentence embedding is added to the hidden layer of each. Unlike the paper, the prior
of z does not depend on the condition. Training drops some users' titles and other users' items, so
either is enough to recommend from.
"""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from kion_baselines.data.arrays import Codes, Mask
from kion_baselines.data.text import centred, distinct_vectors
from kion_baselines.history import History
from kion_baselines.models.neural.configs import CVAEConfig
from kion_baselines.models.neural.parts.data import TrainingSplit
from kion_baselines.models.neural.vae import VAE


class CVAE(VAE):
    Config = CVAEConfig
    config: CVAEConfig

    def fit(self, history: History) -> None:
        # This comes before training, where the GPU is the default device and no encoder can load.
        users = history.user_attributes.table
        self.title_rows, titles = distinct_vectors(users, "title", self.config.encoder)
        if not self.title_rows[: history.n_hot].any():  # There is nothing to learn titles from.
            self.title_rows = np.zeros_like(self.title_rows)
        self.titles = centred(titles, self.title_rows[: history.n_hot])
        super().fit(history)

    def build(self, history: History, data: TrainingSplit) -> nn.Module:
        network, width = (
            super().build(history, data),
            self.config.encoder_width + self.config.factors,
        )
        network.title = nn.Linear(self.titles.shape[1], width, bias=False)
        return network

    def condition(self, users: Codes, random: Generator | None = None) -> tuple[Tensor, Mask]:
        rows, emptied = self.title_rows[users], np.zeros(len(users), bool)
        if random is not None:
            draws = random.random(len(users))
            rows = np.where(draws < self.config.untitled, 0, rows)
            emptied = (rows > 0) & (1 - draws < self.config.emptied)
        return self.network.title(torch.as_tensor(self.titles[rows])), emptied
