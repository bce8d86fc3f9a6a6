"""CatBoost and LightGBM, each as a ranker or a classifier."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

from kion_baselines.blend.recipe import RankerConfig
from kion_baselines.data.arrays import Floats, Mask, Pairs
from kion_baselines.runtime.libraries import import_compiled
from kion_baselines.runtime.workers import cores, in_threads
from kion_kit.errors import KionError


@dataclass(frozen=True)
class Examples:
    """Candidates with a row of `values` for each feature. Every user has a hit among them."""

    pairs: Pairs
    values: Floats
    gains: Floats
    start: Floats | None = None
    """Scores for the trees to improve on."""

    @property
    def hits(self) -> Floats:
        return (self.gains > 0).astype(np.float32)

    def where(self, keep: Mask) -> "Examples":
        """Only these candidates, of the users who are left with a hit."""
        keep = keep & (self.pairs.totals(self.gains * keep) > 0)[self.pairs.rows]
        pairs = self.pairs.where(keep)
        start = None if self.start is None else self.start[keep]
        return Examples(
            Pairs(np.unique(pairs.starts), pairs.items),
            self.values.compress(keep, axis=1),
            self.gains[keep],
            start,
        )

    def weights(self, objective: str) -> Floats:
        """As in MAP, a hit counts for less when its user has many labels."""
        weights = self.pairs.totals(self.gains)
        if objective == "classify":
            weights /= self.pairs.totals(self.hits)
        return (weights / weights.mean()).astype(np.float32)[self.pairs.rows]


class Ranker(ABC):
    module: ClassVar[str]

    def __init__(self, config: RankerConfig, seed: int) -> None:
        self.config, self.seed = config, seed
        self.overrides: dict[str, Any] = config.model_extra or {}

    @abstractmethod
    def fit(self, library: ModuleType, examples: Examples, /) -> None: ...

    @abstractmethod
    def predict(self, values: Floats) -> np.ndarray:
        """On one thread, since blocks of users are already ranked side by side."""

    @abstractmethod
    def importance(self) -> np.ndarray: ...


class CatBoost(Ranker):
    """YetiRank, or log loss."""

    module = "catboost"

    def fit(self, catboost: ModuleType, examples: Examples) -> None:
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
            examples.values.T,
            examples.hits,
            baseline=examples.start,
            group_id=examples.pairs.rows,
            group_weight=examples.weights(self.config.objective),
        )
        try:
            self.model = catboost.CatBoost(parameters | self.overrides).fit(pool)
        except catboost.CatBoostError as error:
            raise KionError(f"CatBoost: {error}") from error

    def predict(self, values: Floats) -> np.ndarray:
        return self.model.predict(values.T, thread_count=1)

    def importance(self) -> np.ndarray:
        return self.model.get_feature_importance(type="PredictionValuesChange")


class LightGBM(Ranker):
    """LambdaRank, or log loss."""

    module = "lightgbm"

    def fit(self, lightgbm: ModuleType, examples: Examples) -> None:
        parameters = {
            "objective": "lambdarank" if self.config.objective == "rank" else "binary",
            "learning_rate": 0.06,
            "num_leaves": 15,
            "min_data_in_leaf": int(np.clip(len(examples.gains) // 500, 5, 200)),
            "feature_fraction": 0.4,
            "lambda_l2": 10,
            "extra_trees": True,
            "max_bin": 63,
            "bin_construct_sample_cnt": 20_000,
            "seed": self.seed,
            "num_threads": cores(),
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }
        data = lightgbm.Dataset(
            examples.values.T,
            examples.hits,
            init_score=examples.start,
            group=examples.pairs.lengths,
            weight=examples.weights(self.config.objective),
        )
        try:
            self.model = lightgbm.train(parameters | self.overrides, data, self.config.trees)
        except lightgbm.basic.LightGBMError as error:
            raise KionError(f"LightGBM: {error}") from error
        # It passes over a misspelt name in silence, and lets our main name win over an alias.
        used = self.model.model_to_string(num_iteration=1)
        if unknown := [name for name in self.overrides if f"[{name}:" not in used]:
            raise KionError(f"LightGBM has no parameter whose main name is {unknown[0]}.")

    def predict(self, values: Floats) -> np.ndarray:
        return self.model.predict(values.T, raw_score=True, num_threads=1)

    def importance(self) -> np.ndarray:
        return self.model.feature_importance("gain")


def fit_side_by_side(rankers: Iterable[Ranker], examples: Examples) -> None:
    """Neither library keeps every core busy. They are imported first: imports can deadlock."""
    jobs = [(ranker, import_compiled(ranker.module)) for ranker in rankers]
    list(in_threads(lambda job: job[0].fit(job[1], examples), jobs))


def create_ranker(name: str, config: RankerConfig, seed: int) -> Ranker:
    libraries: dict[str, type[Ranker]] = {"catboost": CatBoost, "lightgbm": LightGBM}
    if (library := config.library or name) not in libraries:
        raise KionError(f'[rankers.{name}] needs library = "catboost" or "lightgbm".')
    return libraries[library](config, seed)
