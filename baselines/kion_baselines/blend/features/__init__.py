"""The groups of features that a recipe can name, and the float32 blocks that they fill."""

from collections.abc import Iterator, Sequence

import numpy as np

from kion_baselines.blend.features.descriptions import Descriptions
from kion_baselines.blend.features.group import Columns, FeatureGroup
from kion_baselines.blend.features.interactions import Activity, Audience
from kion_baselines.blend.features.last_items import ItemIds, LastItems
from kion_baselines.blend.features.playlists import Positions, SharedArtists, TitleMatch
from kion_baselines.blend.features.popularity import Popularity
from kion_baselines.blend.features.repeats import Repeats
from kion_baselines.blend.features.side_tables import Demographics, Metadata
from kion_baselines.data.arrays import Codes, Pairs
from kion_baselines.history import History

GROUPS: dict[str, type[FeatureGroup]] = {
    "popularity": Popularity,
    "activity": Activity,
    "audience": Audience,
    "repeats": Repeats,
    "demographics": Demographics,
    "metadata": Metadata,
    "last-items": LastItems,
    "item-ids": ItemIds,
    "titles": TitleMatch,
    "artists": SharedArtists,
    "positions": Positions,
    "descriptions": Descriptions,
}


class Features:
    """The named groups, computed on one history."""

    def __init__(self, names: Sequence[str], history: History) -> None:
        self.groups = [GROUPS[name]() for name in names]
        self.of_items: dict[str, np.ndarray] = {}
        self.of_users: dict[str, np.ndarray] = {}
        for group in self.groups:
            group.prepare(history)
            self.of_items |= dict(_as_floats(group.of_items(history)))
            self.of_users |= dict(_as_floats(group.of_users(history)))

    def columns(self, history: History, users: Codes, pairs: Pairs) -> Columns:
        """Each feature's value for each pair."""
        items = pairs.items.astype(np.intp)
        for name, values in self.of_items.items():
            yield name, values.take(items)
        for name, values in self.of_users.items():
            yield name, np.repeat(values[users], pairs.lengths)
        for group in self.groups:
            yield from group.of_pairs(history, users, pairs)


def _as_floats(columns: Columns) -> Iterator[tuple[str, np.ndarray]]:
    return ((name, np.ascontiguousarray(values, np.float32)) for name, values in columns)
