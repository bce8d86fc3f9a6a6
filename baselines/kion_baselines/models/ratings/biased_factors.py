"""A log's ratings as a matrix, and the biased factor model that predicts them."""

from abc import abstractmethod

import numpy as np
from pydantic import Field
from scipy import sparse

from kion_baselines.data.arrays import Codes, Floats, offsets
from kion_baselines.history import History
from kion_baselines.model import Model, ModelConfig
from kion_baselines.ranking.scores import FactorScores, Scores
from kion_kit.errors import KionError


def has_ratings(history: History) -> bool:
    ratings = history.column("rating")
    return ratings is not None and bool(np.isfinite(ratings).any())


def rating_matrix(history: History) -> sparse.csr_array:
    """Users × items, with each pair's last rating. A rating of 0 is stored like any other."""
    ratings = history.column("rating")
    if ratings is None or not has_ratings(history):
        raise KionError(
            "This model learns from ratings, and the log has none. "
            "Name their column with --rating-col, or use a model such as als or itemknn."
        )
    rated = np.flatnonzero(np.isfinite(ratings))[::-1]
    cells = history.users[rated].astype(np.int64) * history.n_items + history.items[rated]
    last = rated[np.unique(cells, return_index=True)[1]]
    starts = offsets(np.bincount(history.users[last], minlength=history.n_users))
    shape = (history.n_users, history.n_items)
    return sparse.csr_array((ratings[last], history.items[last], starts), shape=shape)


class RatingModel(Model):
    """Predicts a rating as the mean, the user's and the item's bias, and their vectors' product."""

    class Config(ModelConfig):
        factors: int = Field(default=32, ge=1, le=1024)
        """The length of the vectors."""

    config: Config
    predicts_ratings = True

    @abstractmethod
    def learn(self, ratings: sparse.csr_array, users: Floats, items: Floats) -> None:
        """Fit the tables to standardised ratings, in place. Their last column is the bias."""

    def fit(self, history: History) -> None:
        ratings = rating_matrix(history)
        # Standardised ratings let one set of penalties serve five stars and a hundred points.
        mean, spread = float(ratings.data.mean()), float(ratings.data.std()) or 1
        ratings.data = (ratings.data - mean) / spread
        random = np.random.default_rng(self.config.seed)
        users, items = (
            random.normal(0, 0.03, (len(counts), self.config.factors + 1)).astype(np.float32)
            * (counts > 0)[:, None]
            for counts in (
                np.diff(ratings.indptr),
                np.bincount(ratings.indices, minlength=history.n_items),
            )
        )
        self.learn(ratings, users, items)
        self.users: Floats = np.float32(spread) * users
        self.prior: Floats = (mean + spread * items[:, -1]).astype(np.float32)
        self.items = np.column_stack([items[:, :-1], np.ones(len(items), np.float32)])

    def score(self, history: History, users: Codes) -> Scores:
        return FactorScores(self.users[users], self.items, self.prior)
