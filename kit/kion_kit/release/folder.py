"""`release/` on disk, which has the layout of the original Kion download."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import polars as pl

from kion_kit.errors import KionError, first_line
from kion_kit.ids import ITEM, USER, typed_ids
from kion_kit.manifest import Columns, Manifest
from kion_kit.parsing.times import are_dates, parse_times
from kion_kit.parsing.values import typed_table
from kion_kit.release.download import locate
from kion_kit.release.roster import Roster
from kion_kit.release.tables import ReleaseTables
from kion_kit.submission import format_lists

RELEASE = "release"
MANIFEST = "competition.toml"
SAMPLE = "sample_submission.csv"
KION_COLUMNS = Columns(time="last_watch_dt", duration="total_dur", watched="watched_pct")
# The original contest scored one week, so its download has one horizon.
KION_MANIFEST = Manifest(name="Kion", boards="users", columns=KION_COLUMNS)
# Kion's zip and its English edition each hold a folder, and Windows unzips that into another.
_KION_FOLDERS = ("", "data_original", "data_original/data_original", "data_en", "data_en/data_en")


def find_release(path: str | Path) -> Path | None:
    """The folder with the sample submission: `path` itself, or its `release/`."""
    place = locate(path)
    return next((each for each in (place / RELEASE, place) if (each / SAMPLE).is_file()), None)


def read_manifest(path: str | Path) -> Manifest:
    file = _folder(path) / MANIFEST
    return Manifest.read(file) if file.exists() else KION_MANIFEST


def read_tables(path: str | Path) -> ReleaseTables:
    """Read a release folder, a competition folder, the original Kion download, or `kion`."""
    folder, manifest = _folder(path), read_manifest(path)
    with _refusing_damage(folder):
        users, items = _scan(folder, "users").collect(), _scan(folder, "items").collect()
        users, targets = _users_and_targets(folder, users)
        items = items.with_columns(typed_ids(items[ITEM]))
        types = {USER: targets.dtype, ITEM: items[ITEM].dtype} | manifest.columns.types()
        # The CSV reader's own parser of times is five times as slow.
        time = manifest.columns.time
        events = _scan(folder, "interactions", {n: types[n] for n in types if n != time}).collect()
    if missing := [name for name in types if name not in events.columns]:
        raise KionError(f"interactions.csv in {folder} has no column {missing[0]}.")
    try:
        events = events.with_columns(parse_times(events[time])) if time else events
    except KionError as error:
        raise _damaged(folder, f"{time} has values that are not times") from error
    return ReleaseTables(
        manifest,
        typed_table(events, *types),
        typed_table(users, USER),
        typed_table(items, ITEM),
        targets,
    )


def read_roster(path: str | Path) -> Roster:
    """What checking and scoring need of a release, without holding its log."""
    folder, manifest = _folder(path), read_manifest(path)
    with _refusing_damage(folder):
        _, targets = _users_and_targets(folder, _scan(folder, "users").select(USER).collect())
        items = typed_ids(_scan(folder, "items").select(ITEM).collect()[ITEM])
        events = _scan(folder, "interactions", {USER: targets.dtype, ITEM: items.dtype})
        return Roster.of(manifest, targets, events, items.to_frame())


def write_release(release: ReleaseTables, folder: Path) -> None:
    """Write the tables in the order they have. Value formats depend on these tables alone.

    A reader takes the type of the ids from `users` and `items`, so those must list every text id.
    """
    folder.mkdir(parents=True, exist_ok=True)
    events = typed_table(release.interactions, USER, ITEM)
    time = release.manifest.columns.time
    if time and are_dates(events[time]):
        events = events.with_columns(pl.col(time).cast(pl.Date))
    events.write_csv(folder / "interactions.csv", datetime_format="%Y-%m-%d %H:%M:%S%.f")
    typed_table(release.users, USER).write_csv(folder / "users.csv")
    typed_table(release.items, ITEM).write_csv(folder / "items.csv")
    popular = pl.lit(format_lists(_popular_items(release).implode()).item())
    release.targets.to_frame(USER).with_columns(popular.alias(ITEM)).write_csv(folder / SAMPLE)
    release.manifest.write(folder / MANIFEST)


def _popular_items(release: ReleaseTables) -> pl.Series:
    """The top k of the last training window, filled up from all of training."""
    manifest, events = release.manifest, release.interactions.lazy()
    is_recent = pl.lit(False)
    if manifest.columns.time and manifest.holdout is None:
        is_recent = pl.col(manifest.columns.time) >= manifest.length.shift(release.end, -1)
        recent = events.filter(is_recent).group_by(ITEM).len()
        top_items = recent.filter(pl.col("len") >= pl.col("len").top_k(manifest.k).min()).collect()
        if top_items.height >= manifest.k:
            events = events.filter(pl.col(ITEM).is_in(top_items[ITEM].implode()))
    counts = events.group_by(ITEM).agg(recent=is_recent.sum(), count=pl.len())
    ranked = counts.sort("recent", "count", ITEM, descending=[True, True, False])
    return ranked.head(manifest.k).collect()[ITEM]


def _folder(path: str | Path) -> Path:
    if folder := find_release(path):
        return folder
    if not Path(path).exists():
        raise KionError(f"There is no folder {path}.")
    raise KionError(
        f"{path} is not a release: it has no {SAMPLE}. "
        "Name a folder that `kion split` or `kion download` made."
    )


def _scan(folder: Path, table: str, types: dict[str, pl.DataType] | None = None) -> pl.LazyFrame:
    for subfolder, name in product(_KION_FOLDERS, (f"{table}.csv", f"{table}_en.csv")):
        if (path := folder / subfolder / name).is_file():
            rows = pl.scan_csv(path, infer_schema=False, schema_overrides=types, glob=False)
            return rows.drop("", "Unnamed: 0", strict=False)
    packed = next(folder.glob("data_*.zip"), None)
    remedy = f" Unzip {packed.name} there first." if packed else ""
    raise KionError(f"The release in {folder} has no {table}.csv.{remedy}")


def _users_and_targets(folder: Path, users: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    """Both with ids of one type."""
    targets = _scan(folder, "sample_submission").select(pl.first()).collect().to_series()
    ids = typed_ids(pl.concat([users[USER], targets.drop_nulls()]))
    return users.with_columns(ids.head(users.height)), ids.slice(users.height).unique().sort()


@contextmanager
def _refusing_damage(folder: Path) -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError as error:
        raise _damaged(folder, first_line(error)) from error


def _damaged(folder: Path, sign: str) -> KionError:
    return KionError(
        f"The release in {folder} is damaged or was edited ({sign}). Get a fresh copy."
    )
