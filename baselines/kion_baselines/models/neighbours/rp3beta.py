"""RP3β: a three-step random walk with a popularity penalty (Paudel and others, 2016).

Paper: https://doi.org/10.1145/2955101

A walk goes from the user to one of their items, to a user of that item, and to an item of that
user. With X the user × item matrix and d the number of a user's or an item's links,

    W[i, j] = Σ_u (X[u, i] / d_i)^α (X[u, j] / d_u)^α / d_j^β,

and the scores of user u are X[u] · W. We keep the k largest weights of each item. Our defaults
also deviate as `ItemKNN`'s do: weighted events, rising items and a profile of the last events.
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
from kion_baselines.ranking.scores import Scores, SparseScores


class RP3Beta(Model):
    """RP3β: the probability that a short random walk from the user ends at the item."""

    class Config(NeighbourConfig):
        as_published = NeighbourConfig.as_published | {"longest": None}

        neighbours: int = auto(300, [300, 1000], ge=1)
        alpha: float = auto(0.7, [0.3, 0.5, 0.7, 1], gt=0)
        """α: the power of the transition probabilities."""
        beta: float = auto(0.2, [0, 0.1, 0.2, 0.35, 0.5], ge=0)
        """β: the power of an item's popularity by which its score is divided."""
        longest: int | None = Field(default=1000, ge=2)
        """The most events of one user to learn from, since their cost grows with the square."""

    config: Config

    def fit(self, history: History) -> None:
        config = self.config
        events = history.events_after < (config.longest or np.inf)
        links = history.feedback(config.weighted, events)
        item_degrees = np.maximum(links.sum(axis=0), 1e-9)
        to_users = scaled(links.T.tocsr(), rows=1 / item_degrees).power(config.alpha)
        to_items = scaled(links, rows=1 / links.sum(axis=1)).power(config.alpha)
        penalty = history.momentum**config.momentum / item_degrees**config.beta
        to_items = scaled(to_items, columns=penalty)
        self.weights = nearest_neighbours(
            history, lambda items: SparseScores(to_users[items], to_items), config
        )

    def score(self, history: History, users: Codes) -> Scores:
        return SparseScores(user_profiles(history, users, self.config), self.weights)

    def similar_items(self, history: History, items: Codes) -> Scores:
        return SparseScores.rows_of(self.weights, items)
