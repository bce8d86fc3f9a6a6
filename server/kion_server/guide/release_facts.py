"""What the pages and the notebooks say of a release. Nothing here reads `hidden/`.

Counting reads whole files, so it is done once for each `stamp`, which changes with the release.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import polars as pl

from kion_kit.errors import KionError
from kion_kit.ids import ITEM, USER
from kion_kit.release.folder import SAMPLE, read_manifest, read_roster
from kion_kit.support.translation import _
from kion_server.messages.errors import Unavailable

T = TypeVar("T")

FEATURE_TABLES = ("users.csv", "items.csv")
TABLES = ("interactions.csv", *FEATURE_TABLES, SAMPLE)
PREVIEW_ROWS = 3

_reading = threading.Lock()


@dataclass(frozen=True)
class ReleaseFacts:
    targets: int
    cold_targets: int
    """Target users who have no training event."""
    items: int
    users_have_titles: bool


@dataclass(frozen=True)
class Feature:
    numeric: bool
    distinct: int
    filled_percent: int


@dataclass(frozen=True)
class Table:
    preview: pl.DataFrame
    """The first rows, as text."""
    features: dict[str, Feature]


def _once_per_stamp(read: Callable[[Path], T]) -> Callable[[Path, str], T]:
    @lru_cache(maxsize=256)
    def cached(release: Path, stamp: str) -> T:
        return read(release)

    def get(release: Path, stamp: str) -> T:
        with _reading:
            try:
                return cached(release, stamp)
            except (KionError, pl.exceptions.PolarsError) as error:
                # The cause names a path on the server.
                raise Unavailable(_("The data cannot be read. Tell the organiser.")) from error

    return get


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_csv(path, infer_schema=False, glob=False)


@_once_per_stamp
def release_facts(release: Path) -> ReleaseFacts:
    roster = read_roster(release)
    return ReleaseFacts(
        targets=len(roster.targets),
        cold_targets=int((~roster.hot).sum()),
        items=roster.item_counts.height,
        users_have_titles="title" in _scan(release / "users.csv").collect_schema(),
    )


@_once_per_stamp
def first_event_time(release: Path) -> datetime:
    """For a contest that is cut by time. A release's times sort as text."""
    column = read_manifest(release).columns.time
    assert column is not None
    earliest = _scan(release / "interactions.csv").select(pl.min(column)).collect().item()
    return datetime.fromisoformat(earliest)


def _feature(column: pl.Series) -> Feature:
    values = column.drop_nulls()
    return Feature(
        numeric=len(values) > 0 and not values.cast(pl.Float64, strict=False).has_nulls(),
        distinct=values.n_unique(),
        filled_percent=100 * len(values) // max(1, len(column)),
    )


def _table(path: Path) -> Table:
    rows = _scan(path)
    preview = rows.head(PREVIEW_ROWS).collect()
    if path.name not in FEATURE_TABLES:
        return Table(preview, {})
    features = rows.drop(USER, ITEM, strict=False).collect()
    return Table(preview, {column.name: _feature(column) for column in features})


@_once_per_stamp
def describe_tables(release: Path) -> dict[str, Table]:
    """By file name. A link could lead into `hidden/`, so links are left out."""
    paths = (release / name for name in TABLES)
    return {path.name: _table(path) for path in paths if path.is_file() and not path.is_symlink()}
