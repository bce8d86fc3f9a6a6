"""EASE: the embarrassingly shallow autoencoder (Steck, 2019).

Paper: https://arxiv.org/abs/1905.03375

With X the user × item matrix, EASE finds the item × item weights B that minimise
‖X − XB‖² + λ‖B‖² and have a zero diagonal. The solution has a closed form:

    P = (XᵀX + λI)⁻¹,    B[i, j] = −P[i, j] / P[j, j] for i ≠ j.

The scores of user u are X[u] · B. Our defaults deviate in these ways, which `textbook`
switches off:
- Only the items that will get nearly all of the events are modelled, and at least 4,000.
- Inverting costs the cube of the items. So past 4,000, groups of related items are solved one
  at a time, each among its closest other items, much as in https://arxiv.org/abs/1910.09645.
- Each item keeps its largest weights only. X holds the events' weights, and B favours rising items.
- A user is scored by their last events, the latest counting most.
"""

from collections.abc import Iterator

import numpy as np
from pydantic import Field
from scipy import linalg, sparse

from kion_baselines.data.arrays import Codes, Floats, Offsets, scaled
from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.models.neighbours.shared import NeighbourConfig, user_profiles
from kion_baselines.parameters import auto
from kion_baselines.ranking.scores import Scores, SparseScores
from kion_baselines.runtime.workers import in_threads
from kion_kit.errors import KionError

_MOST_EXACT_ITEMS = 30_000
_EXACT_ITEMS = 4000
_MOST_ITEMS = 60_000
_COVERED_SHARE = 0.99
_GROUP_ITEMS, _BLOCK_ITEMS = 700, 2000


class EASE(Model):
    """EASE: predicts each item from a user's other items by ridge regression."""

    class Config(NeighbourConfig):
        as_published = NeighbourConfig.as_published | {
            "neighbours": _MOST_EXACT_ITEMS,
            "items": 10**9,
            "exact": True,
        }

        neighbours: int = Field(default=200, ge=1)
        """The number of largest weights that are kept for each item."""
        regularisation: float = auto(200, [25, 70, 200, 600], gt=0)
        """The L2 penalty λ."""
        items: int | None = Field(default=None, ge=2)
        """The number of leading items to model; by default those with 99% of the forecast."""
        exact: bool = False
        """Invert the whole matrix, even past 4,000 items. Memory grows with their square."""

    config: Config
    score_scale = "share"

    def fit(self, history: History) -> None:
        config = self.config
        covering = np.searchsorted(np.cumsum(np.sort(history.trend)[::-1]), _COVERED_SHARE)
        items = history.leading_items(
            config.items or min(max(int(covering), _EXACT_ITEMS), _MOST_ITEMS)
        )
        if config.exact and len(items) > _MOST_EXACT_ITEMS:
            raise KionError(f"Exact EASE can model {_MOST_EXACT_ITEMS:,} items. Set its `items`.")
        by_item = history.feedback(config.weighted).T.tocsr()[items]
        growth = history.momentum[items] ** config.momentum

        def solve(job: tuple[Offsets, int]) -> tuple[Offsets, Offsets, Floats]:
            """The rows, columns and values of the largest weights of a block's first items."""
            block, count = job
            gram = (by_item[block] @ by_item[block].T).toarray()
            gram[np.diag_indices_from(gram)] += config.regularisation
            inverse = linalg.inv(gram, overwrite_a=True, check_finite=False, assume_a="pos")
            weights = inverse[:count] * (growth[block] / -np.diag(inverse))
            np.fill_diagonal(weights, 0)
            width = min(config.neighbours, len(block))
            largest = np.argpartition(-abs(weights), width - 1, axis=1)[:, :width]
            values = np.take_along_axis(weights, largest, axis=1).ravel()
            return np.repeat(items[block[:count]], width), items[block[largest]].ravel(), values

        if config.exact or len(items) <= _EXACT_ITEMS:
            parts = [solve((np.arange(len(items)), len(items)))]
        else:
            parts = list(in_threads(solve, list(_blocks(by_item))))
        rows, columns, values = (np.concatenate(each) for each in zip(*parts, strict=True))
        self.weights = scaled(sparse.csr_array((values, (rows, columns)), (history.n_items,) * 2))

    def score(self, history: History, users: Codes) -> Scores:
        return SparseScores(user_profiles(history, users, self.config), self.weights)

    def similar_items(self, history: History, items: Codes) -> Scores:
        return SparseScores.rows_of(self.weights, items)


def _blocks(by_item: sparse.csr_array) -> Iterator[tuple[Offsets, int]]:
    """Blocks of related items, each with the size of the group to solve at its start."""
    degrees = np.diff(by_item.indptr)
    by_user = by_item.T.tocsr()
    by_user = scaled(by_user, rows=1 / np.maximum(np.diff(by_user.indptr), 1))

    def walk(start: np.ndarray) -> np.ndarray:
        """Where a random walk from these items is after two steps."""
        return by_user.T @ (by_item.T @ (start / degrees))

    is_left = np.ones(len(degrees), bool)
    while is_left.any():
        seed = np.eye(1, len(degrees), int(np.argmax(degrees * is_left)))[0]
        closeness = np.where(is_left, seed + walk(walk(seed)) / degrees, -1)
        group = np.argsort(-closeness, kind="stable")[: min(_GROUP_ITEMS, is_left.sum())]
        is_left[group] = False
        closeness = walk(np.bincount(group, np.sqrt(degrees[group]), len(degrees)))
        closeness[group] = np.inf
        context = np.argsort(-closeness, kind="stable")[len(group) : _BLOCK_ITEMS]
        yield np.concatenate([group, context]), len(group)
