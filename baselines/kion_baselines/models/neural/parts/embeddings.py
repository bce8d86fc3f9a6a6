"""Embedding layers. An item's embedding can include its tags, which helps rare items."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from kion_baselines.data.arrays import Codes, Floats, scaled
from kion_baselines.history import History
from kion_baselines.models.neural.configs import SoftmaxConfig

SparseRows = tuple[Tensor, Tensor, Tensor]


class FeatureEmbedding(nn.Module):
    """A replacement for `nn.Embedding` in which row r is `features[r] @ weight`."""

    def __init__(self, features: sparse.csr_array, size: int) -> None:
        super().__init__()
        self.features = features.astype(np.float32)
        self.weight = nn.Parameter(torch.randn(max(features.shape[1], 1), size) * 0.02)

    def forward(self, rows: Tensor) -> Tensor:
        distinct, places = rows.unique(return_inverse=True)
        return functional.embedding(places, self.sums(self.features[distinct.cpu().numpy()]))

    def sums(self, features: sparse.csr_array) -> Tensor:
        return sparse_product(sparse_rows(features), self.weight)


def sparse_rows(matrix: sparse.csr_array) -> SparseRows:
    columns, starts = (
        torch.as_tensor(a, dtype=torch.int64) for a in (matrix.indices, matrix.indptr)
    )
    return columns, starts, torch.as_tensor(matrix.data, dtype=torch.float32)


def sparse_product(rows: SparseRows, table: Tensor) -> Tensor:
    """A sparse matrix times a dense one."""
    columns, starts, values = rows
    return functional.embedding_bag(
        columns, table, starts, mode="sum", per_sample_weights=values, include_last_offset=True
    )


def random_table(used: Codes, rows: int, columns: int) -> nn.Parameter:
    """Small random embeddings for the rows in `used`. The others get no gradient and stay zero."""
    table = torch.randn(rows, columns) * 0.03
    table[np.bincount(used, minlength=rows) == 0] = 0
    return nn.Parameter(table)


def at_temperature(vectors: Tensor, temperature: float | None) -> Tensor:
    """Scale vectors so that the product of two is their cosine over the temperature, if any."""
    return vectors if temperature is None else functional.normalize(vectors) / temperature**0.5


def item_embedding(
    history: History, size: int, config: SoftmaxConfig, start: Floats | None = None
) -> FeatureEmbedding:
    """Token 0 is the padding, item i is token i + 1, and the last token is BERT4Rec's mask.

    `start` has each item's initial embedding for its id.
    """
    with_ids = history.leading_items(config.items or history.n_items)
    tokens = np.append(with_ids + 1, history.n_items + 1)
    shape = (history.n_items + 2, len(tokens))
    parts = [sparse.csr_array((np.ones(len(tokens)), (tokens, np.arange(len(tokens)))), shape)]
    if config.features:
        tags = _normalised(history.item_attributes.all_tags())
        nothing = sparse.csr_array((1, tags.shape[1]))
        parts.append(sparse.vstack([nothing, tags, nothing]))
    embedding = FeatureEmbedding(sparse.hstack(parts, format="csr"), size)
    if start is not None:
        embedding.weight.data[: len(with_ids)] = torch.as_tensor(start[with_ids])
    return embedding


def user_embedding(history: History, size: int, demographics: bool) -> FeatureEmbedding:
    """One for each hot user or, with `demographics`, one that users with equal profiles share."""
    if not demographics:
        return FeatureEmbedding(
            sparse.eye_array(history.n_users, history.n_hot, format="csr"), size
        )
    return FeatureEmbedding(_normalised(history.user_attributes.all_tags(most=300)), size)


def _normalised(tags: sparse.csr_array) -> sparse.csr_array:
    return scaled(tags, rows=np.maximum(tags.sum(axis=1), 1) ** -0.5)
