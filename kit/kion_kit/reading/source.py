"""A SOURCE (a file, folder, glob, archive, release or `kion`) as one uncut Release."""

import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from kion_kit.errors import KionError
from kion_kit.ids import ITEM, USER, distinct_ids
from kion_kit.manifest import Manifest
from kion_kit.options import ReadingOptions, SourceOptions
from kion_kit.parsing import conditions
from kion_kit.parsing.formats import playlists
from kion_kit.parsing.formats.archives import SourceFile
from kion_kit.parsing.formats.columns import listed
from kion_kit.parsing.formats.item_lists import holds_item_lists, read_item_lists
from kion_kit.parsing.formats.tables import Table, read_table
from kion_kit.reading.events import Events, read_events
from kion_kit.reading.own_split import (
    for_test,
    is_training_event,
    matched_to_training,
    read_test_events,
)
from kion_kit.reading.roles import NoTimeColumn, RoleColumn
from kion_kit.reading.side_tables import match_table, with_every_id
from kion_kit.reading.source_files import SourceFiles, gather, sole_table
from kion_kit.reading.split_shape import with_split_shape
from kion_kit.reading.user_parts import in_user_part
from kion_kit.release import Release
from kion_kit.release.folder import MANIFEST, find_release
from kion_kit.support.progress import progress
from kion_kit.support.threads import in_parallel

__all__ = ["Log", "SourceOptions", "load_log", "read_log"]

_ROW_ORDER = (
    "No time or position was found, so --leave-last hides each user's last rows in the file. "
    "If the rows are not in order of time, give --time-col or --position-col."
)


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
    role_columns: list[RoleColumn] = field(default_factory=list)
    """Each role's column, with its position and sample values. A release has none to show."""
    test: pl.DataFrame | None = None
    """The events of `--test`. The release has none of them, but its side tables have their ids."""
    item_lists: bool = False
    """Whether the test file was read as lines of a user followed by their items."""
    is_release: bool = False
    """Whether the source was a contest's release, and not a raw log."""


def load_log(source: str | Path, options: SourceOptions) -> Log:
    """The whole log with its own ids and columns. A release is read under the options' rules."""
    if find_release(source) and not options.rereads:
        return Log(_amended_release(source, options), is_release=True)
    return read_log(source, options)


def read_log(source: str | Path, options: SourceOptions) -> Log:
    """The log to cut. A release keeps its manifest; Kion's download, with none, is a raw log."""
    folder = find_release(source)
    if folder and (folder / MANIFEST).exists() and not options.rereads:
        release = _amended_release(source, options)
        users = with_every_id(release.users, distinct_ids(release.interactions[USER]))
        return Log(replace(release, users=users), catalogue=release.items[ITEM], is_release=True)
    if options.test:  # Such a log needs no times, as under a holdout.
        options = options.model_copy(update={"holdout": True})
    with progress("Reading the log"):
        with tempfile.TemporaryDirectory(prefix="kion-") as scratch:
            files = gather(folder or source, Path(scratch), options.table)
            tables = _read_tables(files, options, Path(scratch))
            lists = not (tables["log"].has_columns or playlists.is_slice(files.log[0]))
        notices = [*tables["log"].notices, *_file_notices(files, options)]
        events = read_events(tables.pop("log"), options)
        if options.leave_last and not (lists or events.columns.time or events.columns.position):
            notices.append(_ROW_ORDER)
        manifest = options.applied_to(Manifest(simulated=files.simulated), events.columns)
        if options.test:
            log = _with_test_file(events, tables, manifest, options.test, for_test(options, lists))
        else:
            part = replace(events, rows=in_user_part(events.rows, options.user_part))
            log = _with_side_tables(part, tables, manifest)
    return replace(log, notices=[*notices, *log.notices], item_lists=lists and bool(options.test))


def _with_test_file(
    train: Events, sides: dict[str, Table], manifest: Manifest, path: Path, options: SourceOptions
) -> Log:
    test = read_test_events(path, options)
    train, rows = matched_to_training(test, train)
    is_copy = is_training_event(rows, train.rows, train.columns.time)
    rows = in_user_part(rows.filter(~is_copy), options.user_part)
    train = replace(train, rows=in_user_part(train.rows, options.user_part))
    manifest = manifest.model_copy(update={"columns": train.columns})
    manifest, shape = with_split_shape(manifest, train.rows, rows)
    both = pl.concat([train.rows, rows], how="diagonal_relaxed")
    log = _with_side_tables(replace(train, rows=both), sides, manifest)
    both, size = log.release.interactions, train.rows.height
    dropped = test.dropped | {"that are training events too": int(is_copy.sum())}
    notices = [*log.notices, shape]
    if repeats := rows.join(train.rows, [USER, ITEM], "semi").height:
        notices.append(f"{repeats:,} test events repeat a user's training item.")
    return replace(
        log,
        release=replace(log.release, interactions=both.head(size)),
        test=both.slice(size),
        dropped=log.dropped | {f"of the test file {why}": n for why, n in dropped.items() if n},
        role_columns=log.role_columns
        + [replace(column, role=f"test {column.role}") for column in test.role_columns],
        notices=notices,
    )


def _file_notices(files: SourceFiles, options: SourceOptions) -> list[str]:
    notices = []
    if files.copies:
        notices.append(f"Read once, although the source also has a copy: {listed(files.copies)}.")
    given = {path.name for path in (options.users, options.items, options.test) if path}
    if skipped := [name for name in files.skipped if name not in given]:
        notices.append(
            f"Not read: {listed(skipped)}. --table, --users and --items choose the files."
        )
    return notices


def _amended_release(source: str | Path, options: SourceOptions) -> Release:
    release = Release.load(source)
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
    return replace(release, manifest=amended, interactions=in_user_part(events, options.user_part))


def _with_side_tables(events: Events, sides: dict[str, Table], manifest: Manifest) -> Log:
    def side(role: str) -> tuple[pl.DataFrame, pl.Series | None, list[str]]:
        key = f"{role}_id"
        ids = distinct_ids(events.rows[key])
        if role not in sides:
            return ids.to_frame(), None, []
        known = match_table(sides[role], key, events.roles[role], ids)
        listed_ids = known.rows[key]
        return with_every_id(known.rows, ids.cast(listed_ids.dtype)), listed_ids, known.notices

    (users, _, user_notices), (items, catalogue, item_notices) = in_parallel(side, ("user", "item"))
    notices = user_notices + item_notices
    rows = events.rows.with_columns(events.rows[ITEM].cast(items[ITEM].dtype))
    release = Release(manifest, rows, users, items, targets=rows[USER].clear())
    return Log(release, events.roles, events.dropped, catalogue, notices, events.role_columns)


def _read_tables(files: SourceFiles, options: SourceOptions, scratch: Path) -> dict[str, Table]:
    """The tables `log`, and `user` and `item` where there are any."""
    if playlists.is_slice(files.log[0]):
        frames = zip(("log", "user", "item"), playlists.read_slices(files.log), strict=True)
        tables = {name: Table(frame, has_header=True, has_columns=False) for name, frame in frames}
    elif holds_item_lists(files.log[0], options):
        if not options.holdout:
            raise NoTimeColumn(
                f"Each line of {files.log[0]} is a user followed by their items, with no times. "
                "Cut it with --holdout."
            )
        tables = {"log": read_item_lists(files.log, options)}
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
    return replace(first, rows=rows)
