"""BERT4Rec: sequential recommendation with a bidirectional transformer (Sun and others, 2019).

Paper: https://arxiv.org/abs/1904.06690. RecBole supplies the layers.

Training replaces some of a user's items with a mask token, and the output h at each mask predicts
the item that was there. To recommend, a mask is appended, and the score of item i is h · e(i).

Unlike the paper, the softmax is sampled and has no item bias, the blocks use ReLU, and attention
starts as a mean of the items. docs/reference/neural-models.md lists what
`textbook` changes.
"""

import numpy as np
import torch
from torch import Tensor, nn

from kion_baselines.data.arrays import Codes, Offsets
from kion_baselines.history import History
from kion_baselines.models.neural.base import NeuralModel
from kion_baselines.models.neural.configs import BERT4RecConfig
from kion_baselines.models.neural.parts.data import PADDING, Interactions, TrainingSplit
from kion_baselines.models.neural.parts.losses import select_rows, sequence_loss
from kion_baselines.models.neural.parts.recbole import transformer
from kion_baselines.models.neural.parts.sequences import encode_last_items, training_sequences
from kion_baselines.models.neural.parts.training import Losses


class BERT4Rec(NeuralModel):
    Config = BERT4RecConfig
    config: BERT4RecConfig

    def build(self, history: History, data: TrainingSplit) -> nn.Module:
        self.mask_token = history.n_items + 1
        network = transformer("BERT4Rec", history, self.config, mask_ratio=self.config.masked)
        nn.init.eye_(network.output_ffn.weight)
        return network

    def losses(self, data: TrainingSplit) -> Losses:
        for sequences in training_sequences(data, self.config):
            real, rows = sequences != PADDING, np.arange(len(sequences))
            draws = np.where(real, data.random.random(sequences.shape), np.nan)
            # Most sequences are short, so each gets at least one masked and one visible item.
            masked = draws < self.config.masked
            masked[rows, np.nanargmin(draws, axis=1)] = True
            masked[rows, np.nanargmax(draws, axis=1)] = False
            tokens = np.where(masked, self.mask_token, data.events.tokens(sequences))
            states = self.network(torch.as_tensor(tokens)).flatten(0, 1)
            vectors, targets = select_rows(states, np.flatnonzero(masked)), sequences[masked]
            yield sequence_loss(vectors, self.item_vectors, data, targets, self.config.negatives)

    def user_vectors(self, events: Interactions, users: Codes) -> Tensor:
        return encode_last_items(self.encode, events, users, self.config)

    def item_vectors(self, items: Offsets) -> Tensor:
        return self.network.item_embedding(torch.as_tensor(items + 1))

    def encode(self, tokens: Offsets, lengths: Offsets) -> Tensor:
        """The output at a mask after each sequence. RecBole drops the oldest item to make room."""
        tokens, rows = np.pad(tokens, ((0, 0), (0, 1))), np.arange(len(tokens))
        tokens[rows, lengths] = self.mask_token
        return self.network(torch.as_tensor(tokens))[rows, lengths]
