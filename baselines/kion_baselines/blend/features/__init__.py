"""The feature groups that a recipe can name."""

from collections.abc import Sequence

import numpy as np

from kion_baselines.blend.features.descriptions import Descriptions
from kion_baselines.blend.features.group import Columns, FeatureGroup
from kion_baselines.blend.features.interactions import Activity, Audience
from kion_baselines.blend.features.last_items import ItemIds, LastItems
from kion_baselines.blend.features.playlists import Positions, SharedArtists, TitleMatch
from kion_baselines.blend.features.popularity import PopularityFeatures
from kion_baselines.blend.features.repeats import RepeatFeatures
from kion_baselines.blend.features.side_tables import Demographics, Metadata
from kion_baselines.data.arrays import Codes, Pairs
from kion_baselines.history import History
from kion_baselines.runtime.workers import in_threads

GROUPS: dict[str, type[FeatureGroup]] = {
    "popularity": PopularityFeatures,
    "activity": Activity,
    "audience": Audience,
    "repeats": RepeatFeatures,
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
    """The named feature groups, prepared on one history."""

    def __init__(self, names: Sequence[str], history: History) -> None:
        self.groups = [GROUPS[name]() for name in names]
        self.by_item: dict[str, np.ndarray] = {}
        self.by_user: dict[str, np.ndarray] = {}

        def prepared(group: FeatureGroup) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
            group.prepare(history)
            of_items, of_users = group.item_features(history), group.user_features(history)
            return dict(_as_floats(of_items)), dict(_as_floats(of_users))

        # The sentence encoder has threads of its own, and a progress bar.
        encodes_text = any(isinstance(group, Descriptions | TitleMatch) for group in self.groups)
        for of_items, of_users in (map if encodes_text else in_threads)(prepared, self.groups):
            self.by_item |= of_items
            self.by_user |= of_users

    def columns(self, history: History, users: Codes, pairs: Pairs) -> Columns:
        """Yield each feature's name, with its value for each pair."""
        items = pairs.items.astype(np.intp)
        for name, values in self.by_item.items():
            yield name, values.take(items)
        for name, values in self.by_user.items():
            yield name, np.repeat(values[users], pairs.lengths)
        for group in self.groups:
            yield from group.pair_features(history, users, pairs)


def _as_floats(columns: Columns) -> Columns:
    return ((name, np.ascontiguousarray(values, np.float32)) for name, values in columns)
