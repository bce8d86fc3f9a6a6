"""A block of users' scores for every item, held in the form that is cheapest to rank."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from kion_baselines.data.arrays import Codes, Floats, Offsets, Pairs, offsets
from kion_baselines.ranking import topk
from kion_kit.errors import KionError

_DENSE_CELLS = 1 << 22


class Scores(ABC):
    @abstractmethod
    def top(self, k: int, seen: Pairs) -> tuple[Codes, Floats]:
        """Each user's exact k best items outside `seen`, padded with NO_ITEM, and their scores."""

    @abstractmethod
    def at(self, pairs: Pairs) -> Floats:
        """The score of each pair."""

    def strongest(self, k: int, seen: Pairs, n_items: int) -> sparse.csr_array:
        """Users × items, with those of each user's k best scores that are positive."""
        items, values = self.top(min(k, n_items), seen)
        kept = values > 0
        parts = (values[kept], items[kept], offsets(kept.sum(axis=1)))
        return sparse.csr_array(parts, shape=(len(items), n_items))


@dataclass(frozen=True)
class SparseScores(Scores):
    """`profile @ table + prior`: users × anything, anything × items, and one number per item."""

    profile: sparse.csr_array
    table: sparse.csr_array
    prior: Floats | None = None

    @classmethod
    def shared(cls, prior: Floats, users: int) -> "SparseScores":
        """The same scores for every user."""
        return cls(sparse.csr_array((users, 1)), sparse.csr_array((1, len(prior))), prior)

    @classmethod
    def rows_of(cls, table: sparse.csr_array, rows: Codes) -> "SparseScores":
        """These rows of a table, as they are."""
        return cls(sparse.eye_array(len(rows), format="csr"), table[rows])

    @classmethod
    def listed(cls, pairs: Pairs, values: Floats, prior: Floats) -> "SparseScores":
        """`prior`, with `values` added at `pairs`."""
        users = len(pairs.lengths)
        table = sparse.csr_array((values, pairs.items, pairs.starts), shape=(users, len(prior)))
        return cls(sparse.eye_array(users, format="csr"), table, prior)

    def top(self, k: int, seen: Pairs) -> tuple[Codes, Floats]:
        prior = np.zeros(self.table.shape[1]) if self.prior is None else self.prior
        prior = prior.astype(np.float32)
        lists = topk.empty_lists(self.profile.shape[0], k)
        factors = _parts(self.profile), _parts(self.table)
        by_prior = np.argsort(-prior, kind="stable")
        topk.top_of_product(*factors, prior, by_prior, seen.starts, seen.items, *lists)
        return lists

    def strongest(self, k: int, seen: Pairs, n_items: int) -> sparse.csr_array:
        if self.prior is not None:
            return super().strongest(k, seen, n_items)
        factors = _parts(self.profile), _parts(self.table)
        parts = topk.largest_of_product(*factors, n_items, k, seen.starts, seen.items)
        return sparse.csr_array(parts, shape=(self.profile.shape[0], n_items))

    def at(self, pairs: Pairs) -> Floats:
        factors = _parts(self.profile), _parts(self.table)
        found = topk.product_at(*factors, self.table.shape[1], pairs.starts, pairs.items)
        return found if self.prior is None else found + self.prior[pairs.items].astype(np.float32)


@dataclass(frozen=True)
class FactorScores(Scores):
    """`users @ items.T + prior`: a vector per user of the block, and one per item."""

    users: Floats
    items: Floats
    prior: Floats | None = None

    @classmethod
    def cosines(cls, vectors: Floats, rows: Codes) -> "FactorScores":
        """The cosine similarity of some of the vectors to all of them."""
        unit = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
        return cls(unit[rows], unit)

    def top(self, k: int, seen: Pairs) -> tuple[Codes, Floats]:
        users, items = _plain(self.users), _plain(self.items)
        prior = np.zeros(len(items), np.float32) if self.prior is None else _plain(self.prior)
        lists = topk.empty_lists(len(users), k)
        # The margin covers float32 rounding, so that the bound below never drops a winner.
        user_norms = np.linalg.norm(users, axis=1) * 1.0001
        with_ones = np.column_stack([users, np.ones(len(users), np.float32)])
        for first in range(0, len(items), 512):
            vectors, biases = items[first : first + 512], prior[first : first + 512]
            # The Cauchy-Schwarz inequality bounds a tile's scores. Popular items come first, so
            # for most users the bound soon falls below their k-th best score.
            reach = user_norms * np.linalg.norm(vectors, axis=1).max() + biases.max()
            within_reach = np.flatnonzero(reach >= lists[1][:, -1])
            with_biases = np.column_stack([vectors, biases]).T
            for start in range(0, len(within_reach), 256):
                rows = within_reach[start : start + 256]
                tile = with_ones[rows] @ with_biases
                topk.offer_tile(tile, rows, first, seen.starts, seen.items, *lists)
        return lists

    def at(self, pairs: Pairs) -> Floats:
        found = topk.dots_at(_plain(self.users), _plain(self.items), pairs.starts, pairs.items)
        return found if self.prior is None else found + _plain(self.prior)[pairs.items]


