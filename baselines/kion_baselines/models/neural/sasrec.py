"""SASRec: self-attentive sequential recommendation (Kang and McAuley, 2018), by RecBole."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from kion_baselines.data.arrays import Offsets
from kion_baselines.history import History
from kion_baselines.models.neural.parts.events import PADDING
from kion_baselines.models.neural.parts.model import Lesson
from kion_baselines.models.neural.parts.sequences import TransformerModel

if TYPE_CHECKING:
    from torch import Tensor

    from kion_baselines.models.neural.parts.training import Losses


class SASRec(TransformerModel):
    """A transformer that foretells each of a user's items from the ones before it."""

    def build(self, history: History, lesson: Lesson) -> Any:
        return self.transformer("SASRec", history)

    def losses(self, lesson: Lesson) -> Losses:
        from kion_baselines.models.neural.parts.losses import pick

        for runs in self.runs(lesson):
            states = self._states(lesson.events.tokens(runs[:, :-1]))
            following = runs[:, 1:].ravel()
            real = np.flatnonzero(following != PADDING)
            yield self.loss(lesson, pick(states.flatten(0, 1), real), following[real])

    def read(self, tokens: Offsets, lengths: Offsets) -> Tensor:
        return self._states(tokens)[np.arange(len(tokens)), lengths - 1]

    def _states(self, tokens: Offsets) -> Tensor:
        """RecBole's own `forward` returns the last position alone. We learn from them all."""
        import torch

        network, items = self.network, torch.as_tensor(tokens)
        inputs = network.item_embedding(items) + network.position_embedding.weight[: items.shape[1]]
        inputs = network.dropout(network.LayerNorm(inputs))
        return network.trm_encoder(inputs, network.get_attention_mask(items))[-1]
