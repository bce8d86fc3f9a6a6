"""Features of each of a user's last five items."""

import numpy as np
from scipy import sparse

from kion_baselines.blend.features.group import Columns, FeatureGroup, of_last_event
from kion_baselines.blend.features.side_tables import overlap, unit_rows
from kion_baselines.data.arrays import Codes, Pairs, offsets
from kion_baselines.history import History
from kion_baselines.models.neighbours.covisit import Covisit
from kion_baselines.ranking.scores import SparseScores

_BACK = range(1, 6)


class LastItems(FeatureGroup):
    """Each item's popularity, and its similarity to the candidate by genre and co-occurrence."""

    def prepare(self, history: History) -> None:
        covisit = Covisit(span=5, momentum=0)
        covisit.fit(history)
        self.cooccurrences = covisit.counts
        self.tags = history.item_attributes.tf_idf if history.item_attributes.tags else None
        genres = history.item_attributes.tags.get("genres")
        self.genres = None if genres is None else unit_rows(genres)

    def user_features(self, history: History) -> Columns:
        popularity = history.trend[history.items]
        for back in _BACK:
            yield f"last_{back}_trend", of_last_event(history, popularity, back)

    def pair_features(self, history: History, users: Codes, pairs: Pairs) -> Columns:
        for back in _BACK:
            has_one = history.lengths[users] >= back
            items = history.items[history.starts[users[has_one] + 1] - back]
            parts = (np.ones(len(items), np.float32), items, offsets(has_one).astype(np.int32))
            profile = sparse.csr_array(parts, shape=(len(users), history.n_items))
            yield f"last_{back}_together", SparseScores(profile, self.cooccurrences).at(pairs)
            if self.tags is not None and history.release.manifest.columns.position:
                yield f"last_{back}_tags", overlap(profile, self.tags, pairs)
            if self.genres is not None:
                yield f"last_{back}_genres", overlap(profile, self.genres, pairs)


class ItemIds(FeatureGroup):
    """The identity of the last items and of the candidate, numbered by their first event.

    Unlike a code, that number stays the same from one window to the next.
    """

    def prepare(self, history: History) -> None:
        first_age = np.zeros(history.n_items, np.float32)
        np.maximum.at(first_age, history.items, history.ages)
        by_id = history.item_ids.ids.rank("ordinal").to_numpy()
        self.numbers = np.argsort(np.lexsort((by_id, -first_age)))

    def item_features(self, history: History) -> Columns:
        yield "item_number", self.numbers

    def user_features(self, history: History) -> Columns:
        numbers = self.numbers[history.items]
        for back in _BACK:
            yield f"last_{back}_number", of_last_event(history, numbers, back)
