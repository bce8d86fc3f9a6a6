"""A SOURCE (a file, folder, glob, archive, release or `kion`) as one uncut Release."""

import tempfile
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

import polars as pl

from kion_kit import conditions, playlists
from kion_kit.columns import listed
from kion_kit.errors import KionError
from kion_kit.events import Events, read_events
from kion_kit.ids import ITEM, USER, distinct_ids
from kion_kit.manifest import Manifest
from kion_kit.options import ReadingOptions, SourceOptions
from kion_kit.progress import progress
from kion_kit.release import Release
from kion_kit.release_folder import MANIFEST, find_release, read_release
from kion_kit.side_tables import match_table, with_every_id
from kion_kit.source_files import SourceFile, SourceFiles, gather, sole_table
from kion_kit.tables import Table, read_table
from kion_kit.threads import in_parallel

__all__ = ["Log", "SourceOptions", "load_source", "read_log"]


@dataclass(frozen=True)
class Log:
    release: Release
    """Its `users` and `items` have a row for every id of its events."""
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
    if find_release(source) and not options.rereads:
        return _amended_release(source, options), options.end
    return read_log(source, options).release, options.end


def read_log(source: str | Path, options: SourceOptions) -> Log:
    """The log to cut. A release keeps its manifest; Kion's download, with none, is a raw log."""
    folder = find_release(source)
    if folder and (folder / MANIFEST).exists() and not options.rereads:
        release = _amended_release(source, options)
        users = with_every_id(release.users, distinct_ids(release.interactions[USER]))
        return Log(replace(release, users=users), catalogue=release.items[ITEM])
    with progress("Reading the log"):
        with tempfile.TemporaryDirectory(prefix="kion-") as scratch:
            files = gather(folder or source, Path(scratch), options.table)
            tables = _read_tables(files, options, Path(scratch))
        events = read_events(tables.pop("log"), options)
        if options.label_where is not None:
            conditions.matches(events.rows.head(100), options.label_where)
        manifest = options.applied_to(Manifest(simulated=files.simulated), events.columns)
        log = _with_side_tables(events, tables, manifest)
    if files.skipped:
        names = listed([Path(file.name).name for file in files.skipped])
        log.notices.append(f"Not read: {names}. --table, --users and --items choose the files.")
    return log


def _amended_release(source: str | Path, options: SourceOptions) -> Release:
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


def _with_side_tables(events: Events, sides: dict[str, Table], manifest: Manifest) -> Log:
    def side(role: str) -> tuple[pl.DataFrame, pl.Series | None, int]:
        key = f"{role}_id"
        ids = distinct_ids(events.rows[key])
        if role not in sides:
            return ids.to_frame(), None, 0
        known, repeats = match_table(sides[role], key, events.roles[role], ids)
        return with_every_id(known, ids.cast(known[key].dtype)), known[key], repeats

    (users, _, user_repeats), (items, catalogue, item_repeats) = in_parallel(side, ("user", "item"))
    notices = [
        f"Left out {repeats:,} rows of the {role} table that repeat an earlier id."
        for role, repeats in (("user", user_repeats), ("item", item_repeats))
        if repeats
    ]
    rows = events.rows.with_columns(events.rows[ITEM].cast(items[ITEM].dtype))
    release = Release(manifest, rows, users, items, targets=rows[USER].clear())
    return Log(release, events.roles, events.dropped, catalogue, notices)


def _read_tables(files: SourceFiles, options: SourceOptions, scratch: Path) -> dict[str, Table]:
    """The tables `log`, and `user` and `item` where there are any."""
    if playlists.is_json(files.log[0]):
        frames = zip(("log", "user", "item"), playlists.read_slices(files.log), strict=True)
        tables = {name: Table(frame, has_header=True) for name, frame in frames}
    else:
        tables = {"log": _read_parts(files.log, options)}
    sides = (("user", options.users, files.users), ("item", options.items, files.items))
    for role, given, found in sides:
        if file := sole_table(given, scratch) if given else found:
            tables[role] = read_table(file, ReadingOptions(encoding=options.encoding))
    return tables


def _read_parts(files: list[SourceFile], options: SourceOptions) -> Table:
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
        parts.append(rows[first.rows.columns])
    # A column whose type differs between parts becomes text, which loses no digit.
    mixed = [name for name in first.rows.columns if len({part[name].dtype for part in parts}) > 1]
    rows = pl.concat([part.cast(dict.fromkeys(mixed, pl.String)) for part in parts])
    return Table(rows, first.has_header)
