"""BERT4Rec: a bidirectional transformer that fills in gaps (Sun and others, 2019), by RecBole."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from kion_baselines.data.arrays import Offsets
from kion_baselines.history import History
from kion_baselines.models.neural.parts.events import PADDING
from kion_baselines.models.neural.parts.model import Lesson
from kion_baselines.models.neural.parts.sequences import TransformerModel

if TYPE_CHECKING:
    from torch import Tensor

    from kion_baselines.models.neural.parts.training import Losses


class BERT4Rec(TransformerModel):
    """Learns to name masked items, and recommends what fits a mask after the user's last one."""

    class Config(TransformerModel.Config):
        masked: float = Field(default=0.4, gt=0, lt=1)
        """The share of items that are masked in training."""
        targets: int = Field(default=1_500_000, ge=1)
        """Training stops after predicting so many events, over all passes."""

    config: Config

    def build(self, history: History, lesson: Lesson) -> Any:
        from torch import nn

        self.mask = history.n_items + 1
        network = self.transformer("BERT4Rec", history, mask_ratio=self.config.masked)
        nn.init.eye_(network.output_ffn.weight)
        return network

    def losses(self, lesson: Lesson) -> Losses:
        import torch

        from kion_baselines.models.neural.parts.losses import pick

        for runs in self.runs(lesson):
            real, rows = runs != PADDING, np.arange(len(runs))
            draws = np.where(real, lesson.random.random(runs.shape), np.nan)
            # Short runs are most runs, so each has at least one item to name and one to go by.
            masked = draws < self.config.masked
            masked[rows, np.nanargmin(draws, axis=1)] = True
            masked[rows, np.nanargmax(draws, axis=1)] = False
            tokens = np.where(masked, self.mask, lesson.events.tokens(runs))
            states = self.network(torch.as_tensor(tokens)).flatten(0, 1)
            yield self.loss(lesson, pick(states, np.flatnonzero(masked)), runs[masked])

    def read(self, tokens: Offsets, lengths: Offsets) -> Tensor:
        import torch

        # RecBole's own prediction drops the oldest item to make room, even if it is the only one.
        tokens, rows = np.pad(tokens, ((0, 0), (0, 1))), np.arange(len(tokens))
        tokens[rows, lengths] = self.mask
        return self.network(torch.as_tensor(tokens))[rows, lengths]
