"""Item-based nearest neighbours (Deshpande and Karypis, 2004)."""

from typing import Literal

import numpy as np
from pydantic import Field

from kion_baselines.history import History
from kion_baselines.models.neighbours import NeighbourModel, scaled, strongest
from kion_baselines.ranking.scores import SparseScores


class ItemKNN(NeighbourModel):
    """Items are alike when the same users saw them."""

    class Config(NeighbourModel.Config):
        weighting: Literal["cosine", "tfidf", "bm25"] = "tfidf"
        """How users' and items' totals temper a co-occurrence."""
        momentum: float = Field(default=0.5, ge=0)
        """The power of an item's share now over its share ever, by which it is favoured."""
        longest: int = Field(default=500, ge=2)
        """A user's events past this many are left out: their cost grows with the square."""

    config: Config
    textbook = {"trend": 0, "momentum": 0, "fade": 1, "last": None}

    def fit(self, history: History) -> None:
        config = self.config
        by_user = history.matrix(history.weights * (history.later_events < config.longest))
        by_user.data = np.sqrt(by_user.data)
        if config.weighting != "cosine":
            # A user who sees everything says little about what goes together.
            rarity = np.log1p(history.n_items / np.diff(by_user.indptr))
            by_user = scaled(by_user, rows=rarity)
        if config.weighting == "bm25":
            totals = by_user.sum(axis=0)
            saturation = 20 * (0.25 + 0.75 * totals / totals.mean())
            by_user.data *= 21 / (by_user.data + saturation[by_user.indices])
        else:
            norms = np.sqrt(np.bincount(by_user.indices, by_user.data**2, history.n_items))
            by_user = scaled(by_user, columns=1 / np.maximum(norms, 1e-30))
        by_item = by_user.T.tocsr()
        favoured = scaled(by_user, columns=history.momentum**config.momentum)
        table = strongest(
            history, lambda items: SparseScores(by_item[items], favoured), config.neighbours
        )
        self.keep(history, table)
