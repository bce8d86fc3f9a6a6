"""What a user can say about reading a log and about publishing it."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from kion_kit.errors import KionError
from kion_kit.manifest import MAX_K, Columns, HoldoutRule, Manifest, Metric, Settings
from kion_kit.support.windows import Window

_RULES = (
    *("k", "metric", "denominator", "boards", "window", "label_where", "relevant_from"),
    *("new_items_only", "min_user_events", "min_item_events"),
)
_KEEP_TARGET_SHARE = 0.2


class ReadingOptions(Settings):
    """Where the tables are and in which format. A column is a name, or a position from 1."""

    user_col: str | None = None
    item_col: str | None = None
    time_col: str | None = None
    weight_col: str | None = None
    rating_col: str | None = None
    position_col: str | None = None
    users: Path | None = None
    items: Path | None = None
    table: str | None = None
    """A pattern for the names of the log's files in a folder or archive."""
    header: bool | None = None
    separator: str | None = Field(default=None, min_length=1, max_length=8)
    encoding: str | None = None
    """For every file, or for single ones as in `items.csv=cp1251,users.csv=utf-16`."""
    time_format: str | None = None
    item_lists: Literal["ordered", "unordered"] | None = None
    """A line is a user followed by their items, whose order does or does not mean anything."""

    @field_validator("encoding", mode="before")
    @classmethod
    def _join_encodings(cls, encoding: object) -> object:
        return ",".join(encoding) if isinstance(encoding, list) else encoding

    @field_validator("separator")
    @classmethod
    def _check_separator(cls, separator: str | None) -> str | None:
        if separator and set(separator) & set('"\r\n\0'):
            raise ValueError("a quote or a line break cannot separate values")
        return separator and separator.replace("\\t", "\t")


class SourceOptions(ReadingOptions):
    """None leaves a rule at its default or, for a release, as its manifest has it."""

    test: Path | None = None
    """The organiser's own test events. The log is then the training events alone."""
    where: str | None = None
    label_where: str | None = None
    relevant_from: float | None = None
    new_items_only: bool | None = None
    min_user_events: int | None = Field(default=None, ge=1, lt=2**31)
    min_item_events: int | None = Field(default=None, ge=1, lt=2**31)
    user_part: str | None = None
    """`2/3` takes the second of three disjoint shares of the users."""
    end: datetime | None = None
    window: str | None = None
    boards: Literal["weeks", "users"] | None = None
    k: int | None = Field(default=None, ge=1, le=MAX_K)
    metric: Metric | None = None
    denominator: Literal["relevant", "min"] | None = None
    holdout: bool = False
    keep: int | None = Field(default=None, ge=0, lt=2**31)
    leave_last: int | None = Field(default=None, ge=1, lt=2**31)
    hide_share: float | None = Field(default=None, gt=0, lt=1)
    target_share: float | None = Field(default=None, gt=0, le=1)
    empty_share: float | None = Field(default=None, ge=0, le=1)
    untitled_share: float | None = Field(default=None, ge=0, le=1)

    @classmethod
    def checked(cls, **values: Any) -> Self:
        """As the constructor, but a refusal is a KionError that names the command's option."""
        try:
            return cls(**values)
        except ValidationError as error:
            problem = error.errors()[0]
            reason = problem["msg"].removeprefix("Value error, ")
            names = "".join(f"{_flag(str(name))}: " for name in problem["loc"][:1])
            raise KionError(f"{names}{reason}.") from error

    @model_validator(mode="before")
    @classmethod
    def _leave_last_is_a_holdout(cls, values: Any) -> Any:
        leaves_last = isinstance(values, dict) and values.get("leave_last") is not None
        return values | {"holdout": True} if leaves_last else values

    @field_validator("end", mode="before")
    @classmethod
    def _end_in_utc(cls, end: object) -> object:
        if isinstance(end, str):
            try:
                end = datetime.fromisoformat(end.strip())
            except ValueError:
                raise ValueError("write it like 2021-08-23 or 2021-08-23T12:00+03:00") from None
        if isinstance(end, datetime) and not 1900 <= end.year <= 2200:
            raise ValueError("the year must be from 1900 to 2200")
        if isinstance(end, datetime) and end.tzinfo:
            return end.astimezone(UTC).replace(tzinfo=None)
        return end

    @field_validator("window")
    @classmethod
    def _standard_window(cls, window: str | None) -> str | None:
        return None if window is None else str(Window.parse(window))

    @field_validator("user_part")
    @classmethod
    def _check_part(cls, part: str | None) -> str | None:
        if part is None:
            return None
        match = re.fullmatch(r"\s*(\d{1,6})\s*/\s*(\d{1,6})\s*", part)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise ValueError("write it like 2/3, for the second of three parts")
        return f"{int(match[1])}/{int(match[2])}"

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.test and (given := self._given("end", "window", *HoldoutRule.model_fields)):
            raise ValueError(f"--test is the split already, so it takes no {_flag(min(given))}")
        if self.test and self.boards == "weeks":
            raise ValueError("--test divides users between the boards; drop --boards weeks")
        if not self.holdout and (given := self._given(*HoldoutRule.model_fields)):
            raise ValueError(f"{_flag(next(iter(given)))} needs --holdout")
        if self.holdout and (given := self._given("end", "window")):
            raise ValueError(f"--holdout has no windows, so it takes no {_flag(next(iter(given)))}")
        if self.holdout and self.boards == "weeks":
            raise ValueError("--holdout divides users between the boards; drop --boards weeks")
        if len(self._given("keep", "leave_last", "hide_share")) > 1:
            raise ValueError("Give only one of --keep, --leave-last and --hide-share")
        if (self.empty_share or 0) + (self.untitled_share or 0) > 1:
            raise ValueError("--empty-share and --untitled-share add up to more than 1")
        return self

    @property
    def rereads(self) -> bool:
        """Whether any option says how to read files, which a release has no need of."""
        return bool(self._given("test", *ReadingOptions.model_fields))

    def applied_to(self, manifest: Manifest, columns: Columns) -> Manifest:
        """`manifest` with the rules that were given, and these column roles."""
        changes = self._given(*_RULES) | {"columns": columns}
        changes["own_test_file"] = True if self.test else None
        if self.holdout:
            # Were every list cut to a few items, there would be nothing to learn from.
            rule = {} if self.keep is None else {"target_share": _KEEP_TARGET_SHARE}
            rule |= self._given(*HoldoutRule.model_fields)
            changes |= {"holdout": HoldoutRule(**rule), "boards": "users", "periods": {}}
        return manifest.model_copy(update=changes)

    def _given(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


class SplitOptions(SourceOptions):
    name: str | None = None
    publish: tuple[str, ...] = ()
    """Columns of any table to publish, although they are withheld by default."""
    keep_ids: bool = False
    hide_item_ids: bool = Field(default_factory=lambda options: not options.get("keep_ids"))
    """Whether items get pseudonyms. They do unless `keep_ids` is set."""
    full_catalogue: bool = False
    secret_from: Path | None = None
    """A competition whose secret to use in place of a new one."""


def _flag(field: str) -> str:
    return "--" + field.replace("_", "-")
