"""The blend: a two-stage recommender.

Several models, the sources, propose candidates (candidates.py). The same is done at cut-offs in
the past, where the next events are known (label_windows.py, training_data.py). Rankers learn from
those how to order the candidates (reranking/).
"""

from pathlib import Path
from typing import Any, Self

import polars as pl

from kion_baselines.blend.candidates import CandidateGenerator, Source
from kion_baselines.blend.label_windows import LabelWindows
from kion_baselines.blend.recipe import Recipe, read_recipe
from kion_baselines.blend.reranking.reranker import Reranker
from kion_baselines.blend.training_data import collect_training_data
from kion_baselines.data.arrays import Codes, Floats, Pairs
from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.prediction import as_frame
from kion_baselines.ranking.scores import MeanScores, Scores
from kion_baselines.registry import create
from kion_baselines.runtime import cache
from kion_baselines.validation import Validation
from kion_kit.errors import KionError

_CALIBRATION_USERS = 4096


class Blend(Model):
    """The model that a recipe describes."""

    Config = Recipe
    config: Recipe

    def __init__(self, /, **recipe: Any) -> None:
        super().__init__(**recipe)
        config = self.config
        self.reranker = Reranker(config)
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

    def fit_generator(self, history: History) -> CandidateGenerator:
        """Fit the sources that suit this history, and prepare the features."""
        repeats, k = self.repeats(history), history.release.manifest.k
        sources = []
        for name, source in self.config.sources.items():
            if source.suits(history, repeats):
                model, depth = self.models[name], max(source.depth, k) if source.depth else 0
                sources.append(Source(name, model, depth, cache.key_of(model)))
        if not any(source.depth for source in sources):
            raise KionError("No source proposes candidates. Give one a depth, such as depth = 50.")
        return CandidateGenerator(history, sources, self.config.features, repeats)

    def fit(self, history: History) -> None:
        cache.prune()
        self.generator = generator = self.fit_generator(history)
        if not self.config.rankers:
            return
        reranker, k = self.reranker, history.release.manifest.k
        names = generator.feature_names(history)
        windows = LabelWindows(history, self.config, generator)
        data, held_out = collect_training_data(windows, names)
        reranker.fit(data, names, list(generator.features.by_item), windows.count, k)
        sample = history.targets[:: len(history.targets) // _CALIBRATION_USERS + 1]
        pairs, features = self._candidate_features(history, sample)
        self.item_biases = reranker.item_biases(pairs, features, history.trend, history.timed)
        if held_out is not None:
            pairs, features = held_out.pairs, held_out.features
            biases = reranker.item_biases(pairs, features, held_out.forecast, history.timed)
            top, _ = reranker.rank(pairs, features, biases).top(k, Pairs.none(len(pairs.lengths)))
            self.validation = held_out.validation
            self.validation.lists = as_frame(held_out.user_ids, held_out.item_ids, top)

    def score(self, history: History, users: Codes) -> Scores:
        if self.config.rankers:
            return self.reranker.rank(*self._candidate_features(history, users), self.item_biases)
        members = [source.model.score(history, users) for source in self.generator.fitted.values()]
        return MeanScores(members, self.generator.candidates(history, users).pairs, history.n_items)

    def feature_importance(self) -> pl.DataFrame:
        """Each `feature`, most important first, with its share of each ranker's importance."""
        return self.reranker.feature_importance()

    def _candidate_features(self, history: History, users: Codes) -> tuple[Pairs, Floats]:
        candidates, names = self.generator.candidates(history, users), self.reranker.names
        return candidates.pairs, self.generator.feature_matrix(history, candidates, names)
