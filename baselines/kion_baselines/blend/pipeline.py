"""The blend: a two-stage recommender.

Several models, the sources, propose candidates (candidates.py). The same is done at cut-offs in
the past, where the next events are known (label_windows.py, training_data.py). Rankers learn from
those how to order the candidates (reranking/).
"""

import sys
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from kion_baselines.blend.candidates import CandidateGenerator
from kion_baselines.blend.fallback import Fallback
from kion_baselines.blend.features import GROUPS
from kion_baselines.blend.features.own import load_function
from kion_baselines.blend.label_windows import LabelWindows
from kion_baselines.blend.recipe import Recipe, read_recipe
from kion_baselines.blend.reranking.reranker import Reranker
from kion_baselines.blend.source_selection import select_sources
from kion_baselines.blend.training_data import ValidationData, collect_training_data
from kion_baselines.data.arrays import Codes, Floats, Pairs
from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.models.registry import create, unobtainable_library
from kion_baselines.prediction import as_frame, blocks
from kion_baselines.ranking.scores import MeanScores, Scores, SparseScores
from kion_baselines.runtime import cache
from kion_baselines.validation.cuts import Validation
from kion_kit.errors import KionError

_CALIBRATION_USERS = 4096
_NOTHING_TO_LEARN = (
    "Note: The rankers have nothing to learn from in these {events:,} events, because no past "
    "window has both hits and misses among its best candidates. The blend ranks by the mean of "
    "its sources' scores instead."
)

_LEFT_OUT = (
    "Note: The blend runs without its source {source}, because {library} cannot be installed on "
    "this kind of computer. Its score can differ from the score on Linux."
)


class Blend(Model):
    """The model that a recipe describes."""

    Config = Recipe
    config: Recipe

    def __init__(self, /, **recipe: Any) -> None:
        super().__init__(**recipe)
        config = self.config
        self.reranker = Reranker(config)
        shared = {"seed": config.seed} | ({"textbook": True} if config.textbook else {})
        self.models = {}
        self.missing_libraries = {}
        """The sources that are left out on this platform, each with the library that it needs."""
        for name, source in config.sources.items():
            model = name if source.model is None else source.model
            if library := unobtainable_library(model):
                self.missing_libraries[name] = library
            else:
                self.models[name] = create(model, **shared | (source.model_extra or {}))
        self.features = [
            each if isinstance(each, str) and each in GROUPS else load_function(each)
            for each in config.features
        ]
        self.reranks = False
        """Whether the rankers are trained. Without them, the sources' scores are averaged."""
        self.predicts_ratings = not config.rankers and all(
            model.predicts_ratings for model in self.models.values()
        )
        self.validation: Validation | None = None

    @classmethod
    def from_file(cls, path: Path, parameters: dict[str, Any]) -> Self:
        return cls(**read_recipe(path, parameters))

    def with_parameters(self, **parameters: Any) -> Self:
        return type(self)(**self.config.as_given() | parameters)

    def repeats(self, history: History) -> bool:
        """Where users repeat at all, seen items can be candidates, and the rankers decide."""
        return history.ever_repeats if self.config.repeats is None else self.config.repeats

    def fit_generator(self, history: History) -> CandidateGenerator:
        """Fit the sources that suit this history, and prepare the features."""
        for name, library in self.missing_libraries.items():
            print(_LEFT_OUT.format(source=name, library=library), file=sys.stderr)
        repeats = self.repeats(history)
        sources, self.chosen = select_sources(self.config, self.models, history, repeats)
        if not any(source.depth for source in sources):
            raise KionError("No source proposes candidates. Give one a depth, such as depth = 50.")
        generator = CandidateGenerator(history, sources, self.features, repeats)
        generator.precompute_own_features(history, blocks(_expected_users(history)))
        return generator

    def fit(self, history: History) -> None:
        cache.prune()
        self.generator = generator = self.fit_generator(history)
        self.reranks, self.validation = False, None
        if not self.config.rankers:
            return
        recipe, k = self.config.scaled_for(history), history.release.manifest.k
        self.reranker = reranker = Reranker(recipe)
        names = generator.feature_names(history)
        windows = LabelWindows(history, recipe, generator)
        data, held_out = collect_training_data(windows, names)
        item_features = generator.item_feature_names()
        if data is None or not reranker.fit(data, names, item_features, windows.used, k):
            print(_NOTHING_TO_LEARN.format(events=len(history.items)), file=sys.stderr)
            return
        self.reranks = True
        users = _expected_users(history)
        sample = users[:: len(users) // _CALIBRATION_USERS + 1]
        candidates = generator.candidates(history, sample)
        features = generator.feature_matrix(history, candidates, names)
        self.item_biases = reranker.item_biases(
            candidates.pairs, features, history.trend, history.timed
        )
        self._choose_fallback(history, held_out)

    def _choose_fallback(self, history: History, held_out: ValidationData | None) -> None:
        """Validate the rankers beside the sources, and keep the lists that the blend would give."""
        proposers = [source.name for source in self.generator.sources if source.depth]
        if held_out is None:
            self.fallback = Fallback.choose(history, None, proposers)
            return
        candidates, self.validation = held_out.candidates, held_out.validation
        pairs, features, k = candidates.pairs, held_out.features, history.release.manifest.k

        def lists(scores: Floats) -> pl.DataFrame:
            listed = SparseScores.listed(
                pairs, scores, np.zeros(len(held_out.item_ids), np.float32)
            )
            top, _ = listed.top(k, Pairs.none(len(pairs.lengths)))
            return as_frame(held_out.user_ids, held_out.item_ids, top)

        biases = self.reranker.item_biases(pairs, features, held_out.forecast, history.timed)
        scores = self.reranker.rank(pairs, features, biases)
        self.validation.lists = lists(scores)
        self.fallback = fallback = Fallback.choose(history, self.validation, proposers)
        scores = fallback.apply(scores, candidates.scores, pairs, held_out.is_cold)
        self.validation.lists = lists(scores)
        if fallback.source:
            self.chosen["fallback"] = f"{fallback.weight:.0%} {fallback.source}"
        if fallback.cold_source:
            self.chosen["cold users"] = fallback.cold_source

    def score(self, history: History, users: Codes) -> Scores:
        candidates = self.generator.candidates(history, users)
        pairs = candidates.pairs
        if self.reranks:
            features = self.generator.feature_matrix(history, candidates, self.reranker.names)
            scores = self.reranker.rank(pairs, features, self.item_biases)
            scores = self.fallback.apply(scores, candidates.scores, pairs, users >= history.n_hot)
            return SparseScores.listed(pairs, scores, np.zeros(history.n_items, np.float32))
        members = [source.model.score(history, users) for source in self.generator.fitted.values()]
        return MeanScores(members, pairs, history.n_items)

    def feature_importance(self) -> pl.DataFrame:
        """Each `feature`, most important first, with its share of each ranker's importance."""
        if not self.reranks:
            raise KionError("This blend has no trained rankers, so it has no feature importance.")
        return self.reranker.feature_importance()


def _expected_users(history: History) -> Codes:
    """The users who will be asked about: the targets, or else a sample of recent users."""
    return history.targets if len(history.targets) else history.recent_users(_CALIBRATION_USERS)
