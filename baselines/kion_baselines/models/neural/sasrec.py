"""SASRec: self-attentive sequential recommendation (Kang and McAuley, 2018).

Paper: https://arxiv.org/abs/1808.09781. RecBole supplies the layers.

A transformer with a causal mask reads a user's items s(1), ..., s(t). Its output h(t) at each
position predicts the next item, and the score of item i is h(t) · e(i), with e the item embedding.

Unlike the paper, we train with a sampled softmax in place of binary cross-entropy on one negative,
and attention starts as a mean of the items. docs/reference/neural-models.md lists what
`textbook` changes.
"""

import numpy as np
import torch
from torch import Tensor, nn

from kion_baselines.data.arrays import Codes, Offsets
from kion_baselines.history import History
from kion_baselines.models.neural.base import NeuralModel
from kion_baselines.models.neural.configs import SASRecConfig
from kion_baselines.models.neural.parts.data import PADDING, Interactions, TrainingSplit
from kion_baselines.models.neural.parts.losses import select_rows, sequence_loss
from kion_baselines.models.neural.parts.recbole import transformer
from kion_baselines.models.neural.parts.sequences import encode_last_items, training_sequences
from kion_baselines.models.neural.parts.training import Losses


class SASRec(NeuralModel):
    Config = SASRecConfig
    config: SASRecConfig

    def build(self, history: History, data: TrainingSplit) -> nn.Module:
        return transformer("SASRec", history, self.config)

    def losses(self, data: TrainingSplit) -> Losses:
        for sequences in training_sequences(data, self.config):
            states = self.hidden_states(data.events.tokens(sequences[:, :-1]))
            following = sequences[:, 1:].ravel()
            real = np.flatnonzero(following != PADDING)
            vectors, targets = select_rows(states.flatten(0, 1), real), following[real]
            yield sequence_loss(vectors, self.item_vectors, data, targets, self.config.negatives)

    def user_vectors(self, events: Interactions, users: Codes) -> Tensor:
        return encode_last_items(self.encode, events, users, self.config)

    def item_vectors(self, items: Offsets) -> Tensor:
        return self.network.item_embedding(torch.as_tensor(items + 1))

    def encode(self, tokens: Offsets, lengths: Offsets) -> Tensor:
        """The output at the last item of each sequence."""
        return self.hidden_states(tokens)[np.arange(len(tokens)), lengths - 1]

    def hidden_states(self, tokens: Offsets) -> Tensor:
        """The output at every position. RecBole's own `forward` returns only the last."""
        network, items = self.network, torch.as_tensor(tokens)
        inputs = network.item_embedding(items) + network.position_embedding.weight[: items.shape[1]]
        inputs = network.dropout(network.LayerNorm(inputs))
        return network.trm_encoder(inputs, network.get_attention_mask(items))[-1]
