"""A recipe: the TOML file that names a blend's sources, features and rankers."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field

from kion_baselines.blend.features import GROUPS
from kion_baselines.history import History
from kion_baselines.parameters import ModelConfig
from kion_baselines.runtime.user_code import beside, read_toml
from kion_kit.errors import KionError
from kion_kit.manifest import Settings


class SourceConfig(Settings):
    """A `[sources.NAME]` table. Any other key is a parameter of the model."""

    model_config = ConfigDict(extra="allow", use_attribute_docstrings=True)

    model: Any = None
    """A model's name, import path or instance; by default NAME."""
    depth: int = Field(default=0, ge=0, le=2000)
    """The number of candidates to propose, raised to k. At 0 the source only scores candidates."""
    when: Literal["always", "repeats", "positions", "best"] = "always"
    """With `repeats`, the source is used only in logs whose users come back to items. With
    `positions`, only in logs that have positions and item tags. With `best`, only if it is among
    the recipe's `best_sources` on validation."""
    most_windows: int | None = Field(default=None, ge=1)
    """The source is skipped in logs with more past windows than this, since each needs a refit."""
    most_events: int | None = Field(default=None, ge=1)
    """The source is skipped in logs with more events than this, to save time."""

    def suits(self, history: History, repeats: bool) -> bool:
        affordable = self.most_events is None or len(history.items) <= self.most_events
        affordable &= self.most_windows is None or history.past_windows <= self.most_windows
        if self.when == "positions":
            has_positions = history.release.manifest.columns.position is not None
            return affordable and has_positions and bool(history.item_attributes.tags)
        return affordable and (repeats or self.when != "repeats")


class RankerConfig(Settings):
    """A `[rankers.NAME]` table. Any other key goes to the library as it is."""

    model_config = ConfigDict(extra="allow", use_attribute_docstrings=True)

    library: Literal["catboost", "lightgbm"] | None = None
    """The gradient boosting library; by default NAME."""
    objective: Literal["rank", "classify"] = "rank"
    """`rank` is YetiRank or LambdaRank, and `classify` is log loss."""
    trees: int = Field(default=100, ge=1)
    """The number of boosting rounds."""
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
    best_sources: int = Field(default=2, ge=1)
    """How many of the sources with `when = "best"` are used."""
    repeats: bool | None = None
    """Whether seen items may be candidates; by default, if users repeat at all."""
    features: list[Annotated[Any, AfterValidator(_check_feature)]] = []
    """Feature groups and your own feature functions, used besides the sources' scores."""
    rankers: dict[str, RankerConfig] = {}
    """The rankers, whose scores are averaged. With none, the sources' scores are averaged."""
    shortlist: float | None = Field(default=None, ge=1)
    """The linear pre-ranker keeps this many times k candidates for the rankers."""
    label_windows: int = Field(default=16, ge=1)
    """The most past windows to take labels from."""
    label_users: int = Field(default=12_000, ge=1)
    """About how many users to take labels from, over all those windows. Only a user with a hit
    among their candidates counts, since the others teach a ranker nothing."""
    label_events: int = Field(default=9_000_000, ge=1)
    """The most events to refit the sources on, summed over windows. It never cuts below two."""
    holdout_multiplier: int = Field(default=1, ge=1, le=100)
    """Multiplies `label_users` and the trees in a contest that is cut by a holdout. There the
    labels are like the hidden ones, while in time more trees would memorise the past windows."""

    def scaled_for(self, history: History) -> Self:
        factor = 1 if history.timed else self.holdout_multiplier
        rankers = {
            name: ranker.model_copy(update={"trees": ranker.trees * factor})
            for name, ranker in self.rankers.items()
        }
        return self.model_copy(
            update={"rankers": rankers, "label_users": self.label_users * factor}
        )


def read_recipe(path: Path, parameters: dict[str, Any]) -> dict[str, Any]:
    """Read a recipe's fields, and override them with `parameters` like `sources.popular.depth`."""
    fields = read_toml(path)
    sources = fields.get("sources")
    for source in sources.values() if isinstance(sources, dict) else ():
        if isinstance(source, dict) and "model" in source:
            source["model"] = beside(path, source["model"])
    if isinstance(fields.get("features"), list):
        fields["features"] = [beside(path, feature) for feature in fields["features"]]
    for dotted, value in parameters.items():
        *tables, key = dotted.split(".")
        table = fields
        for name in tables:
            table = table.setdefault(name, {})
            if not isinstance(table, dict):
                raise KionError(f"{dotted}: {name} is not a table of the recipe.")
        table[key] = value
    return fields
