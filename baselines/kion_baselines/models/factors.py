"""What the factor models share: the events that they train on, and how they are made current."""

import numpy as np
from pydantic import Field

from kion_baselines.data.arrays import Codes, Floats
from kion_baselines.history import History
from kion_baselines.model import Model, ModelConfig
from kion_baselines.ranking.scores import FactorScores, Scores


class FactorModel(Model):
    """Scores a pair by the product of two learnt vectors."""

    class Config(ModelConfig):
        factors: int = Field(default=32, ge=1)
        """The length of the vectors."""
        taste: float | None = Field(default=0.3, gt=0)
        """How far a user's taste moves an item from its log-popularity now; None ranks by the
        vectors alone."""
        events: int | None = Field(default=None, ge=1)
        """Only about so many of the newest events are learnt from; by default all."""
        threads: int = Field(default=0, ge=0)
        """0 uses every core. BPR and LightFM repeat exactly only on 1."""

    config: Config

    def weights(self, history: History) -> Floats:
        """Each event's weight, or 0 if it is too old to learn from."""
        ages, most = history.ages, self.config.events
        if most is None or most >= len(ages):
            return history.weights
        return history.weights * (ages <= np.partition(ages, most)[most])

    def keep(
        self, history: History, users: np.ndarray, items: np.ndarray, known: np.ndarray
    ) -> None:
        """Store the vectors. `known` lists the users whom the rows of `users` belong to.

        A fitted model mostly restates what was popular over the whole log. With `taste`, what all
        recent users share is taken out of it, and today's popularity takes its place.
        """
        self.prior = None
        if self.config.taste is not None:
            recent = history.activity[known]
            users = users - np.average(users, axis=0, weights=recent)
            covariance = np.cov(users.T, aweights=recent, ddof=0).reshape(users.shape[1], -1)
            spread = np.sqrt(np.maximum(((items @ covariance) * items).sum(axis=1), 0))
            items = items * (self.config.taste / max(spread @ history.trend, 1e-30))
            self.prior = np.log(history.trend)
        self.users = np.zeros((history.n_users, users.shape[1]), np.float32)
        self.users[known] = users
        self.items = items.astype(np.float32)

    def score(self, history: History, users: Codes) -> Scores:
        return FactorScores(self.users[users], self.items, self.prior)
