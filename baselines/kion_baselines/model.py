"""The interface of every model: fit on a history, then score blocks of its users."""

import copy
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import ValidationError

from kion_baselines.data.arrays import Codes
from kion_baselines.history import History
from kion_baselines.parameters import ModelConfig
from kion_baselines.ranking.scores import DenseScores, Scores
from kion_kit.errors import KionError
from kion_kit.manifest import describe


class Model(ABC):
    """Excluding seen items, breaking ties and taking the top k are done outside the model.

    A fitted model is pickled for the cache and for clusters, so it should not keep the history.
    `score` is called from several threads at once.
    """

    Config: ClassVar[type[ModelConfig]] = ModelConfig
    predicts_ratings = False
    """Whether scores are on the scale of the log's ratings, so that they have an RMSE."""
    score_scale: Literal["share", "log_lift", "unknown"] = "unknown"
    """What the scores mean, which tells the popularity prior how to add itself to them."""
    chosen: dict[str, Any] = {}
    """The values that were chosen for the `auto` parameters, once the model is fitted."""
    _fitted_on: str | None = None

    def __init__(self, /, **parameters: Any) -> None:
        self.config: Any = self._validated(parameters)

    def __init_subclass__(cls) -> None:
        # Codes mean nothing in another history, and compiled loops do not check their bounds.
        for name in {"score", "score_items", "similar_items"} & vars(cls).keys() | {"fit"}:
            method = getattr(cls, name)
            if method is not Model.fit and not hasattr(method, "is_tied"):
                setattr(cls, name, _tied_to_one_history(method, records=name == "fit"))

    @abstractmethod
    def fit(self, history: History) -> None: ...

    @abstractmethod
    def score(self, history: History, users: Codes) -> Scores:
        """Score every item for these users of the history that it was fitted on, cold ones too."""

    def similar_items(self, history: History, items: Codes) -> Scores:
        """Score every item by its similarity to each of `items`."""
        raise KionError(f"{type(self).__name__} has no similarity of items. Try itemknn or als.")

    def repeats(self, history: History) -> bool:
        """Whether a user may be given items that they have seen."""
        return history.repeats if self.config.repeats is None else self.config.repeats

    def with_parameters(self, **parameters: Any) -> Self:
        """An independent copy, with these parameters changed."""
        other = copy.deepcopy(self)
        other.config = self._validated(other.config.as_given() | parameters)
        return other

    def rescored_with(self, **parameters: Any) -> Self:
        """The same fit, with changes to parameters that only `score` reads."""
        other = copy.copy(self)
        other.config = self.config.model_copy(update=parameters)
        return other

    def check_history(self, history: History) -> None:
        """Refuse any history but the one that the model was fitted on."""
        if self._fitted_on != history.coding:
            state = "was fitted on another history" if self._fitted_on else "is not fitted"
            raise KionError(
                f"This {type(self).__name__} {state}. Fit it on this history, or use "
                "kion_baselines.fit, which keeps a model together with its data."
            )

    def _validated(self, parameters: dict[str, Any]) -> ModelConfig:
        try:
            return self.Config(**parameters)
        except ValidationError as error:
            known = ", ".join(self.Config.model_fields)
            raise KionError(
                f"{type(self).__name__}: {describe(error)}. Its parameters are: {known}."
            ) from error


def _tied_to_one_history(method: Callable[..., Any], records: bool) -> Callable[..., Any]:
    @functools.wraps(method)
    def tied(model: Model, history: History, *arguments: Any, **options: Any) -> Any:
        if records:
            model._fitted_on = history.coding
        model.check_history(history)
        return method(model, history, *arguments, **options)

    vars(tied)["is_tied"] = True
    return tied


class DenseModel(Model):
    """The simplest kind to write: it returns a plain matrix."""

    @abstractmethod
    def score_items(self, history: History, users: Codes) -> np.ndarray:
        """A len(users) × history.n_items matrix, higher being better."""

    def score(self, history: History, users: Codes) -> Scores:
        return DenseScores(functools.partial(self.score_items, history), users, history.n_items)
