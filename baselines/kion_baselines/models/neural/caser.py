"""Caser: convolutional sequence embedding (Tang and Wang, 2018).

Paper: https://arxiv.org/abs/1809.07426. RecBole supplies the layers.

The embeddings of a user's last items form a matrix. Horizontal and vertical filters and a dense
layer turn it into a vector z. With p the user's embedding, item i scores ReLU(W [z, p] + b) · e(i).

The paper has separate output embeddings, and binary cross-entropy on several next items. We share
e with the input, as RecBole does, and use a sampled softmax on one next item. By default p comes
from the user's demographics, as in Kion's second place, so a cold user gets a personal list.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from kion_baselines.data.arrays import Codes, Offsets
from kion_baselines.history import History
from kion_baselines.models.neural.base import NeuralModel
from kion_baselines.models.neural.configs import CaserConfig
from kion_baselines.models.neural.parts.data import PADDING, Interactions, TrainingSplit
from kion_baselines.models.neural.parts.embeddings import item_embedding, user_embedding
from kion_baselines.models.neural.parts.losses import sequence_loss
from kion_baselines.models.neural.parts.recbole import sequential_network
from kion_baselines.models.neural.parts.training import Losses


class Caser(NeuralModel):
    Config = CaserConfig
    config: CaserConfig

    def build(self, history: History, data: TrainingSplit) -> nn.Module:
        config = self.config
        network = sequential_network(
            "Caser",
            config.length,
            embedding_size=config.factors,
            nh=config.horizontal,
            nv=config.vertical,
            dropout_prob=config.dropout,
            reg_weight=0,
        )
        network.item_embedding = item_embedding(history, config.factors, config)
        network.user_embedding = user_embedding(history, config.factors, config.demographics)
        network.conv_h = nn.ModuleList(map(HorizontalFilters, network.conv_h))
        network.conv_v = VerticalFilters(network.conv_v)
        # Like the transformers, it starts as a mean of the user's items, here scaled to about 1.
        network.conv_v.weight.data[0], network.conv_v.bias.data[0] = 30 / config.length, 0.3
        for layer in (network.fc1, network.fc2):
            layer.weight.data = 0.1 * layer.weight.data + torch.eye(*layer.weight.shape)
        return network

    def losses(self, data: TrainingSplit) -> Losses:
        for batch in data.shuffled(data.events.newest_events(self.config.events)):
            vectors = self.encode(data.events, data.events.users[batch], batch)
            yield sequence_loss(vectors, self.item_vectors, data, batch, self.config.negatives)

    def user_vectors(self, events: Interactions, users: Codes) -> Tensor:
        starts = self.network.user_embedding.features.indptr
        known = np.flatnonzero((events.lengths(users) > 0) | (starts[users + 1] > starts[users]))
        vectors = torch.zeros(len(users), self.config.factors)
        for first in range(0, len(known), 4096):
            rows = known[first : first + 4096]
            vectors[rows] = self.encode(events, users[rows], events.starts[users[rows] + 1])
        return vectors

    def item_vectors(self, items: Offsets) -> Tensor:
        return self.network.item_embedding(torch.as_tensor(items + 1))

    def encode(self, events: Interactions, users: Codes, stops: Offsets) -> Tensor:
        """Each user's vector just before the event at `stops`. Padding goes on the left."""
        window = stops[:, None] + np.arange(-self.config.length, 0)
        tokens = events.tokens(np.where(window < events.starts[users, None], PADDING, window))
        return self.network(torch.as_tensor(users), torch.as_tensor(tokens))


class HorizontalFilters(nn.Module):
    """Filters that slide along the items, as a matrix product: `nn.Conv2d` is slow on a CPU."""

    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__()
        self.weight, self.bias = convolution.weight, convolution.bias

    def forward(self, items: Tensor) -> Tensor:
        assert self.bias is not None
        spare = items.shape[2] - self.weight.shape[2]
        shifted = [functional.pad(self.weight, (0, 0, at, spare - at)) for at in range(spare + 1)]
        bands = torch.cat(shifted, dim=1).flatten(0, 1).flatten(1)
        found = functional.linear(items.flatten(1), bands, self.bias.repeat_interleave(spare + 1))
        return found.view(len(items), -1, spare + 1, 1)


class VerticalFilters(HorizontalFilters):
    """Filters as tall as the sequence: each is a weighted sum of its items."""

    def forward(self, items: Tensor) -> Tensor:
        assert self.bias is not None
        sums = torch.bmm(self.weight[None, :, 0, :, 0].expand(len(items), -1, -1), items.squeeze(1))
        return (sums + self.bias[:, None]).unsqueeze(2)
