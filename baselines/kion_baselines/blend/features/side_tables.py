"""Features from the user and item tables."""

import zlib

import numpy as np
import polars as pl
from scipy import sparse

from kion_baselines.blend.features.group import Columns, FeatureGroup, mean_by
from kion_baselines.data.arrays import Codes, Floats, Offsets, Pairs, scaled
from kion_baselines.data.attributes import Attributes
from kion_baselines.history import History
from kion_baselines.models.popular import segment_lifts
from kion_baselines.runtime.jit import njit

_LIFTED_ITEMS = 5000


def _plain_columns(attributes: Attributes, side: str) -> Columns:
    """Yield numbers unchanged, and categories hashed, so that they match in every window."""
    for name, values in attributes.numbers.items():
        yield f"{side}_{name}", values
    for name in attributes.categories.keys() - attributes.numbers.keys():
        column = attributes.table[name]
        checksums = {
            value: zlib.crc32(value.encode()) >> 12 for value in column.drop_nulls().unique()
        }
        yield f"{side}_{name}", column.replace_strict(checksums, return_dtype=pl.Float32).to_numpy()


class Demographics(FeatureGroup):
    """A user's age band, sex and so on, and the candidate's lift in each of those groups."""

    def prepare(self, history: History) -> None:
        self.top = min(history.n_items, _LIFTED_ITEMS)
        self.groups = history.user_attributes.categories
        # Items past the top share a last column of ones.
        self.lifts = {
            name: np.pad(lifts, ((0, 0), (0, 1)), constant_values=1)
            for name, lifts in segment_lifts(history, list(self.groups), self.top, 100).items()
        }

    def user_features(self, history: History) -> Columns:
        return _plain_columns(history.user_attributes, "user")

    def pair_features(self, history: History, users: Codes, pairs: Pairs) -> Columns:
        items = np.minimum(pairs.items, self.top)
        for name, lifts in self.lifts.items():
            cells = np.repeat(self.groups[name][users] * (self.top + 1), pairs.lengths) + items
            yield f"audience_of_same_{name}", lifts.ravel()[cells]


class Metadata(FeatureGroup):
    """A candidate's year, type, genres and so on, compared with those of the user's items."""

    def prepare(self, history: History) -> None:
        attributes = history.item_attributes
        self.numbers = {
            name: values
            for name, values in attributes.numbers.items()
            if name not in attributes.categories or name == "release_year"
        }
        self.own_means = {
            name: mean_by(history.users, values[history.items], history.n_users)
            for name, values in self.numbers.items()
        }
        self.tags = {name: unit_rows(tags) for name, tags in attributes.tags.items()}
        shares = history.counts / history.counts.sum()
        self.mean_overlap = {name: tags @ (shares @ tags) for name, tags in self.tags.items()}

    def item_features(self, history: History) -> Columns:
        return _plain_columns(history.item_attributes, "item")

    def pair_features(self, history: History, users: Codes, pairs: Pairs) -> Columns:
        for name, values in self.numbers.items():
            yield f"{name}_over_own", values[pairs.items] - self.own_means[name][users][pairs.rows]
        profile = history.profile(users, last=50 if history.predicts_next else None)
        lengths = history.lengths[users]
        shrinkage = (lengths / (lengths + 3)).astype(np.float32)[pairs.rows]
        for name, tags in self.tags.items():
            own, mean = overlap(profile, tags, pairs), self.mean_overlap[name][pairs.items]
            yield f"{name}_affinity", shrinkage * (own - mean) / np.sqrt(mean + 1e-3)


def unit_rows(tags: sparse.csr_array) -> sparse.csr_array:
    return scaled(tags, rows=np.maximum(tags.sum(axis=1), 1) ** -0.5)


def overlap(profile: sparse.csr_array, tags: sparse.csr_array, pairs: Pairs) -> Floats:
    """`profile @ tags @ tags.T` at the pairs: the candidate's tag similarity to the profile."""
    parts = [(matrix.indptr, matrix.indices, matrix.data) for matrix in (profile, tags)]
    return _overlap(parts[0], parts[1], tags.shape[1], pairs.starts, pairs.items)


@njit()
def _overlap(
    profile: tuple[Codes, Codes, Floats],
    tags: tuple[Offsets, Codes, Floats],
    n_tags: int,
    pair_starts: Offsets,
    pair_items: Codes,
) -> Floats:
    (own_starts, own_items, own_weights), (starts, columns, values) = profile, tags
    taste = np.zeros(n_tags, np.float32)
    found = np.zeros(len(pair_items), np.float32)
    for row in range(len(pair_starts) - 1):
        own = range(own_starts[row], own_starts[row + 1])
        if len(own) == 0:
            continue
        for link in own:
            for entry in range(starts[own_items[link]], starts[own_items[link] + 1]):
                taste[columns[entry]] += own_weights[link] * values[entry]
        for pair in range(pair_starts[row], pair_starts[row + 1]):
            total = np.float32(0)
            item = pair_items[pair]
            # Unsigned indices spare Numba its check for negative ones.
            for entry in range(np.uint64(starts[item]), np.uint64(starts[item + 1])):
                total += taste[np.uint32(columns[entry])] * values[entry]
            found[pair] = total
        for link in own:
            taste[columns[starts[own_items[link]] : starts[own_items[link] + 1]]] = 0
    return found
