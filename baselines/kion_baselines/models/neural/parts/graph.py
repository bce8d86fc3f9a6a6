"""LightGCN's propagation over the graph of users and items."""

from typing import Any

import torch
from scipy import sparse
from torch import Tensor

from kion_baselines.models.neural.parts.embeddings import sparse_product, sparse_rows


class Graph:
    """Takes the normalised users × items edges. A call returns the mean of all layers."""

    def __init__(self, edges: sparse.csr_array, layers: int) -> None:
        self.to_users, self.to_items = sparse_rows(edges), sparse_rows(edges.T.tocsr())
        self.layers = layers

    def __call__(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        return _Propagation.apply(self, users, items)

    def sums(self, users: Tensor, items: Tensor, layers: int) -> tuple[Tensor, Tensor]:
        """The sums of layers 0 to `layers`."""
        user_sums, item_sums = users.clone(), items.clone()
        for _ in range(layers):
            users, items = (
                sparse_product(self.to_users, items),
                sparse_product(self.to_items, users),
            )
            user_sums += users
            item_sums += items
        return user_sums, item_sums

    def means(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        users, items = self.sums(users.detach(), items.detach(), self.layers)
        return users.div_(self.layers + 1), items.div_(self.layers + 1)


class _Propagation(torch.autograd.Function):
    """The map is linear and symmetric, so it is its own gradient and no layer need be kept."""

    @staticmethod
    def forward(context: Any, graph: Graph, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        context.graph = graph
        return graph.means(users, items)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return None, *context.graph.means(*gradients)
