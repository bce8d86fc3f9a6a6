"""How a notebook can imitate the contest's split with the published data alone."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

import polars as pl

from kion_kit.manifest import Manifest
from kion_kit.parsing import conditions
from kion_kit.support.windows import Window


@dataclass(frozen=True)
class ValidationWindows:
    """The last windows of the training data, in a contest that is cut by time."""

    length: Window
    is_shortened: bool
    """Whether windows of the contest's own length would have left nothing to train on."""
    edges: list[datetime]
    """The start of each hidden window, and then the end of the training data."""

    @classmethod
    def plan(cls, manifest: Manifest, first_event: datetime) -> Self:
        end, count, length = manifest.periods["public"].start, manifest.horizons, manifest.length
        if is_shortened := length.shift(end, -count) <= first_event:
            hours = (end - first_event) // timedelta(hours=1)
            length = Window(max(1, hours // (count + 1)), "h")
        edges = [length.shift(end, -back) for back in range(count, -1, -1)]
        return cls(length, is_shortened, edges)


def sqlite_columns(condition: str | None, events: pl.DataFrame) -> list[str]:
    """The columns that `--label-where` reads, if a notebook can apply it with Python's SQLite.

    There are none if a column was withheld, or if the condition uses SQL that only Polars knows.
    """
    if not (condition and conditions.has_columns_for(events, condition)):
        return []
    names = sorted(conditions.columns_of(events, condition))
    row = ", ".join('NULL AS "{}"'.format(name.replace('"', '""')) for name in names)
    with closing(sqlite3.connect(":memory:")) as database:
        try:
            database.execute(f"EXPLAIN SELECT ({condition}\n) FROM (SELECT {row})")
        except sqlite3.Error:
            return []
    return names
