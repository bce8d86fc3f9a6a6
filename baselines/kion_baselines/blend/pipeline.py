"""The blend: candidates from several sources, ranked by models trained on past windows."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from kion_baselines import cache
from kion_baselines.arrays import Codes, Floats, Pairs
from kion_baselines.blend.labels import LabelWindows
from kion_baselines.blend.rankers import create_ranker
from kion_baselines.blend.recipe import Recipe
from kion_baselines.blend.screen import Screen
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

    def __init__(self, /, **recipe: Any) -> None:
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
            if each.suits(history, repeats)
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
        k = history.release.manifest.k
        self.screen = None
        if self.config.shortlist is not None:
            with stage("Training the screen"):
                is_score = np.isin(self.names, [f"{name}_score" for name in self.models])
                is_of_item = np.isin(self.names, list(self.stage.features.of_items))
                self.screen = Screen(examples, is_score, is_of_item, windows.count)
                self.shortlist = round(self.config.shortlist * k)
                start = self.screen.predict(examples.pairs, examples.values)
                screened = replace(
                    examples, values=np.vstack([examples.values, start]), start=start
                )
                examples = screened.where(examples.pairs.best(start, self.shortlist))
                del screened
        for name, ranker in self.rankers.items():
            with stage(f"Training {name}"):
                ranker.fit(examples)
        if held_out is not None:
            scores = self._rank(held_out.block, len(held_out.item_ids))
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
        return self._rank(block, history.n_items)

    def importance(self) -> pl.DataFrame:
        """Each feature's share of each ranker's splits, by their effect; the most used first."""
        shares = {name: ranker.importance() for name, ranker in self.rankers.items()}
        table = pl.DataFrame(
            {name: gains / max(gains.sum(), 1e-30) for name, gains in shares.items()}
        )
        return table.select(
            pl.Series("feature", self.names + ["screen"] * bool(self.screen)), pl.all()
        ).sort(pl.sum_horizontal(shares.keys()), descending=True)

    def _rank(self, block: Block, n_items: int) -> Scores:
        pairs = block.pairs
        if self.screen is None:
            scores = self._vote(pairs, block.values, 0) + _TIER
        else:
            start = self.screen.predict(pairs, block.values)
            is_best = pairs.best(start, self.shortlist)
            values = np.empty((len(self.names) + 1, np.count_nonzero(is_best)), np.float32)
            block.values.take(np.flatnonzero(is_best), axis=1, out=values[:-1], mode="clip")
            values[-1] = start[is_best]
            scores = pairs.standardised(start) + _TIER
            scores[is_best] = self._vote(pairs.where(is_best), values, values[-1]) + 2 * _TIER
        return SparseScores.listed(pairs, scores, np.zeros(n_items, np.float32))

    def _vote(self, pairs: Pairs, values: Floats, start: Floats | float) -> Floats:
        total = np.zeros(len(pairs.items), np.float32)
        for ranker in self.rankers.values():
            scores = (ranker.predict(values) + start).astype(np.float32)
            total += ranker.config.weight * pairs.standardised(scores)
        return pairs.standardised(total)
