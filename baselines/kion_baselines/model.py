"""The interface of every model: fit on a history, then score blocks of its users."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any, ClassVar

import numpy as np
from pydantic import ConfigDict, Field, ValidationError

from kion_baselines.data.arrays import Codes
from kion_baselines.history import History
from kion_baselines.ranking.scores import DenseScores, Scores
from kion_kit.errors import KionError
from kion_kit.manifest import Settings, describe


class ModelConfig(Settings):
    """A model's parameters. The string under each one is what `kion models` prints."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    seed: int = Field(default=0, ge=0, lt=2**31)
    """Decides every random choice."""
    repeats: bool | None = None
    """Whether items that a user has seen may be recommended; by default, if users repeat."""


class Model(ABC):
    """Seen items, ties and top-k are handled outside, alike for all models.

    A fitted model is pickled for the cache and for clusters, so it should not keep the history.
    `score` is called from several threads at once.
    """

    Config: ClassVar[type[ModelConfig]] = ModelConfig
    textbook: ClassVar[dict[str, Any]] = {}
    """The parameters that switch off time-awareness and give the model as published."""
    predicts_ratings = False
    """Whether scores are on the scale of the log's ratings, so that they have an RMSE."""

    def __init__(self, /, **parameters: Any) -> None:
        try:
            self.config: Any = self.Config(**parameters)
        except ValidationError as error:
            known = ", ".join(self.Config.model_fields)
            raise KionError(
                f"{type(self).__name__}: {describe(error)}. Its parameters are: {known}."
            ) from error

    @abstractmethod
    def fit(self, history: History) -> None: ...

    @abstractmethod
    def score(self, history: History, users: Codes) -> Scores:
        """Score every item for these users of the history that it was fitted on, cold ones too."""

    def repeats(self, history: History) -> bool:
        """Whether a user may be given items that they have seen."""
        return history.repeats if self.config.repeats is None else self.config.repeats


class DenseModel(Model):
    """The simplest kind to write: it returns a plain matrix."""

    @abstractmethod
    def score_items(self, history: History, users: Codes) -> np.ndarray:
        """A len(users) × history.n_items matrix, higher being better."""

    def score(self, history: History, users: Codes) -> Scores:
        return DenseScores(partial(self.score_items, history), users, history.n_items)
