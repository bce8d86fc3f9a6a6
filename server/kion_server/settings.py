"""What an organiser may change while a contest runs."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Annotated, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from kion_kit.errors import KionError
from kion_server.text import one_line

_EXAMPLE = "Write it like 2030-05-31 23:59+03:00 or 2030-05-31 23:59 Europe/Moscow"


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def _instant(value: datetime | str) -> datetime:
    """A time with its zone. A bare date or a local time means different instants to people."""
    text = str(value).strip()
    clock, _, last_word = text.rpartition(" ")
    zone = _zone_names().get(last_word.lower())
    spelt = clock if zone else text
    if not re.fullmatch(r"2\d{3}-\d\d-\d\d[ T]\d\d:\d\d[\d:.]* ?(Z|[+-][\d:]+)?", spelt):
        raise ValueError(f"{text!r} is not a date with a time and a zone. {_EXAMPLE}")
    time = datetime.fromisoformat(spelt)
    if time.tzinfo is None:
        if zone is None:
            raise ValueError(f"{text!r} has no time zone. {_EXAMPLE}")
        time = time.replace(tzinfo=ZoneInfo(zone))
        if time.utcoffset() != time.replace(fold=1).utcoffset():
            raise ValueError(f"the clocks change at {text}. Give the offset, such as +01:00")
    return time.astimezone(UTC)


Instant = Annotated[datetime, BeforeValidator(_instant)]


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


class ContestSettings(BaseModel, frozen=True, extra="forbid"):
    title: str = Field("", max_length=100, description="Shown on every page.")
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
    rules: str = Field("", max_length=100_000, description="The overview page, in Markdown.")

    @field_validator("title")
    @classmethod
    def _on_one_line(cls, title: str) -> str:
        return one_line(title)

    @field_validator("rules")
    @classmethod
    def _with_plain_line_ends(cls, rules: str) -> str:
        return "\n".join(rules.splitlines())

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
            from kion_kit.manifest import describe  # That module loads Polars.

            raise KionError(describe(error).replace("Value error, ", "") + ".") from error

    def as_typed(self) -> dict[str, str]:
        """Every value as text that `changed` reads back exactly."""

        def spell(value: object) -> str:
            if isinstance(value, datetime):
                return value.astimezone(self.zone).isoformat(sep=" ")
            if isinstance(value, bool):
                return "yes" if value else "no"
            return "" if value is None else str(value)

        return {name: spell(value) for name, value in self}
