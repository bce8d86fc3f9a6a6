"""A conditional VAE (Sohn and others, 2015) that also reads the title of a playlist."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.random import Generator
from pydantic import Field

from kion_baselines.data.arrays import Codes
from kion_baselines.data.text import ENCODER, centred, distinct_vectors
from kion_baselines.history import History
from kion_baselines.models.neural.parts.model import Lesson
from kion_baselines.models.neural.vae import VAE

if TYPE_CHECKING:
    from torch import Tensor


class CVAE(VAE):
    """`vae`, with the title's embedding given to encoder and decoder. It can go by either alone."""

    class Config(VAE.Config):
        encoder: str = ENCODER
        """The sentence encoder: a name on the model hub, or a folder."""
        untitled: float = Field(default=0.25, ge=0, le=0.5)
        """The share of titles that is hidden in training."""
        emptied: float = Field(default=0.25, ge=0, le=0.5)
        """The share of users who keep only their title in training."""

    config: Config

    def build(self, history: History, lesson: Lesson) -> Any:
        from torch import nn

        config = self.config
        self.title_rows, titles = distinct_vectors(
            history.user_attributes.table, "title", config.encoder
        )
        if not self.title_rows[: history.n_hot].any():  # There is nothing to learn titles from.
            self.title_rows = np.zeros_like(self.title_rows)
        self.titles = centred(titles, self.title_rows[: history.n_hot])
        network = super().build(history, lesson)
        network["title"] = nn.Linear(titles.shape[1], config.hidden + config.factors, bias=False)
        return network

    def condition(self, users: Codes, random: Generator | None = None) -> tuple[Tensor, np.ndarray]:
        import torch

        rows, emptied = self.title_rows[users], np.zeros(len(users), bool)
        if random is not None:
            draws = random.random(len(users))
            rows = np.where(draws < self.config.untitled, 0, rows)
            emptied = (rows > 0) & (1 - draws < self.config.emptied)
        return self.network.title(torch.as_tensor(self.titles[rows])), emptied
