"""A SOURCE (a file, folder, glob, archive, release or `kion`) as one uncut Release."""

import tempfile
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

import polars as pl

from kion_kit import conditions, playlists
from kion_kit.columns import listed
from kion_kit.errors import KionError
from kion_kit.events import read_events
from kion_kit.ids import ITEM, USER
from kion_kit.manifest import Manifest
from kion_kit.options import ReadingOptions, SourceOptions
from kion_kit.progress import progress
from kion_kit.release import Release
from kion_kit.release_folder import find_release, read_release
from kion_kit.side_tables import match_table, with_every_id
from kion_kit.source_files import SourceFile, SourceFiles, gather, sole_table
from kion_kit.tables import Table, read_table

__all__ = ["Log", "SourceOptions", "load_source", "read_log"]


@dataclass(frozen=True)
class Log:
    release: Release
    roles: dict[str, str] = field(default_factory=dict)
    """The source's column for each role."""
    dropped: dict[str, int] = field(default_factory=dict)
    """How many rows were left out, by reason."""
    catalogue: pl.Series | None = None
    """The items that the item table lists, where there is one."""
    notices: list[str] = field(default_factory=list)


def load_source(
    source: str | Path, options: SourceOptions | None = None
) -> tuple[Release, datetime | None]:
    """The whole log with its own ids and all its columns, and the `--end` that was given.

    A release or competition folder gives that release, under any rules that the options change.
    """
    options = options or SourceOptions()
    if options.rereads or not find_release(source):
        return read_log(source, options).release, options.end
    return amended_release(source, options), options.end


def amended_release(source: str | Path, options: SourceOptions) -> Release:
    release = read_release(source)
    manifest, events = release.manifest, release.interactions
    if options.relevant_from is not None and manifest.columns.rating is None:
        raise KionError("--relevant-from needs ratings. Name their column with --rating-col.")
    if manifest.holdout and (options.end or options.window or options.boards == "weeks"):
        raise KionError(f"{source} was cut by --holdout, so it has no windows.")
    if options.label_where is not None:
        conditions.matches(events.head(100), options.label_where)
    if options.where is not None:
        events = events.filter(conditions.matches(events, options.where))
    if events.is_empty():
        raise KionError(f"{source} has no events that meet the options.")
    amended = options.applied_to(manifest, manifest.columns)
    return replace(release, manifest=amended, interactions=events)


def read_log(source: str | Path, options: SourceOptions) -> Log:
    """Read raw files. `users` and `items` get a row for every id of the log."""
    with tempfile.TemporaryDirectory(prefix="kion-") as scratch, progress("Reading the log"):
        files = gather(find_release(source) or source, Path(scratch), options.table)
        table, sides = _read_tables(files, options, Path(scratch))
    events = read_events(table, options)
    del table
    rows, notices = events.rows, []
    if options.label_where is not None:
        conditions.matches(rows.head(100), options.label_where)
    if files.skipped:
        names = listed([Path(file.name).name for file in files.skipped])
        notices.append(f"Not read: {names}. --table, --users and --items choose the files.")
    tables, catalogue = {}, None
    for role, key in (("user", USER), ("item", ITEM)):
        ids = rows[key].unique()
        known = ids.clear().to_frame()
        if key in sides:
            known, repeats = match_table(sides.pop(key), key, events.roles[role], ids)
            if repeats:
                notices.append(f"Left out {repeats:,} rows that repeat an id in the {role} table.")
            if key == ITEM:
                catalogue = known[ITEM]
        kind = known[key].dtype
        rows, tables[key] = rows.cast({key: kind}), with_every_id(known, ids.cast(kind))
    manifest = options.applied_to(Manifest(simulated=files.simulated), events.columns)
    release = Release(manifest, rows, tables[USER], tables[ITEM], rows[USER].clear())
    return Log(release, events.roles, events.dropped, catalogue, notices)


def _read_tables(
    files: SourceFiles, options: SourceOptions, scratch: Path
) -> tuple[Table, dict[str, Table]]:
    """The log, and the side tables by their id column."""
    sides = {}
    if any(map(playlists.is_json, files.log[:1])):
        events, users, items = playlists.read_slices(files.log)
        log, sides = Table(events, True), {USER: Table(users, True), ITEM: Table(items, True)}
    else:
        log = _read_parts(files.log, options)
    side_options = ReadingOptions(encoding=options.encoding)
    for key, given, found in (
        (USER, options.users, files.users),
        (ITEM, options.items, files.items),
    ):
        if file := sole_table(given, scratch) if given else found:
            sides[key] = read_table(file, side_options)
    return log, sides


def _read_parts(files: list[SourceFile], options: SourceOptions) -> Table:
    if len(files) > 1:
        # Spark and Hadoop leave an empty file for a part with no rows.
        files = [file for file in files if file.path.stat().st_size] or files
    first = read_table(files[0], options)
    parts = [first.rows]
    for file in files[1:]:
        part = read_table(file, options)
        rows = part.rows
        if first.has_header and not part.has_header and rows.width == first.rows.width:
            rows.columns = first.rows.columns
        if set(rows.columns) != set(first.rows.columns):
            raise KionError(
                f"{file} has the columns {listed(rows.columns)}, but {files[0]} has "
                f"{listed(first.rows.columns)}. Name the log's files with --table."
            )
        parts.append(rows.select(first.rows.columns))
    return Table(_stacked(parts), first.has_header)


def _stacked(parts: list[pl.DataFrame]) -> pl.DataFrame:
    """A column whose type differs between parts becomes text, which loses no digit."""
    mixed = [name for name in parts[0].columns if len({part[name].dtype for part in parts}) > 1]
    return pl.concat([part.cast(dict.fromkeys(mixed, pl.String)) for part in parts])
