"""A log's ratings as a matrix, and what `svd` and `als-ratings` share."""

from abc import abstractmethod

import numpy as np
from pydantic import Field
from scipy import sparse

from kion_baselines.data.arrays import Codes, Floats, offsets
from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.parameters import ModelConfig
from kion_baselines.ranking.scores import FactorScores, Scores
from kion_kit.errors import KionError


def has_ratings(history: History) -> bool:
    ratings = history.column("rating")
    return ratings is not None and bool(np.isfinite(ratings).any())


def ratings_of(history: History) -> Floats:
    """Each event's rating, or NaN where it has none."""
    ratings = history.column("rating")
    if ratings is None or not has_ratings(history):
        raise KionError(
            "This model learns from ratings, and the log has none. "
            "Name their column with --rating-col, or use a model such as als or itemknn."
        )
    return ratings


def rating_matrix(history: History) -> sparse.csr_array:
    """Users × items, with each pair's last rating. A rating of 0 is stored like any other."""
    ratings = ratings_of(history)
    rated = np.flatnonzero(np.isfinite(ratings))[::-1]
    cells = history.users[rated].astype(np.int64) * history.n_items + history.items[rated]
    last = rated[np.unique(cells, return_index=True)[1]]
    starts = offsets(np.bincount(history.users[last], minlength=history.n_users))
    shape = (history.n_users, history.n_items)
    return sparse.csr_array((ratings[last], history.items[last], starts), shape=shape)


def on_rating_scale(
    users: Floats, items: Floats, mean: float, deviation: float
) -> tuple[Floats, ...]:
    """The parts of `FactorScores`, from standardised tables whose last column is the bias."""
    with_ones = np.column_stack([items[:, :-1], np.ones(len(items), np.float32)])
    return np.float32(deviation) * users, with_ones, mean + deviation * items[:, -1]


class RatingModel(Model):
    """Predicts a rating as μ + b_u + b_i + x_u · y_i. A subclass learns the biases and vectors."""

    class Config(ModelConfig):
        factors: int = Field(default=32, ge=1, le=1024)
        """The embedding dimension."""

    config: Config
    predicts_ratings = True

    @abstractmethod
    def learn(self, ratings: sparse.csr_array, users: Floats, items: Floats) -> None:
        """Fit the tables to standardised ratings, in place. Their last column is the bias."""

    def fit(self, history: History) -> None:
        ratings = rating_matrix(history)
        # Standardised ratings let one set of penalties serve five stars and a hundred points.
        mean, deviation = float(ratings.data.mean()), float(ratings.data.std()) or 1
        ratings.data = (ratings.data - mean) / deviation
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
        self.users, self.items, self.biases = on_rating_scale(users, items, mean, deviation)

    def score(self, history: History, users: Codes) -> Scores:
        return FactorScores(self.users[users], self.items, self.biases)

    def similar_items(self, history: History, items: Codes) -> Scores:
        # Any further column is there to add the user's bias.
        return FactorScores.cosines(self.items[:, : self.config.factors], items)
