"""Re-ranking: the pre-ranker shortlists each user's candidates, and the rankers order them.

A few label windows are enough to learn users' tastes, but too few to learn which items will trend.
So a bias for each item calibrates the rankers' scores to the popularity forecast.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from kion_baselines.blend.recipe import Recipe
from kion_baselines.blend.reranking.preranker import LinearPreranker
from kion_baselines.blend.reranking.rankers import create_ranker, fit_in_parallel
from kion_baselines.blend.training_data import TrainingData
from kion_baselines.data.arrays import Floats, Mask, Pairs
from kion_baselines.popularity.softmax import log_softmax
from kion_baselines.runtime.timing import stage

_TIER = 64.0  # This gap keeps the shortlist above other candidates, and those above other items.
_FEW_WINDOWS = 3  # With more label windows than this, the item biases shrink in proportion.
_PSEUDO_COUNT = 3  # An item that only a few users would choose gets a bias near 0.


class Reranker:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.rankers = {
            name: create_ranker(name, each, recipe.seed) for name, each in recipe.rankers.items()
        }
        self.preranker: LinearPreranker | None = None

    def fit(
        self, data: TrainingData, names: list[str], item_features: list[str], windows: int, k: int
    ) -> bool:
        """Train the pre-ranker and the rankers. Return False if they have nothing to learn from.

        `names` lists the features, and `item_features` those that depend on the item alone.
        """
        if not data.is_learnable:
            return False
        self.names = names
        self.bias_weight = min(1, _FEW_WINDOWS / windows)
        if self.recipe.shortlist is not None:
            with stage("Training the pre-ranker"):
                is_score = np.isin(names, [f"{name}_score" for name in self.recipe.sources])
                is_item_feature = np.isin(names, item_features)
                self.preranker = LinearPreranker(data, is_score, is_item_feature, windows)
                self.shortlist = round(self.recipe.shortlist * k)
                initial = self.preranker.predict(data.pairs, data.features)
                features = np.vstack([data.features, initial])
                data = replace(data, features=features, initial_scores=initial)
                data = data.where(data.pairs.best(initial, self.shortlist))
            if not data.is_learnable:  # The shortlist may have lost every positive.
                return False
        with stage("Training the rankers"):
            fit_in_parallel(self.rankers.values(), data)
        return True

    def item_biases(self, pairs: Pairs, features: Floats, forecast: Floats, timed: bool) -> Floats:
        """Calibration needs the pre-ranker's log-probabilities, and a forecast made from times."""
        if self.preranker is None or not timed or not len(pairs.items):
            return np.zeros_like(forecast)
        _, shortlisted, scores = self._predict(pairs, features)
        return self.bias_weight * calibrating_biases(pairs.where(shortlisted), scores, forecast)

    def rank(self, pairs: Pairs, features: Floats, item_biases: Floats) -> Floats:
        """Put the shortlist first, in the rankers' order, and the other candidates after it."""
        initial, shortlisted, scores = self._predict(pairs, features)
        best = pairs.where(shortlisted)
        tiered = pairs.standardised(initial) + _TIER
        tiered[shortlisted] = best.standardised(scores + item_biases[best.items]) + 2 * _TIER
        return tiered

    def feature_importance(self) -> pl.DataFrame:
        gains = {name: ranker.importance() for name, ranker in self.rankers.items()}
        shares = {name: each / max(each.sum(), 1e-30) for name, each in gains.items()}
        names = [*self.names, "preranker"] if self.preranker else self.names
        table = pl.DataFrame({"feature": names, **shares})
        return table.sort(pl.sum_horizontal(shares.keys()), descending=True)

    def _predict(self, pairs: Pairs, features: Floats) -> tuple[Floats, Mask, Floats]:
        """The pre-ranker's scores, a mask of its shortlist, and the rankers' scores of that."""
        initial = np.zeros(len(pairs.items), np.float32)
        shortlisted, inputs = np.ones(len(initial), bool), features
        if self.preranker is not None:
            initial = self.preranker.predict(pairs, features)
            shortlisted = pairs.best(initial, self.shortlist)
            inputs = np.empty((len(features) + 1, np.count_nonzero(shortlisted)), np.float32)
            features.take(np.flatnonzero(shortlisted), axis=1, out=inputs[:-1], mode="clip")
            inputs[-1] = initial[shortlisted]
        scores = [ranker.predict(inputs) for ranker in self.rankers.values()]
        mean = np.average(scores, 0, [ranker.config.weight for ranker in self.rankers.values()])
        return initial, shortlisted, (initial[shortlisted] + mean).astype(np.float32)


def calibrating_biases(pairs: Pairs, scores: Floats, forecast: Floats) -> Floats:
    """The bias for each item with which these users would choose it as often as is forecast.

    It is multiplied by the share of the users who have the item as a candidate, because an item
    that is proposed to few users reflects their taste and not its popularity.
    """
    predicted, expected = (
        np.bincount(pairs.items, np.exp(log_softmax(pairs, logits)), len(forecast))
        for logits in (scores, np.log(forecast[pairs.items]))
    )
    user_share = np.bincount(pairs.items, minlength=len(forecast)) / len(pairs.lengths)
    scale = (predicted @ user_share) / (expected @ user_share + 1e-30)
    ratio = (expected * scale + _PSEUDO_COUNT) / (predicted + _PSEUDO_COUNT)
    return (user_share * np.log(ratio)).astype(np.float32)
