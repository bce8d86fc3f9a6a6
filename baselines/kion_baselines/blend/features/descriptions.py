"""Features from sentence embeddings of the items' descriptions."""

import numpy as np

from kion_baselines.blend.features.group import Columns, FeatureGroup
from kion_baselines.data import text
from kion_baselines.data.arrays import Codes, Pairs
from kion_baselines.history import History
from kion_baselines.ranking.scores import FactorScores


class Descriptions(FeatureGroup):
    """The cosine similarity of the candidate's description to those of the user's last items."""

    def prepare(self, history: History) -> None:
        table = history.item_attributes.table
        rows, vectors = text.distinct_vectors(table, "description", text.ENCODER)
        self.vectors = text.centred(vectors, rows)[rows]
        self.described = np.count_nonzero(self.vectors, axis=1) > 0

    def pair_features(self, history: History, users: Codes, pairs: Pairs) -> Columns:
        if not self.described.any():
            return
        for name, last in (("own", 50 if history.predicts_next else None), ("last", 1)):
            tastes = text.unit(history.profile(users, last) @ self.vectors)
            known = (np.count_nonzero(tastes, axis=1) > 0)[pairs.rows] & self.described[pairs.items]
            cosines = FactorScores(tastes, self.vectors).at(pairs)
            yield f"description_like_{name}", np.where(known, cosines, np.nan)
