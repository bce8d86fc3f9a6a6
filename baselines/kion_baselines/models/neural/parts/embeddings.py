"""Vectors that are sums over an id and features, so that rare items borrow from their kind."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from kion_baselines.data.arrays import scaled
from kion_baselines.history import History

SparseRows = tuple[Tensor, Tensor, Tensor]

_MOST_IDS = 50_000


class FeatureEmbedding(nn.Module):
    """Stands in for `nn.Embedding`: row r is `features[r] @ weight`."""

    def __init__(self, features: sparse.csr_array, size: int) -> None:
        super().__init__()
        self.features = features.astype(np.float32)
        self.weight = nn.Parameter(torch.randn(max(features.shape[1], 1), size) * 0.02)

    def forward(self, rows: Tensor) -> Tensor:
        distinct, places = rows.unique(return_inverse=True)
        return functional.embedding(places, self.sums(self.features[distinct.cpu().numpy()]))

    def sums(self, features: sparse.csr_array) -> Tensor:
        return product(rows_of(features), self.weight)


def rows_of(matrix: sparse.csr_array) -> SparseRows:
    columns, starts = (
        torch.as_tensor(a, dtype=torch.int64) for a in (matrix.indices, matrix.indptr)
    )
    return columns, starts, torch.as_tensor(matrix.data, dtype=torch.float32)


def product(rows: SparseRows, table: Tensor) -> Tensor:
    """A sparse matrix times a dense one."""
    columns, starts, values = rows
    return functional.embedding_bag(
        columns, table, starts, mode="sum", per_sample_weights=values, include_last_offset=True
    )


def item_embedding(history: History, size: int, features: bool) -> FeatureEmbedding:
    """By token: nothing for the padding, then the items, then BERT4Rec's mask."""
    tokens = np.append(history.leading_items(_MOST_IDS) + 1, history.n_items + 1)
    shape = (history.n_items + 2, len(tokens))
    parts = [sparse.csr_array((np.ones(len(tokens)), (tokens, np.arange(len(tokens)))), shape)]
    if features:
        tags = _evened(history.item_attributes.all_tags())
        nothing = sparse.csr_array((1, tags.shape[1]))
        parts.append(sparse.vstack([nothing, tags, nothing]))
    return FeatureEmbedding(sparse.hstack(parts, format="csr"), size)


def profile_embedding(history: History, size: int) -> FeatureEmbedding:
    """By user code, from the user table alone: users of the same age, sex and so on share it."""
    return FeatureEmbedding(_evened(history.user_attributes.all_tags(most=300)), size)


def _evened(tags: sparse.csr_array) -> sparse.csr_array:
    return scaled(tags, rows=np.maximum(tags.sum(axis=1), 1) ** -0.5)
