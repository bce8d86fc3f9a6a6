"""What an organiser may change while a course or a contest runs."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from kion_kit.errors import KionError
from kion_server.messages.text import one_line
from kion_server.policy.grading import GradingRule, parse_rank_bands, parse_thresholds

_EXAMPLE = "Write it like 2030-05-31 23:59+03:00 or 2030-05-31 23:59 Europe/Moscow"


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def parse_instant(value: datetime | str) -> datetime:
    """A time that keeps its offset. One with no zone is refused, since it is ambiguous."""
    text = str(value).strip()
    clock, _, last_word = text.rpartition(" ")
    zone = _zone_names().get(last_word.lower())
    spelt = clock if zone else text
    if not re.fullmatch(r"2\d{3}-\d\d-\d\d[ T]\d\d:\d\d[\d:.]* ?(Z|[+-][\d:]+)?", spelt):
        raise ValueError(f"{text!r} is not a date with a time and a zone. {_EXAMPLE}")
    try:
        time = datetime.fromisoformat(spelt)
    except ValueError as error:
        raise ValueError(f"{text!r} is not a date and time that exists. {_EXAMPLE}") from error
    if time.tzinfo is None:
        if zone is None:
            raise ValueError(f"{text!r} has no time zone. {_EXAMPLE}")
        time = time.replace(tzinfo=ZoneInfo(zone))
        if time.utcoffset() != time.replace(fold=1).utcoffset():
            raise ValueError(f"the clocks change at {text}. Give the offset, such as +01:00")
    return time.astimezone(timezone(time.utcoffset() or timedelta()))


def format_instant(time: datetime, zone: tzinfo) -> str:
    """As `parse_instant` reads it. A time that was not given with an offset is shown in `zone`."""
    local = time if time.utcoffset() else time.astimezone(zone)
    text = local.isoformat(" ", "seconds" if local.second else "minutes")
    return text.replace("+00:00", " UTC")


Instant = Annotated[datetime, BeforeValidator(parse_instant)]
OneLine = Annotated[str, AfterValidator(one_line)]
Markdown = Annotated[str, AfterValidator(lambda text: "\n".join(text.splitlines()))]

_COMPLAINTS = {
    "int_parsing": "write a whole number",
    "int_parsing_size": "the number is too large",
    "bool_parsing": "write yes or no",
    "greater_than_equal": "it must be at least {ge:,}",
    "less_than_equal": "it can be at most {le:,}",
    "string_too_long": "it can have at most {max_length:,} characters",
    "value_error": "{error}",
}


def _complaint(problem: Mapping[str, Any]) -> str:
    """One of Pydantic's errors in our own words."""
    words = _COMPLAINTS.get(problem["type"], "this value cannot be read")
    return ": ".join([*map(str, problem["loc"][:1]), words.format(**problem.get("ctx", {}))])


def read_rules(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise KionError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    if re.search(r"[\0\x1b]", text):
        raise KionError(f"{path} has control characters. Save it as plain text in UTF-8.")
    if not text.strip():
        raise KionError(f"{path} is empty. To remove the rules, give rules= with no value.")
    return text


class TypedSettings(BaseModel, frozen=True, extra="forbid"):
    """Settings that a person reads and types as text."""

    @property
    def zone(self) -> tzinfo:
        return UTC

    def changed(self, typed: Mapping[str, str]) -> Self:
        """A copy with these values as a person typed them; an empty one restores the default."""
        known = type(self).model_fields
        if unknown := typed.keys() - known.keys():
            raise KionError(
                f"There is no setting {min(unknown)!r}. Choose from {', '.join(known)}."
            )
        values = {name: text.strip() or known[name].default for name, text in typed.items()}
        try:
            return self.model_validate(self.model_dump() | values)
        except ValidationError as error:
            raise KionError("; ".join(map(_complaint, error.errors())) + ".") from error

    def as_typed(self) -> dict[str, str]:
        """Every value as text that `changed` reads back, with times to the second."""

        def spell(value: object) -> str:
            if isinstance(value, datetime):
                return format_instant(value, self.zone)
            if isinstance(value, bool):
                return "yes" if value else "no"
            return "" if value is None else str(value)

        return {name: spell(value) for name, value in self}


class CourseSettings(TypedSettings, frozen=True):
    title: OneLine = Field("", max_length=100, description="Shown on the home page.")
    open_signup: bool = Field(
        False, title="Open sign-up", description="Anyone may join without an invitation."
    )
    rules: Markdown = Field("", max_length=100_000, description="The home page, in Markdown.")


class ContestSettings(TypedSettings, frozen=True):
    title: OneLine = Field("", max_length=100, description="Shown on every page.")
    opens_at: Instant | None = Field(
        None, description="When data and uploads open, with a zone. Empty: at once."
    )
    deadline: Instant | None = Field(
        None, description="When uploads close, with a zone. Empty: never."
    )
    timezone: str = Field(
        "UTC", title="Time zone", description="The daily quota resets at midnight here."
    )
    daily_quota: int = Field(5, ge=1, le=10**6, description="Scored entries per team and day.")
    total_quota: int | None = Field(
        None, ge=1, le=10**6, description="Scored entries per team in all. Empty: no limit."
    )
    team_size: int = Field(4, ge=1, le=1000, description="The most people in one team.")
    open_signup: bool = Field(
        False, title="Open sign-up", description="Anyone may join without an invitation."
    )
    board_needs_signin: bool = Field(
        False, title="Board needs sign-in", description="Only people signed in see the boards."
    )
    decimals: int = Field(
        5, ge=1, le=5, description="Of the scores that are shown. Ranks follow exact scores."
    )
    max_upload_mb: int = Field(
        256, ge=1, le=4096, title="Largest upload", description="In megabytes."
    )
    refusal_limit: int = Field(
        60, ge=1, le=10**6, description="Refused files per team in ten minutes."
    )
    repeat_limit: int = Field(
        300,
        ge=1,
        le=10**6,
        description="Repeated, late or over-quota uploads per team in ten minutes.",
    )
    points: OneLine = Field(
        "",
        max_length=1000,
        description="For beating a baseline or reaching a private score, as in popular: 4; 0.12: 3",
    )
    rank_points: OneLine = Field(
        "", max_length=1000, description="For a private rank, as in 1: 3; 2-10: 1"
    )
    ask_for_code: bool = Field(
        False, description="Teams hand in a notebook, an archive or a link by the deadline."
    )
    rules: Markdown = Field("", max_length=100_000, description="The overview page, in Markdown.")

    @field_validator("points", "rank_points")
    @classmethod
    def _readable_rule(cls, text: str, field: ValidationInfo) -> str:
        (parse_thresholds if field.field_name == "points" else parse_rank_bands)(text)
        return text

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        if name.lower() not in _zone_names():
            raise ValueError(f"{name!r} is not a zone such as UTC or Europe/Moscow")
        return _zone_names()[name.lower()]

    @model_validator(mode="after")
    def _opens_before_deadline(self) -> Self:
        if self.opens_at and self.deadline and self.deadline <= self.opens_at:
            raise ValueError("the deadline must come after opens_at")
        return self

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    @property
    def grading_rule(self) -> GradingRule:
        return GradingRule(parse_thresholds(self.points), parse_rank_bands(self.rank_points))
