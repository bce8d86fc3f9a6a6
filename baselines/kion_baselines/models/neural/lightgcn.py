"""LightGCN: graph convolution with no weights or activations (He and others, 2020).

Paper: https://arxiv.org/abs/2002.02126

E holds an embedding for each user and item, and A is the adjacency matrix of their graph, with each
edge divided by the square roots of its two ends' degrees. With K layers, the final vectors are

    (E + AE + A²E + ... + AᴷE) / (K + 1).

The score is the dot product of a user's and an item's vector, trained with the BPR loss and an L2
penalty on E. By default the graph has only the newest events, and its edges have their weights.

With `loss=softmax` and a `temperature`, it is trained as Wu and others (2022) propose:
https://arxiv.org/abs/2201.02327
"""

from functools import partial

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from kion_baselines.data.arrays import Codes, Floats, Offsets, scaled
from kion_baselines.history import History
from kion_baselines.models.neural.base import NeuralModel
from kion_baselines.models.neural.configs import LightGCNConfig, MFConfig
from kion_baselines.models.neural.mf import MF
from kion_baselines.models.neural.parts.data import Interactions, TrainingSplit, in_batches
from kion_baselines.models.neural.parts.embeddings import (
    at_temperature,
    sparse_product,
    sparse_rows,
)
from kion_baselines.models.neural.parts.graph import Graph
from kion_baselines.models.neural.parts.losses import (
    bpr_loss,
    sampled_softmax_loss,
    select_rows,
    weighted_mean,
)
from kion_baselines.models.neural.parts.pairs import EmbeddingTables
from kion_baselines.models.neural.parts.spectral import svd_embeddings
from kion_baselines.models.neural.parts.training import Losses

_NEGATIVES = 512


class LightGCN(NeuralModel):
    Config = LightGCNConfig
    config: LightGCNConfig
    propagated: Tensor
    messages: Tensor
    min_batches = 4

    def fit(self, history: History) -> None:
        self.initial_weights = None
        if self.config.start == "mf":
            # Both tables must be for the same users, so both models train on the same events.
            shared = (self.config.model_fields_set | {"events"}) & set(MFConfig.model_fields)
            mf = MF(**self.config.model_dump(include=shared))
            mf.fit(history)
            self.initial_weights = mf.network.state_dict()
        super().fit(history)

    def split(self, history: History, validation: float) -> TrainingSplit:
        return super().split(history, validation).only_newest(self.config.events)

    def build(self, history: History, data: TrainingSplit) -> nn.Module:
        tables = EmbeddingTables(data.events, history.n_items, self.config.factors)
        if self.initial_weights is not None:
            tables.load_state_dict(self.initial_weights)
        elif self.config.start == "svd":
            size, seed = self.config.factors, self.config.seed
            users, items = svd_embeddings(data.events, history.n_items, size, seed)
            tables.users.data[1:] = torch.as_tensor(users[tables.rows > 0])
            tables.items.data[:] = torch.as_tensor(items)
        self.degrees = np.bincount(data.events.items, data.events.weights, history.n_items)
        edges = self._edges(data.events, np.flatnonzero(tables.rows).astype(np.int32))
        row_zero = sparse.csr_array((1, history.n_items))
        self.graph = Graph(sparse.vstack([row_zero, edges], format="csr"), self.config.layers)
        return tables

    def losses(self, data: TrainingSplit) -> Losses:
        return self._bpr_losses(data) if self.config.loss == "bpr" else self._softmax_losses(data)

    def _vectors(self) -> list[Tensor]:
        """The final vectors of the users in the graph, and of all items."""
        means = self.graph(self.network.users, self.network.items)
        return [at_temperature(each, self.config.temperature) for each in means]

    def _softmax_losses(self, data: TrainingSplit) -> Losses:
        """A batch holds all the events of some users. Only weight decay regularises this loss."""
        events, rows = data.events, self.network.rows
        known = data.random.permutation(np.flatnonzero(rows))
        size = min(data.batch_size, len(events) // NeuralModel.min_batches + 1)
        for batch in in_batches(known, np.diff(events.starts), size):
            seen, targets = events.last(batch.astype(np.int32), len(events))
            users, items = self._vectors()
            vectors, item_vectors = select_rows(users, rows[batch]), partial(select_rows, items)
            losses = sampled_softmax_loss(
                vectors, item_vectors, data, targets, seen.rows, seen, _NEGATIVES
            )
            yield weighted_mean(losses, events, targets), len(targets)

    def _bpr_losses(self, data: TrainingSplit) -> Losses:
        tables = self.network
        for batch in data.shuffled(np.arange(len(data.events))):
            users, items = self._vectors()
            positive, negative, norms = tables.score_pairs(data, batch, users, items)
            losses = bpr_loss(positive, negative) + self.config.regularisation * norms
            yield weighted_mean(losses, data.events, batch), len(batch)

    def user_vectors(self, events: Interactions, users: Codes) -> Tensor:
        """The last layer runs on all of a user's events, also those that training left out."""
        own = self.network.users[self.network.rows[users]]
        received = sparse_product(sparse_rows(self._edges(events, users)), self.messages)
        return at_temperature((own + received) / (self.config.layers + 1), self.config.temperature)

    def item_vectors(self, items: Offsets) -> Tensor:
        return self.propagated[items]

    def validation_losses(self, data: TrainingSplit) -> list[float]:
        self._propagate()
        return super().validation_losses(data)

    def finish(self, history: History) -> None:
        self._propagate()
        super().finish(history)
        self.propagated, self.messages = self.propagated.cpu(), self.messages.cpu()
        del self.graph, self.initial_weights

    def _propagate(self) -> None:
        """Compute the items' final vectors, and the message that each item sends to its users."""
        tables = self.network.users, self.network.items
        self.propagated = self._vectors()[1]
        self.messages = self.graph.sums(*tables, self.config.layers - 1)[1]

    def _edges(self, events: Interactions, users: Codes) -> sparse.csr_array:
        """These users' rows of A, as users × items."""
        seen, indices = events.last(users, len(events))
        weights = events.weights[indices] * (self.degrees[seen.items] > 0)
        edges = sparse.csr_array(
            (weights, seen.items, seen.starts), (len(users), len(self.degrees))
        )
        return scaled(edges, _inverse_root(edges.sum(axis=1)), _inverse_root(self.degrees))


def _inverse_root(degrees: np.ndarray) -> Floats:
    return (np.maximum(degrees, 1e-9) ** -0.5).astype(np.float32)
