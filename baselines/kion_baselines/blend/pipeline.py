"""The blend: candidates from several sources, ranked by models trained on past windows."""

from typing import Any

import numpy as np
import polars as pl

from kion_baselines import cache
from kion_baselines.arrays import Codes, Pairs
from kion_baselines.blend.labels import LabelWindows
from kion_baselines.blend.rankers import create_ranker
from kion_baselines.blend.recipe import Recipe
from kion_baselines.blend.sources import FirstStage, Source
from kion_baselines.blend.stage import Block, Stage
from kion_baselines.blend.training import collect_examples
from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.prediction import as_frame
from kion_baselines.registry import create
from kion_baselines.scores import MeanScores, Scores, SparseScores
from kion_baselines.stages import stage
from kion_baselines.validation import Validation
from kion_kit.errors import KionError

# Standardised scores are far smaller, so adding this puts a candidate above all that lack it.
_TIER = 64.0


class Blend(Model):
    """Runs a recipe."""

    Config = Recipe
    config: Recipe

    def __init__(self, **recipe: Any) -> None:
        super().__init__(**recipe)
        config = self.config
        self.rankers = {
            name: create_ranker(name, each, config.seed) for name, each in config.rankers.items()
        }
        self.models = {
            name: create(
                source.model or name, **{"seed": config.seed, **(source.model_extra or {})}
            )
            for name, source in config.sources.items()
        }
        self.predicts_ratings = not self.rankers and all(
            model.predicts_ratings for model in self.models.values()
        )
        self.validation: Validation | None = None

    def stage_on(self, history: History) -> Stage:
        """The sources and features, fitted on a history."""
        repeats, k = self.repeats(history), history.release.manifest.k
        sources = [
            Source(
                name,
                self.models[name],
                each.depth and max(each.depth, k),
                cache.model_key(self.models[name]),
            )
            for name, each in self.config.sources.items()
            if each.when == "always" or repeats
        ]
        if not any(source.depth for source in sources):
            raise KionError("No source proposes candidates. Give one a depth, such as depth = 50.")
        return Stage(FirstStage(sources, history, repeats), self.config.features, history)

    def fit(self, history: History) -> None:
        cache.prune()
        self.stage = self.stage_on(history)
        if not self.rankers:
            return
        self.names = self.stage.names(history)
        windows = LabelWindows(history, self.config, self.stage.first)
        examples, held_out = collect_examples(windows, self.names)
        for name, ranker in self.rankers.items():
            with stage(f"Training {name}"):
                ranker.fit(examples)
        if held_out is not None:
            k = history.release.manifest.k
            scores = self._rank(held_out.block, len(held_out.item_ids), k)
            top = scores.top(k, Pairs.none(len(held_out.user_ids)))[0]
            self.validation = held_out.validation
            self.validation.lists = as_frame(held_out.user_ids, held_out.item_ids, top)

    def score(self, history: History, users: Codes) -> Scores:
        first = self.stage.first
        candidates = first.candidates(history, users)
        if not self.rankers:
            members = [fit.model.score(history, users) for fit in first.fitted.values()]
            return MeanScores(members, candidates.pairs, history.n_items)
        block = self.stage.block(history, candidates, self.names)
        return self._rank(block, history.n_items, history.release.manifest.k)

    def importance(self) -> pl.DataFrame:
        """Each feature's share of each ranker's splits, by their effect; the most used first."""
        shares = {name: ranker.importance() for name, ranker in self.rankers.items()}
        table = pl.DataFrame(
            {name: gains / max(gains.sum(), 1e-30) for name, gains in shares.items()}
        )
        return table.select(pl.Series("feature", self.names), pl.all()).sort(
            pl.sum_horizontal(shares.keys()), descending=True
        )

    def _rank(self, block: Block, n_items: int, k: int) -> Scores:
        """The first ranker orders every candidate, and all of them together order its best."""
        first, *others = self.rankers.values()
        nothing, pairs = np.zeros(n_items, np.float32), block.pairs
        values = pairs.standardised(first.predict(block.values).astype(np.float32)) + _TIER
        if others:
            scores = SparseScores.listed(pairs, values, nothing)
            cutoffs = scores.top(2 * k, Pairs.none(len(block.users)))[1][:, -1]
            is_best = values >= cutoffs[pairs.rows]
            best = block.where(is_best)
            total = first.config.weight * best.pairs.standardised(values[is_best])
            for ranker in others:
                opinion = ranker.predict(best.values).astype(np.float32)
                total += ranker.config.weight * best.pairs.standardised(opinion)
            values[is_best] = best.pairs.standardised(total) + 2 * _TIER
        return SparseScores.listed(pairs, values, nothing)
