"""Item-based nearest neighbours (Deshpande and Karypis, 2004).

Paper: https://doi.org/10.1145/963770.963776

With X the user × item matrix and its columns scaled to unit length, the cosine similarities are
S = XᵀX. Each item keeps its k most similar items, and the scores of user u are X[u] · S.

Our defaults deviate in these ways, which `textbook` switches off:
- X is weighted by TF-IDF and by the events' weights, and holds a user's last 500 events at most.
- Each item's similarities favour rising items, and are normalised to sum to 1.
- A user is scored by their last 20 events, the latest counting most.
- The cosine may be asymmetric (Aiolli, 2013, https://doi.org/10.1145/2507157.2507189).
"""

from typing import Literal

import numpy as np
from pydantic import Field
from scipy import sparse

from kion_baselines.data.arrays import Codes, scaled
from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.models.neighbours.shared import (
    NeighbourConfig,
    nearest_neighbours,
    user_profiles,
)
from kion_baselines.parameters import auto
from kion_baselines.ranking.scores import Scores, SparseScores
from kion_baselines.runtime.libraries import import_compiled


class ItemKNN(Model):
    """ItemKNN: two items are similar when the same users have seen them."""

    class Config(NeighbourConfig):
        as_published = NeighbourConfig.as_published | {
            "weighting": "cosine",
            "longest": None,
            "normalise": False,
        }

        asymmetry: float = auto(0, [0, 0.15, 0.3, 0.45], ge=0)
        """A similarity is multiplied by this power of the neighbour's popularity. The cosine
        divides by the power 0.5, which in a large catalogue favours rare items too much."""
        weighting: Literal["cosine", "tfidf", "bm25"] = auto("tfidf", ["cosine", "tfidf", "bm25"])
        """The similarity. TF-IDF and BM25 give less weight to users who have seen many items."""
        momentum: float = Field(default=0.5, ge=0)
        longest: int | None = Field(default=500, ge=2)
        """The most events of one user to learn from, since their cost grows with the square."""
        normalise: bool = auto(True, [True, False])
        """Whether each item's similarities are scaled to sum to 1."""

    config: Config
    score_scale = "share"

    def fit(self, history: History) -> None:
        config = self.config
        events = history.events_after < (config.longest or np.inf)
        by_item = self._weighted(history.feedback(config.weighted, events).T)
        boost = history.momentum**config.momentum * history.counts**config.asymmetry
        by_user = scaled(by_item.T.tocsr(), columns=boost)
        self.similarities = nearest_neighbours(
            history, lambda items: SparseScores(by_item[items], by_user), config
        )
        if config.normalise:
            totals = np.maximum(self.similarities.sum(axis=1), 1e-30)
            self.similarities = scaled(self.similarities, rows=1 / totals)

    def score(self, history: History, users: Codes) -> Scores:
        return SparseScores(user_profiles(history, users, self.config), self.similarities)

    def similar_items(self, history: History, items: Codes) -> Scores:
        return SparseScores.rows_of(self.similarities, items)

    def _weighted(self, by_item: sparse.csc_array) -> sparse.csr_array:
        """Items × users, weighted so that the product of two rows is their similarity."""
        implicit = import_compiled("implicit.nearest_neighbours")
        if self.config.weighting == "bm25":
            return scaled(implicit.bm25_weight(by_item, K1=20, B=0.75).tocsr())
        if self.config.weighting == "tfidf":
            # implicit takes the square root of each value, as `history.feedback` already has.
            by_item = implicit.tfidf_weight(by_item.power(2))
        lengths = np.sqrt(np.asarray(by_item.power(2).sum(axis=1)).ravel())
        return scaled(by_item.tocsr(), rows=1 / np.maximum(lengths, 1e-30))
