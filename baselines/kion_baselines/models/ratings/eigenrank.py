"""EigenRank with greedy ordering.

Paper: Liu and Yang, "EigenRank: a ranking-oriented approach to collaborative filtering", 2008.

The similarity s(u, v) of two users is Kendall's tau on the items that both rated. Over u's nearest
neighbours v who rated both i and j, the preference for i over j is

    Ψ(i, j) = Σ s(u, v) (r(v, i) − r(v, j)) / Σ s(u, v).

The list repeatedly takes the item with the highest total preference over those that are left.
Unlike the paper, tau is shrunk when few items are shared, neighbours come from a `pool` of users,
only `candidates` items are ordered, and ratings are grouped into at most 16 levels for tau.
"""

import numpy as np
from pydantic import Field
from scipy import sparse

from kion_baselines.data.arrays import NO_ITEM, Codes, Floats, Offsets, Pairs
from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.models.ratings.biased_factors import rating_matrix
from kion_baselines.parameters import ModelConfig
from kion_baselines.ranking.scores import Scores, SparseScores
from kion_baselines.runtime.jit import njit

Rows = tuple[Offsets, Codes, np.ndarray]
"""A sparse matrix: where each row starts, its columns and its values."""

_LEVELS = 16
# Row b marks the levels under b.
_UNDER = np.tri(_LEVELS, k=-1, dtype=np.int32)


class EigenRank(Model):
    """EigenRank: orders items by the pairwise preferences of the users who rank most alike."""

    class Config(ModelConfig):
        as_published = {"shrinkage": 0, "pool": 10**9}

        neighbours: int = Field(default=100, ge=1)
        """The number of nearest neighbours."""
        candidates: int = Field(default=20, ge=1, le=5000)
        """The number of items to order, from those that the neighbours rated most; at least k."""
        shrinkage: float = Field(default=50, ge=0)
        """The number of shared items at which two users' Kendall's tau is halved."""
        pool: int = Field(default=10_000, ge=1)
        """Neighbours are chosen among this many users, those with the most ratings."""

    config: Config

    def fit(self, history: History) -> None:
        self.ratings = rating_matrix(history)
        self.levels = self.ratings.copy()
        self.levels.data = levels_of(self.ratings.data)
        most_active = np.argsort(-np.diff(self.ratings.indptr), kind="stable")
        self.pool = np.sort(most_active[: min(self.config.pool, history.n_hot)])
        self.raters = self.levels[self.pool].T.tocsr()

    def score(self, history: History, users: Codes) -> Scores:
        config = self.config
        width = min(max(config.candidates, history.release.manifest.k), history.n_items)
        levels, raters, ratings = map(_rows, (self.levels, self.raters, self.ratings))
        excluded = history.excluded_items(users, self.repeats(history))
        lists = np.full((len(users), width), NO_ITEM, np.int32)
        for row in np.flatnonzero(users < history.n_hot):
            taus, common = kendall_taus(users[row], levels, raters, len(self.pool))
            weights = taus * common / np.maximum(common + config.shrinkage, 1)
            weights[self.pool == users[row]] = 0
            nearest = _largest(weights, config.neighbours)
            neighbours, weights = self.pool[nearest], weights[nearest].astype(np.float32)
            support = _support(neighbours, weights, ratings, history.n_items)
            support[excluded.items[excluded.starts[row] : excluded.starts[row + 1]]] = 0
            if len(items := _largest(support, width)):
                table = preferences(neighbours, weights, ratings, items, history.n_items)
                lists[row, : len(items)] = items[greedy_order(table)]
        places = np.nonzero(lists != NO_ITEM)[1]
        values = (1 - places / width).astype(np.float32)
        return SparseScores.listed(
            Pairs.from_matrix(lists), values, np.zeros(history.n_items, np.float32)
        )


def levels_of(ratings: Floats) -> np.ndarray:
    """Each rating's place on its scale. A scale of over 16 values is cut at its quantiles."""
    edges = np.unique(ratings)
    if len(edges) > _LEVELS:
        edges = np.quantile(ratings, np.linspace(0, 1, _LEVELS + 1)[1:])
    return np.searchsorted(edges, ratings).astype(np.uint8)


def _rows(matrix: sparse.csr_array) -> Rows:
    return matrix.indptr, matrix.indices, matrix.data


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    """The places of the largest positive values, the largest first and then in order."""
    least = np.partition(values, -count)[-count] if count < len(values) else 0
    places = np.flatnonzero((values >= least) & (values > 0))
    return places[np.argsort(-values[places], kind="stable")[:count]]


@njit()
def kendall_taus(user: int, levels: Rows, raters: Rows, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Kendall's tau with each of `size` users, and the number of items shared with each.

    Items are taken from the user's lowest rating up. One is discordant with each earlier item that
    the other user rated higher, and `higher` keeps that count ready for every level.
    """
    own = slice(levels[0][user], levels[0][user + 1])
    starts, others, their_levels = raters
    higher = np.zeros((size, _LEVELS), np.int32)
    discordant, common = np.zeros(size, np.int64), np.zeros(size, np.int64)
    for level in range(_LEVELS):
        items = levels[1][own][levels[2][own] == level]
        for item in items:
            for entry in range(np.uint64(starts[item]), np.uint64(starts[item + 1])):
                other = np.uint32(others[entry])
                discordant[other] += higher[other, their_levels[entry]]
                common[other] += 1
        for item in items:
            for entry in range(np.uint64(starts[item]), np.uint64(starts[item + 1])):
                other, theirs = np.uint32(others[entry]), their_levels[entry]
                for lower in range(_LEVELS):
                    higher[other, lower] += _UNDER[theirs, lower]
    return 1 - 4 * discordant / np.maximum(common * (common - 1), 1), common


@njit()
def _support(neighbours: Offsets, weights: Floats, ratings: Rows, n_items: int) -> Floats:
    """For each item, the summed weights of the neighbours who rated it."""
    starts, items, _ = ratings
    support = np.zeros(n_items, np.float32)
    for row, neighbour in enumerate(neighbours):
        for item in items[starts[neighbour] : starts[neighbour + 1]]:
            support[item] += weights[row]
    return support


@njit()
def preferences(
    neighbours: Offsets, weights: Floats, ratings: Rows, items: Offsets, n_items: int
) -> Floats:
    """The matrix Ψ of the module's docstring, for these items."""
    starts, rated_items, values = ratings
    columns = np.full(n_items, -1, np.int32)
    columns[items] = np.arange(len(items))
    rated = np.zeros((len(neighbours), len(items)), np.float32)
    weighted, given = rated.copy(), rated.copy()
    for row, neighbour in enumerate(neighbours):
        for entry in range(starts[neighbour], starts[neighbour + 1]):
            column = columns[rated_items[entry]]
            if column >= 0:
                rated[row, column] = 1
                weighted[row, column] = weights[row]
                given[row, column] = values[entry]
    totals = given.T @ weighted
    return (totals - totals.T) / np.maximum(rated.T @ weighted, np.float32(1e-30))


@njit()
def greedy_order(table: Floats) -> Offsets:
    """Repeatedly take the item with the highest total preference over the remaining ones."""
    potentials = table.sum(axis=1)
    order = np.empty(len(table), np.int64)
    for place in range(len(table)):
        order[place] = best = potentials.argmax()
        potentials += table[best]
        potentials[best] = -np.inf
    return order
