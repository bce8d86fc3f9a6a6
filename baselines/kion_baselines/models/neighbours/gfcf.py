"""GF-CF: collaborative filtering by graph filters (Shen and others, 2021).

Paper: https://arxiv.org/abs/2108.07567

X is the user × item matrix, D the diagonal matrix of the items' degrees, and N is X with each
cell divided by the square roots of its user's and its item's degrees. V holds the leading right
singular vectors of N. The scores of user u add a linear filter and an ideal low-pass filter:

    X[u] · (NᵀN + α D^(-1/2) V Vᵀ D^(1/2)).

We keep the k largest values in each row of NᵀN. Our defaults also deviate as `ItemKNN`'s do:
weighted events, rising items and a profile of the last events.
"""

import numpy as np
from pydantic import Field

from kion_baselines.data.arrays import Codes, scaled
from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.models.neighbours.shared import (
    NeighbourConfig,
    nearest_neighbours,
    user_profiles,
)
from kion_baselines.parameters import auto
from kion_baselines.ranking.scores import FactorScores, Scores, SparsePlusFactorScores, SparseScores


class GFCF(Model):
    """GF-CF: smooths a user's items over the item graph, by its spectrum. It needs no training."""

    class Config(NeighbourConfig):
        as_published = NeighbourConfig.as_published | {"longest": None}

        neighbours: int = Field(default=500, ge=1)
        factors: int = auto(256, [16, 64, 256], ge=1)
        """The number of singular vectors in the low-pass filter."""
        alpha: float = auto(0.3, [0, 0.1, 0.3, 1], refit=False, ge=0)
        """α: the weight of the low-pass filter."""
        longest: int | None = Field(default=1000, ge=2)
        """The most events of one user to learn from, since their cost grows with the square."""

    config: Config

    def fit(self, history: History) -> None:
        from sklearn.utils.extmath import randomized_svd

        config = self.config
        links = history.feedback(config.weighted, history.events_after < (config.longest or np.inf))
        roots = np.sqrt(np.maximum(links.sum(axis=0), 1e-9))[:, None]
        growth = history.momentum**config.momentum
        normalised = scaled(links, rows=links.sum(axis=1) ** -0.5, columns=1 / roots[:, 0])
        by_item, by_user = normalised.T.tocsr(), scaled(normalised, columns=growth)
        self.linear = nearest_neighbours(
            history, lambda items: SparseScores(by_item[items], by_user), config
        )
        rank = min(config.factors, *normalised.shape)
        vectors = randomized_svd(normalised, rank, n_iter=5, random_state=config.seed)[2].T
        self.encoder = np.ascontiguousarray(vectors / roots, np.float32)
        self.decoder = np.ascontiguousarray(vectors * roots * growth[:, None], np.float32)

    def score(self, history: History, users: Codes) -> Scores:
        profiles = user_profiles(history, users, self.config)
        low_pass = FactorScores(self.config.alpha * (profiles @ self.encoder), self.decoder)
        return SparsePlusFactorScores(SparseScores(profiles, self.linear), low_pass)

    def similar_items(self, history: History, items: Codes) -> Scores:
        return SparseScores.rows_of(self.linear, items)
