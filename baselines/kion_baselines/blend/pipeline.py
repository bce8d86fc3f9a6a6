"""The blend: candidates from several sources, ranked by models trained on past windows."""

from pathlib import Path
from typing import Any, Self

from kion_baselines.blend.labels import LabelWindows
from kion_baselines.blend.recipe import Recipe, read_recipe
from kion_baselines.blend.second_stage import SecondStage
from kion_baselines.blend.sources import FirstStage, Source
from kion_baselines.blend.stage import Block, Stage
from kion_baselines.blend.training import collect_examples
from kion_baselines.data.arrays import Codes, Pairs
from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.prediction import as_frame
from kion_baselines.ranking.scores import MeanScores, Scores
from kion_baselines.registry import create
from kion_baselines.runtime import cache
from kion_baselines.validation import Validation
from kion_kit.errors import KionError

_BALANCED_USERS = 4096


class Blend(Model):
    """Runs a recipe."""

    Config = Recipe
    config: Recipe

    def __init__(self, /, **recipe: Any) -> None:
        super().__init__(**recipe)
        config = self.config
        self.second = SecondStage(config)
        shared = {"seed": config.seed} | ({"textbook": True} if config.textbook else {})
        self.models = {
            name: create(source.model or name, **shared | (source.model_extra or {}))
            for name, source in config.sources.items()
        }
        self.predicts_ratings = not config.rankers and all(
            model.predicts_ratings for model in self.models.values()
        )
        self.validation: Validation | None = None

    @classmethod
    def from_file(cls, path: Path, parameters: dict[str, Any]) -> Self:
        return cls(**read_recipe(path, parameters))

    def with_parameters(self, **parameters: Any) -> Self:
        return type(self)(**dict(self.config) | parameters)

    def stage_on(self, history: History) -> Stage:
        """The sources and features, fitted on a history."""
        repeats, k = self.repeats(history), history.release.manifest.k
        sources = [
            Source(
                name,
                self.models[name],
                each.depth and max(each.depth, k),
                cache.key_of(self.models[name]),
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
        if not self.config.rankers:
            return
        second, k = self.second, history.release.manifest.k
        names = self.stage.names(history)
        windows = LabelWindows(history, self.config, self.stage.first)
        examples, held_out = collect_examples(windows, names)
        second.fit(examples, names, list(self.stage.features.of_items), windows.count, k)
        sample = history.targets[:: len(history.targets) // _BALANCED_USERS + 1]
        self.offsets = second.offsets(self._block(history, sample), history.trend, history.timed)
        if held_out is not None:
            block = held_out.block
            scores = second.rank(block, second.offsets(block, held_out.trend, history.timed))
            top = scores.top(k, Pairs.none(len(block.users)))[0]
            self.validation = held_out.validation
            self.validation.lists = as_frame(held_out.user_ids, held_out.item_ids, top)

    def score(self, history: History, users: Codes) -> Scores:
        if self.config.rankers:
            return self.second.rank(self._block(history, users), self.offsets)
        first = self.stage.first
        members = [fit.model.score(history, users) for fit in first.fitted.values()]
        return MeanScores(members, first.candidates(history, users).pairs, history.n_items)

    def _block(self, history: History, users: Codes) -> Block:
        candidates = self.stage.first.candidates(history, users)
        return self.stage.block(history, candidates, self.second.names)
