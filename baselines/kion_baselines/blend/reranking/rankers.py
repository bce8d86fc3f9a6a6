"""Gradient-boosted trees from CatBoost and LightGBM, each as a ranker or a classifier."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

from kion_baselines.blend.recipe import RankerConfig
from kion_baselines.blend.reranking.flat_trees import FlatTrees
from kion_baselines.blend.training_data import TrainingData
from kion_baselines.data.arrays import Floats
from kion_baselines.runtime.libraries import import_compiled, lightgbm_threads
from kion_baselines.runtime.workers import cores, in_threads
from kion_kit.errors import KionError


class Ranker(ABC):
    module: ClassVar[str]

    def __init__(self, config: RankerConfig, seed: int) -> None:
        self.config, self.seed = config, seed
        self.overrides: dict[str, Any] = config.model_extra or {}

    @abstractmethod
    def fit(self, library: ModuleType, data: TrainingData, /) -> None: ...

    @abstractmethod
    def predict(self, features: Floats) -> np.ndarray:
        """Score a features × pairs matrix on one thread; blocks of users run in parallel."""

    @abstractmethod
    def importance(self) -> np.ndarray: ...


class CatBoost(Ranker):
    """Ranks with the YetiRank loss, or classifies with log loss."""

    module = "catboost"

    def fit(self, catboost: ModuleType, data: TrainingData) -> None:
        ranks = self.config.objective == "rank"
        parameters = {
            "loss_function": "YetiRank:permutations=1" if ranks else "Logloss",
            "iterations": self.config.trees,
            "learning_rate": 0.08,
            "depth": 5,
            "border_count": 32,
            "random_seed": self.seed,
            "thread_count": cores(),
            "logging_level": "Silent",
            "allow_writing_files": False,
        }
        pool = catboost.Pool(
            data.features.T,
            data.labels,
            baseline=data.initial_scores,
            group_id=data.pairs.rows,
            group_weight=data.weights(self.config.objective),
        )
        try:
            self.model = catboost.CatBoost(parameters | self.overrides).fit(pool)
        except catboost.CatBoostError as error:
            raise KionError(f"CatBoost: {error}") from error

    def predict(self, features: Floats) -> np.ndarray:
        return self.model.predict(features.T, thread_count=1)

    def importance(self) -> np.ndarray:
        return self.model.get_feature_importance(type="PredictionValuesChange")


class LightGBM(Ranker):
    """Ranks with the LambdaRank loss (LambdaMART), or classifies with log loss."""

    module = "lightgbm"

    def fit(self, lightgbm: ModuleType, data: TrainingData) -> None:
        parameters = {
            "objective": "lambdarank" if self.config.objective == "rank" else "binary",
            "learning_rate": 0.06,
            "num_leaves": 15,
            "min_data_in_leaf": int(np.clip(len(data.gains) // 500, 5, 200)),
            "feature_fraction": 0.4,
            "lambda_l2": 10,
            "extra_trees": True,
            "max_bin": 63,
            "bin_construct_sample_cnt": 20_000,
            "seed": self.seed,
            "num_threads": lightgbm_threads(),
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }
        dataset = lightgbm.Dataset(
            data.features.T,
            data.labels,
            init_score=data.initial_scores,
            group=data.pairs.lengths,
            weight=data.weights(self.config.objective),
        )
        try:
            self.model = lightgbm.train(parameters | self.overrides, dataset, self.config.trees)
        except lightgbm.basic.LightGBMError as error:
            raise KionError(f"LightGBM: {error}") from error
        # LightGBM ignores a misspelt parameter, and an alias of one that is set above.
        used = self.model.model_to_string(num_iteration=1)
        if unknown := [name for name in self.overrides if f"[{name}:" not in used]:
            raise KionError(f"LightGBM has no parameter whose main name is {unknown[0]}.")
        self.flat_trees = FlatTrees.of(self.model.dump_model())

    def predict(self, features: Floats) -> np.ndarray:
        if self.flat_trees is not None:
            return self.flat_trees.predict(features)
        return self.model.predict(features.T, raw_score=True, num_threads=1)

    def importance(self) -> np.ndarray:
        return self.model.feature_importance("gain")


def fit_in_parallel(rankers: Iterable[Ranker], data: TrainingData) -> None:
    """Neither library uses every core. Both load first, since imports in threads can deadlock."""
    jobs = [(ranker, import_compiled(ranker.module)) for ranker in rankers]
    list(in_threads(lambda job: job[0].fit(job[1], data), jobs))


def create_ranker(name: str, config: RankerConfig, seed: int) -> Ranker:
    libraries: dict[str, type[Ranker]] = {"catboost": CatBoost, "lightgbm": LightGBM}
    if (library := config.library or name) not in libraries:
        raise KionError(f'[rankers.{name}] needs library = "catboost" or "lightgbm".')
    return libraries[library](config, seed)
