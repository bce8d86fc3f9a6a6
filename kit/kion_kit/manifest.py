"""`competition.toml`: the rules by which a release was cut and will be scored."""

import tomllib
from pathlib import Path
from typing import Literal, Self

import polars as pl
import tomli_w
from pydantic import BaseModel, ConfigDict, Field, NaiveDatetime, ValidationError

from kion_kit.errors import KionError
from kion_kit.support.windows import Window

FORMAT = 1
MAX_K = 500
BOARDS = ("public", "private")

Metric = Literal["map", "ndcg", "recall", "pooled_recall", "precision", "hit_rate", "mrr"]


class Settings(BaseModel):
    """Values that are checked once and never change; a misspelt name is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def describe(error: ValidationError) -> str:
    """Pydantic's complaints on one line."""
    return "; ".join(
        f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ")
        for problem in error.errors()
    )


class Columns(Settings):
    """Which column of `interactions.csv` plays each role, where one does."""

    time: str | None = None
    weight: str | None = None
    duration: str | None = None
    watched: str | None = None
    """The share of the item that was watched, 0 to 100."""
    rating: str | None = None
    position: str | None = None

    def types(self) -> dict[str, pl.DataType]:
        """The type in memory of each column that has a role."""
        special = {"time": pl.Datetime("ms"), "position": pl.Int64()}
        return {name: special.get(role, pl.Float64()) for role, name in self if name}


class Period(Settings):
    """The instants from `start` up to but not including `end`, in UTC."""

    start: NaiveDatetime
    end: NaiveDatetime


class HoldoutRule(Settings):
    """How a log with no times hides part of each target user's items."""

    keep: int | None = Field(default=None, ge=0)
    """Keep each target's first so many items by position, instead of hiding a random share."""
    leave_last: int | None = Field(default=None, ge=1)
    """Hide each target's last so many events, instead of a random share."""
    hide_share: float = Field(default=0.2, gt=0, lt=1)
    target_share: float = Field(default=1.0, gt=0, le=1)
    empty_share: float = Field(default=0.0, ge=0, le=1)
    """The share of targets who keep no item."""
    untitled_share: float = Field(default=0.0, ge=0, le=1)
    """The share of targets who lose their `title`; never those who keep no item."""

    @property
    def is_random(self) -> bool:
        """Whether hidden events are drawn from anywhere in a history, and not from its end."""
        return self.keep is None and self.leave_last is None


class Manifest(Settings):
    format: int = FORMAT
    name: str = "Competition"
    simulated: bool = False
    k: int = Field(default=10, ge=1, le=MAX_K)
    metric: Metric = "map"
    denominator: Literal["relevant", "min"] = "relevant"
    """What divides a user's average precision: R relevant items, or Kaggle's min(R, k)."""
    boards: Literal["weeks", "users"] = "weeks"
    window: str = "7d"
    periods: dict[str, Period] = Field(default_factory=dict)
    """Each board's window. Training ends where the first starts. Empty under `holdout`."""
    holdout: HoldoutRule | None = None
    own_test_file: bool | None = None
    """Whether the labels are the organiser's own test events, which `holdout` only resembles."""
    label_where: str | None = None
    relevant_from: float | None = None
    """The lowest rating that makes an event a label."""
    new_items_only: bool | None = None
    """Whether an item that the user has in training is never their label."""
    min_user_events: int | None = Field(default=None, ge=1)
    min_item_events: int | None = Field(default=None, ge=1)
    """Users and items with fewer training events are left out of training and of the labels."""
    columns: Columns = Columns()

    @property
    def horizons(self) -> int:
        """How many windows after the end of training are scored."""
        return 2 if self.boards == "weeks" and self.holdout is None else 1

    @property
    def length(self) -> Window:
        return Window.parse(self.window)

    @property
    def metric_label(self) -> str:
        """The leading metric as score tables name it, such as `map@10`."""
        return f"{self.metric}@{self.k}"

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            fields = tomllib.loads(path.read_text(encoding="utf-8-sig"))
            if fields.get("format", FORMAT) != FORMAT:
                raise KionError(f"{path} is in format {fields['format']}. Upgrade kion-kit.")
            return cls.model_validate(fields)
        except ValidationError as error:
            raise KionError(f"{path}: {describe(error)}") from error
        except ValueError as error:
            raise KionError(f"{path} is not valid TOML: {error}") from error

    def write(self, path: Path) -> None:
        path.write_text(tomli_w.dumps(self.model_dump(exclude_none=True)), encoding="utf-8")
