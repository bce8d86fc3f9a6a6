"""A recipe: the TOML file that names a blend's sources, features and rankers."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, ConfigDict, Field

from kion_baselines.blend.features import GROUPS
from kion_baselines.history import History
from kion_baselines.model import ModelConfig
from kion_kit.errors import KionError
from kion_kit.manifest import Settings


class SourceConfig(Settings):
    """A `[sources.NAME]` table. Any other key is a parameter of the model."""

    model_config = ConfigDict(extra="allow")

    model: Any = None
    """A model's name, import path or instance; by default NAME."""
    depth: int = Field(default=0, ge=0, le=2000)
    """The number of candidates to propose, raised to k. At 0 the source only scores candidates."""
    when: Literal["always", "repeats"] = "always"
    """With `repeats`, the source is used only in logs whose users come back to items."""
    most_events: int | None = Field(default=None, ge=1)
    """The source is skipped in logs with more events than this, to save time."""

    def suits(self, history: History, repeats: bool) -> bool:
        affordable = self.most_events is None or len(history.items) <= self.most_events
        return affordable and (repeats or self.when == "always")


class RankerConfig(Settings):
    """A `[rankers.NAME]` table. Any other key goes to the library as it is."""

    model_config = ConfigDict(extra="allow")

    library: Literal["catboost", "lightgbm"] | None = None
    """The gradient boosting library; by default NAME."""
    objective: Literal["rank", "classify"] = "rank"
    trees: int = Field(default=100, ge=1)
    weight: float = Field(default=1, gt=0)
    """Its weight in the average of the rankers' scores."""


def _check_feature(feature: Any) -> Any:
    if callable(feature) or (
        isinstance(feature, str) and (feature in GROUPS or ":" in feature[1:])
    ):
        return feature
    raise ValueError(
        f"there are no features called {feature!r}, only {', '.join(GROUPS)}, "
        "and your own as file.py:function"
    )


class Recipe(ModelConfig):
    description: str = ""
    """One line for `kion models`."""
    sources: dict[str, SourceConfig] = Field(min_length=1)
    """The models that propose and score candidates."""
    features: list[Annotated[Any, AfterValidator(_check_feature)]] = []
    """Feature groups and your own feature functions, used besides the sources' scores."""
    rankers: dict[str, RankerConfig] = {}
    """The rankers, whose scores are averaged. With none, the sources' scores are averaged."""
    shortlist: float | None = Field(default=None, ge=1)
    """The linear pre-ranker keeps this many times k candidates for the rankers."""
    label_windows: int = Field(default=16, ge=1)
    """The most past windows to take labels from."""
    label_users: int = Field(default=12_000, ge=1)
    """The most users to take labels from, over all those windows."""
    label_events: int = Field(default=9_000_000, ge=1)
    """The most events to refit the sources on, summed over windows. It never cuts below two."""


def read_recipe(path: Path, parameters: dict[str, Any]) -> dict[str, Any]:
    """Read a recipe's fields, and override them with `parameters` like `sources.popular.depth`."""
    try:
        fields = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise KionError(f"{path} is not valid TOML: {error}") from error
    sources = fields.get("sources")
    for source in sources.values() if isinstance(sources, dict) else ():
        if isinstance(source, dict) and "model" in source:
            source["model"] = _beside(path, source["model"])
    if isinstance(fields.get("features"), list):
        fields["features"] = [_beside(path, feature) for feature in fields["features"]]
    for dotted, value in parameters.items():
        *tables, key = dotted.split(".")
        table = fields
        for name in tables:
            table = table.setdefault(name, {})
            if not isinstance(table, dict):
                raise KionError(f"{dotted}: {name} is not a table of the recipe.")
        table[key] = value
    return fields


def _beside(recipe: Path, value: Any) -> Any:
    """A `file.py:name` in a recipe is relative to the recipe's folder."""
    names_a_file = isinstance(value, str) and ".py:" in value.lower()
    return str(recipe.parent / value) if names_a_file else value
