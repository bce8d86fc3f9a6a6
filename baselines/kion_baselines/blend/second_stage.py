"""The second stage: a screen shortlists each user's candidates, and the rankers order them."""

from dataclasses import replace

import numpy as np
import polars as pl

from kion_baselines.blend.balance import balancing_offsets
from kion_baselines.blend.rankers import Examples, create_ranker, fit_side_by_side
from kion_baselines.blend.recipe import Recipe
from kion_baselines.blend.screen import Screen
from kion_baselines.blend.stage import Block
from kion_baselines.data.arrays import Floats, Mask
from kion_baselines.ranking.scores import Scores, SparseScores
from kion_baselines.runtime.timing import stage

# Standardised scores are far smaller, so adding this puts a candidate above all that lack it.
_TIER = 64.0
# With more label windows than these, the rankers' own view of popularity counts more and more.
_FEW_WINDOWS = 3


class SecondStage:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.rankers = {
            name: create_ranker(name, each, recipe.seed) for name, each in recipe.rankers.items()
        }
        self.screen: Screen | None = None

    def fit(
        self, examples: Examples, names: list[str], of_items: list[str], windows: int, k: int
    ) -> None:
        """`names` are the examples' features, and `of_items` those that are alike for all users."""
        self.names = names
        self.balance = min(1, _FEW_WINDOWS / windows)
        if self.recipe.shortlist is not None:
            with stage("Training the screen"):
                is_score = np.isin(names, [f"{name}_score" for name in self.recipe.sources])
                self.screen = Screen(examples, is_score, np.isin(names, of_items), windows)
                self.shortlist = round(self.recipe.shortlist * k)
                start = self.screen.predict(examples.pairs, examples.values)
                values = np.vstack([examples.values, start])
                examples = replace(examples, values=values, start=start)
                examples = examples.where(examples.pairs.best(start, self.shortlist))
        with stage("Training the rankers"):
            fit_side_by_side(self.rankers.values(), examples)

    def offsets(self, block: Block, forecast: Floats, timed: bool) -> Floats:
        """For each item. Only a screen's scores are log-chances, and only times give a forecast."""
        if self.screen is None or not timed or not len(block.pairs.items):
            return np.zeros_like(forecast)
        _, is_best, scores = self._shortlisted(block)
        return self.balance * balancing_offsets(block.pairs.where(is_best), scores, forecast)

    def rank(self, block: Block, offsets: Floats) -> Scores:
        start, is_best, scores = self._shortlisted(block)
        best = block.pairs.where(is_best)
        tiered = block.pairs.standardised(start) + _TIER
        tiered[is_best] = best.standardised(scores + offsets[best.items]) + 2 * _TIER
        return SparseScores.listed(block.pairs, tiered, np.zeros_like(offsets))

    def importance(self) -> pl.DataFrame:
        """Each feature's share of each ranker's splits, by their effect; the most used first."""
        gains = {name: ranker.importance() for name, ranker in self.rankers.items()}
        shares = {name: each / max(each.sum(), 1e-30) for name, each in gains.items()}
        table = pl.DataFrame({"feature": self.names + ["screen"] * bool(self.screen), **shares})
        return table.sort(pl.sum_horizontal(shares.keys()), descending=True)

    def _shortlisted(self, block: Block) -> tuple[Floats, Mask, Floats]:
        """The screen's scores, which candidates it keeps, and the rankers' scores of those."""
        start = np.zeros(len(block.pairs.items), np.float32)
        is_best, values = np.ones(len(start), bool), block.values
        if self.screen is not None:
            start = self.screen.predict(block.pairs, block.values)
            is_best = block.pairs.best(start, self.shortlist)
            values = np.empty((len(self.names) + 1, np.count_nonzero(is_best)), np.float32)
            block.values.take(np.flatnonzero(is_best), axis=1, out=values[:-1], mode="clip")
            values[-1] = start[is_best]
        votes = [ranker.predict(values) for ranker in self.rankers.values()]
        mean = np.average(votes, 0, [ranker.config.weight for ranker in self.rankers.values()])
        return start, is_best, (start[is_best] + mean).astype(np.float32)