@dataclass(frozen=True)
class DenseScores(Scores):
    """A function from users to their users × items matrix, called on a few users at a time."""

    score_items: Callable[[Codes], np.ndarray]
    users: Codes
    n_items: int

    def top(self, k: int, seen: Pairs) -> tuple[Codes, Floats]:
        lists = topk.empty_lists(len(self.users), k)
        for rows, tile in self._tiles():
            topk.offer_tile(tile, rows, 0, seen.starts, seen.items, *lists)
        return lists

    def at(self, pairs: Pairs) -> Floats:
        found = np.empty(len(pairs.items), np.float32)
        for rows, tile in self._tiles():
            part = slice(pairs.starts[rows[0]], pairs.starts[rows[-1] + 1])
            found[part] = tile[pairs.rows[part] - rows[0], pairs.items[part]]
        return found

    def _tiles(self) -> Iterator[tuple[Offsets, Floats]]:
        step = max(1, _DENSE_CELLS // self.n_items)
        for start in range(0, len(self.users), step):
            users = self.users[start : start + step]
            tile = np.array(self.score_items(users), np.float32, order="C")
            if tile.shape != (len(users), self.n_items) or np.isnan(tile).any():
                raise KionError(
                    f"A model must give {len(users)} × {self.n_items} scores (users × items) "
                    f"with no NaN. It gave shape {tile.shape} with {np.isnan(tile).sum()} NaN."
                )
            yield np.arange(start, start + len(users)), tile


@dataclass(frozen=True)
class SparsePlusFactorScores(Scores):
    """The sum of two parts that have no prior. Only the top k needs the whole matrix."""

    sparse_part: SparseScores
    factor_part: FactorScores

    def top(self, k: int, seen: Pairs) -> tuple[Codes, Floats]:
        rows = np.arange(len(self.factor_part.users), dtype=np.int32)
        return DenseScores(self.matrix, rows, len(self.factor_part.items)).top(k, seen)

    def at(self, pairs: Pairs) -> Floats:
        return self.sparse_part.at(pairs) + self.factor_part.at(pairs)

    def matrix(self, rows: Codes | slice = slice(None)) -> Floats:
        products = self.factor_part.users[rows] @ self.factor_part.items.T
        return products + (self.sparse_part.profile[rows] @ self.sparse_part.table).toarray()


@dataclass(frozen=True)
class MeanScores(Scores):
    """The mean of several models' scores, ranked among some candidates that exclude `seen`."""

    members: Sequence[Scores]
    candidates: Pairs
    n_items: int

    def top(self, k: int, seen: Pairs) -> tuple[Codes, Floats]:
        means = self.at(self.candidates)
        below = np.full(self.n_items, means.min(initial=0) - 1, np.float32)
        return SparseScores.listed(self.candidates, means - below[0], below).top(k, seen)

    def at(self, pairs: Pairs) -> Floats:
        return np.mean([member.at(pairs) for member in self.members], axis=0)


def _plain(array: np.ndarray) -> Floats:
    return np.ascontiguousarray(array, np.float32)


def _parts(matrix: sparse.csr_array) -> tuple[Offsets, Codes, Floats]:
    # One set of types means one compilation.
    return (
        matrix.indptr.astype(np.int64, copy=False),
        matrix.indices.astype(np.int32, copy=False),
        matrix.data.astype(np.float32, copy=False),
    )
