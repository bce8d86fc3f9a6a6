"""A model's parameters, and how to declare one that is chosen on validation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from pydantic import ConfigDict, Field, ModelWrapValidatorHandler, model_validator

from kion_baselines.history import History
from kion_kit.manifest import Settings

AUTO = "auto"
_MANY_USERS = 10_000
Choices = Sequence[Any] | Callable[[History], Sequence[Any]]


@dataclass(frozen=True, eq=False)
class Search:
    """The values to try for one parameter."""

    choices: Choices
    refit: bool
    by_default: bool

    def choices_for(self, history: History) -> list[Any]:
        return list(self.choices(history) if callable(self.choices) else self.choices)


def auto(
    start: Any, choices: Choices, *, refit: bool = True, by_default: bool = True, **limits: Any
) -> Any:
    """A parameter that is `start`, unless one of `choices` does clearly better on validation.

    List the choices in order, as the search moves from one to its neighbour. With `refit=False`,
    `fit` must not read the parameter: every choice is then tried by scoring again. With
    `by_default=False` the search runs only if the user sets the parameter to "auto". `limits`
    are those of `pydantic.Field`, such as `ge=1`.
    """
    field = Field(default=start, **limits)
    field.metadata.append(Search(choices, refit, by_default))
    return field


def prior_weight(start: float, by_default: bool = True) -> Any:
    """The declaration of `popularity_prior`, for a model that changes its default."""
    return auto(start, [0, 0.05, 0.1, 0.2, 0.5, 1, 2], refit=False, by_default=by_default, ge=0)


def _either_if_users_repeat(history: History) -> list[bool]:
    return [not history.repeats] if history.ever_repeats else []


class ModelConfig(Settings):
    """A model's parameters. The string under each one is what `kion models` prints."""

    model_config = ConfigDict(use_attribute_docstrings=True)
    as_published: ClassVar[dict[str, Any]] = {}
    """The parameters that `textbook` sets, besides `popularity_prior=0`."""
    for_large_holdouts: ClassVar[dict[str, Any]] = {}
    """Starting values for a contest that is cut by a holdout and has many users. A larger model
    and longer training pay there, and not in windows of time, where popularity decides more."""

    seed: int = Field(default=0, ge=0, lt=2**31)
    """The random seed."""
    repeats: bool | None = auto(None, _either_if_users_repeat, refit=False)
    """Whether items that a user has seen may be recommended."""
    popularity_prior: float = prior_weight(0, by_default=False)
    """The weight of the popularity forecast beside the model's own scores; 0 switches it off."""
    textbook: bool = False
    """Run the algorithm as it was published: no popularity prior, no changes and no search."""
    trials: int | None = Field(default=None, ge=0, le=1000)
    """The most settings to fit when choosing `auto` parameters: by default 12, or fewer on a large
    log. At 1 only those that need no refit are chosen, and at 0 all keep their starting values."""

    _undecided: tuple[str, ...] = ()

    @model_validator(mode="wrap")
    @classmethod
    def _resolve(cls, values: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(values, dict):
            return validate(values)
        if textbook := values.get("textbook"):
            values = {"popularity_prior": 0, **cls.as_published, **values}
        undecided = tuple(
            name
            for name, search in cls.searches().items()
            if (_is_auto(values[name]) if name in values else search.by_default and not textbook)
        )
        config = validate({name: values[name] for name in values if name not in undecided})
        config._undecided = undecided
        return config

    @classmethod
    def searches(cls) -> dict[str, Search]:
        """Every parameter that can be `auto`."""
        return {
            name: each
            for name, field in cls.model_fields.items()
            for each in field.metadata
            if isinstance(each, Search)
        }

    @property
    def undecided(self) -> tuple[str, ...]:
        """The parameters that are `auto`. Until they are chosen, each has its starting value."""
        return self._undecided

    def scaled_up_for(self, history: History) -> dict[str, Any]:
        """Those of `for_large_holdouts` that apply to this history and that nobody has set."""
        is_large_holdout = not history.timed and history.n_hot >= _MANY_USERS
        if not is_large_holdout or self.textbook or self.trials in (0, 1):
            return {}
        given = self.model_fields_set
        return {name: value for name, value in self.for_large_holdouts.items() if name not in given}

    def as_given(self) -> dict[str, Any]:
        """The parameters that make this config again."""
        given = {name: value for name, value in self if name in self.model_fields_set}
        asked = (name for name in self.undecided if not self.searches()[name].by_default)
        return given | dict.fromkeys(asked, AUTO)


def _is_auto(value: object) -> bool:
    return isinstance(value, str) and value == AUTO
