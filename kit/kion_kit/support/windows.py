"""Window lengths such as `7d`, and the calendar arithmetic on them."""

import re
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from kion_kit.errors import KionError

_UNITS = {
    "h": ("h", "hour", "hours"),
    "d": ("d", "day", "days"),
    "w": ("w", "week", "weeks"),
    "mo": ("mo", "month", "months"),
    "y": ("y", "year", "years"),
}


@dataclass(frozen=True)
class Window:
    """A whole number of hours, days, weeks, calendar months or calendar years."""

    count: int
    unit: str

    @classmethod
    def parse(cls, text: str) -> "Window":
        match = re.fullmatch(r"([1-9]\d{0,3})\s*([a-z]+)", text.strip().lower())
        for unit, names in _UNITS.items():
            if match and match[2] in names:
                return cls(int(match[1]), unit)
        raise KionError(f"{text!r} is not a window. Write it like 12h, 7d, 2w, 1mo or 1y.")

    def __str__(self) -> str:
        return f"{self.count}{self.unit}"

    def shift(self, time: datetime, windows: int) -> datetime:
        """`time` moved by so many windows; back, where the number is negative."""
        shifted = pl.Series([time]).dt.offset_by(f"{windows * self.count}{self.unit}")
        if not 1000 <= shifted.dt.year()[0] <= 3000:
            raise KionError(f"Windows of {self} reach past any log. Choose a shorter --window.")
        moved: datetime = shifted[0]
        return moved
