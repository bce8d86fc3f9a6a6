"""The popularity prior: a step on top of any model that favours what will be popular next.

A model that is fitted on a whole log mostly repeats what used to be popular. The prior keeps the
personal part of its scores and takes popularity from the forecast p (`history.trend`). With the
weight w, the score of item i for user u is

    score(u, i) + w × p(i)          if the model's scores are shares, as in ItemKNN;
    lift(u, i) / w + log p(i)       otherwise.

A neural model learns the lift itself. For any other model, it is the user's score minus the mean
score of recent users for that item, scaled to a standard deviation of 0.3. A user of whom the model
knows nothing has scores of zero, and gets no lift.
"""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from kion_baselines.data.arrays import Codes, Floats, Pairs
from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.ranking.scores import (
    DenseScores,
    FactorScores,
    Scores,
    SparsePlusFactorScores,
    SparseScores,
)

_LIFT_DEVIATION = 0.3
_SAMPLED_SCORES = 1 << 22


class PopularityPrior(Model):
    """Wraps a model. `create` does this for every model whose `popularity_prior` is above 0."""

    def __init__(self, model: Model, weight: float | None = None) -> None:
        if weight is None and not has_prior(model):
            weight = 1
        self.model = model if weight is None else model.with_parameters(popularity_prior=weight)
        self.config = self.model.config

    def with_parameters(self, **parameters: Any) -> Self:
        model = self.model.with_parameters(**parameters)
        return type(self)(model, None if has_prior(model) else 0)

    def rescored_with(self, **parameters: Any) -> Self:
        other = super().rescored_with(**parameters)
        other.model = self.model.rescored_with(**parameters)
        return other

    def fit(self, history: History) -> None:
        self.model.fit(history)
        self.scale, self.mean = 1.0, np.zeros(1, np.float32)
        if self.model.score_scale != "unknown" or not has_prior(self):
            return
        users = np.arange(history.n_users, dtype=np.int32)
        sample = history.recent_users(max(_SAMPLED_SCORES // history.n_items, 16))
        scores = self.model.score(history, sample)
        if isinstance(scores, SparseScores):
            shares = np.maximum(_as_matrix(scores, len(sample), history.n_items), 0)
            self.scale = 1 / max(float(shares.sum(axis=1).mean()), 1e-30)
            return
        if isinstance(everyone := self.model.score(history, users), FactorScores):
            self.mean, deviations = _spread_of_vectors(everyone, history.recency)
        else:
            matrix = _as_matrix(scores, len(sample), history.n_items)
            self.mean, deviations = matrix.mean(axis=0), matrix.std(axis=0)
        self.scale = _LIFT_DEVIATION / max(float(deviations @ history.trend), 1e-12)

    def score(self, history: History, users: Codes) -> Scores:
        scores, weight = self.model.score(history, users), self.config.popularity_prior
        if not weight:
            return scores
        if isinstance(scores, SparseScores):
            # A log with no times has no "now", so its popularity is of less use.
            prior = (weight if history.timed else weight / 10) * history.trend
            own = 0 if scores.prior is None else self.scale * scores.prior
            return replace(scores, profile=scores.profile * self.scale, prior=prior + own)
        if isinstance(scores, FactorScores):
            lifts = (scores.users - self.mean) * scores.users.any(axis=1, keepdims=True)
            return FactorScores(lifts * (self.scale / weight), scores.items, np.log(history.trend))
        return DenseScores(partial(self._score_densely, history), users, history.n_items)

    def similar_items(self, history: History, items: Codes) -> Scores:
        return self.model.similar_items(history, items)

    def repeats(self, history: History) -> bool:
        return self.model.repeats(history)

    def _score_densely(self, history: History, users: Codes) -> Floats:
        matrix = _as_matrix(self.model.score(history, users), len(users), history.n_items)
        lifts = (matrix - self.mean) * self.scale * matrix.any(axis=1, keepdims=True)
        return lifts / self.config.popularity_prior + np.log(history.trend)


def has_prior(model: Model) -> bool:
    return model.config.popularity_prior > 0 or "popularity_prior" in model.config.undecided


def _as_matrix(scores: Scores, n_users: int, n_items: int) -> Floats:
    if isinstance(scores, DenseScores):
        return scores.score_items(scores.users)
    if isinstance(scores, SparsePlusFactorScores):
        return scores.matrix()
    every_pair = Pairs.grid(n_users, np.arange(n_items, dtype=np.int32))
    return scores.at(every_pair).reshape(n_users, n_items)


def _spread_of_vectors(scores: FactorScores, recency: Floats) -> tuple[Floats, Floats]:
    """The mean vector of recent users, and the standard deviation of each item's scores."""
    weights = recency * scores.users.any(axis=1) + 1e-30
    mean = np.average(scores.users, axis=0, weights=weights).astype(np.float32)
    covariance = np.cov(scores.users.T, aweights=weights, ddof=0).reshape(len(mean), -1)
    return mean, np.sqrt(np.maximum(((scores.items @ covariance) * scores.items).sum(axis=1), 0))
