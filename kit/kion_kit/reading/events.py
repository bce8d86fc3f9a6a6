"""From a table as it was read to events: roles, clean ids, times and numbers."""

from dataclasses import dataclass, replace

import polars as pl

from kion_kit.errors import KionError
from kion_kit.ids import ITEM, USER
from kion_kit.manifest import Columns
from kion_kit.options import SourceOptions
from kion_kit.parsing import conditions
from kion_kit.parsing.formats.columns import listed
from kion_kit.parsing.formats.tables import Table
from kion_kit.parsing.number_marks import decimal_mark_of
from kion_kit.parsing.times import NotATime, parse_times
from kion_kit.parsing.values import (
    clean_ids,
    numbers,
    refuse_thousands_points,
    tidy,
    typed_as_written,
)
from kion_kit.reading.plausibility import check_id_columns
from kion_kit.reading.roles import RoleColumn, find_roles, role_columns, with_usual_names
from kion_kit.support.threads import in_parallel


@dataclass(frozen=True)
class Events:
    rows: pl.DataFrame
    columns: Columns
    roles: dict[str, str]
    """The source's column for each role, `user` and `item` included."""
    dropped: dict[str, int]
    """How many rows were left out, by reason."""
    role_columns: list[RoleColumn]


def read_events(table: Table, options: SourceOptions, check_ids: bool = True) -> Events:
    if table.rows.is_empty():
        raise KionError("The log has no rows.")
    rows = table.rows if table.has_header else with_usual_names(table.rows, options)
    roles = find_roles(rows, options, table.rows.columns)
    shown = role_columns(rows, roles, table.has_header)
    if not table.has_columns:
        shown = [replace(column, position=None, name=None) for column in shown]
    elif check_ids:
        check_id_columns(table, shown, options)
    as_read = rows
    rows, dropped = _complete_rows(rows, roles)
    if rows.is_empty():
        raise KionError(f"No row of the log has a value in each of {listed(_keys(roles))}.")
    columns = Columns(
        **{role: name for role, name in roles.items() if role not in ("user", "item")}
    )
    kinds, mark = columns.types(), decimal_mark_of(rows)
    refuse_thousands_points(rows[[name for name in kinds if name != columns.time]])

    def converted(column: pl.Series) -> pl.Series:
        if column.name == columns.time:
            return _times(column, as_read[column.name], options.time_format)
        if column.name in kinds:
            return numbers(column, kinds[column.name])
        return column if column.name in roles.values() else typed_as_written(column, mark)

    rows = pl.DataFrame(in_parallel(converted, rows))
    if columns.time and (undated := rows[columns.time].null_count()):
        if undated == rows.height:
            raise KionError(f"Column {columns.time!r} holds no time. Name another with --time-col.")
        rows = rows.drop_nulls(columns.time)
        dropped["with no time"] = dropped.get("with no time", 0) + undated
    rows = _with_standard_ids(rows, roles, options)
    if options.where is not None:
        kept = rows.filter(conditions.matches(rows, options.where))
        if kept.is_empty():
            raise KionError(f"No row meets --where {options.where!r}.")
        rows, dropped["not meeting --where"] = kept, rows.height - kept.height
    if columns.rating and (unrated := rows[columns.rating].null_count()):
        if unrated == rows.height:
            raise KionError(
                f"Column {columns.rating!r} holds no rating. Name another with --rating-col."
            )
        rows, dropped["with no rating"] = rows.drop_nulls(columns.rating), unrated
    if options.label_where is not None:  # A wrong condition is refused before the long work.
        conditions.matches(rows.head(100), options.label_where)
    dropped = {why: count for why, count in dropped.items() if count}
    return Events(rows, columns, roles, dropped, shown)


def _times(values: pl.Series, as_read: pl.Series, time_format: str | None) -> pl.Series:
    """`as_read` still has the incomplete rows, so it tells in which row a wrong value is."""
    try:
        return parse_times(values, time_format)
    except NotATime as error:
        row = (as_read.cast(pl.String).str.strip_chars() == error.value).arg_max()
        raise KionError(f"{error} That value is in row {(row or 0) + 1:,} of the data.") from error


def _keys(roles: dict[str, str]) -> list[str]:
    return [roles[role] for role in ("user", "item", "time") if role in roles]


def _complete_rows(
    rows: pl.DataFrame, roles: dict[str, str]
) -> tuple[pl.DataFrame, dict[str, int]]:
    """Without the rows that lack a user, an item or a time. Empty rows go uncounted."""
    user, item = roles["user"], roles["item"]
    if rows[user].dtype == rows[item].dtype == pl.String:
        # Parts that were joined into one file bring their headers along.
        named_so = (
            pl.col(name).str.contains(rf"(?i)^\s*{pl.escape_regex(name)}\s*$")
            for name in (user, item)
        )
        rows = rows.filter(~pl.all_horizontal(named_so).fill_null(False))
    rows = rows.with_columns(clean_ids(rows[user]), clean_ids(rows[item]))
    if "time" in roles and rows[roles["time"]].dtype == pl.String:
        rows = rows.with_columns(tidy(rows[roles["time"]]))
    elif "time" in roles and rows[roles["time"]].dtype.is_float():
        rows = rows.with_columns(pl.col(roles["time"]).fill_nan(None))
    if not any(rows[name].null_count() for name in _keys(roles)):
        return rows, {}
    lacking = rows.filter(pl.any_horizontal(pl.col(_keys(roles)).is_null()))
    lacking = lacking.filter(pl.any_horizontal(pl.all().cast(pl.String).str.strip_chars() != ""))
    dropped = {}
    for role, name in zip(("user", "item", "time"), _keys(roles), strict=False):
        dropped[f"with no {role}"] = lacking[name].null_count()
        lacking = lacking.drop_nulls(name)
    return rows.drop_nulls(_keys(roles)), dropped


def _with_standard_ids(
    rows: pl.DataFrame, roles: dict[str, str], options: SourceOptions
) -> pl.DataFrame:
    """The ids first, as `user_id` and `item_id`; also by their old names if a condition asks."""
    ids = {USER: roles["user"], ITEM: roles["item"]}
    rules = [rule for rule in (options.where, options.label_where) if rule is not None]
    asked = {name.lower() for rule in rules for name in conditions.columns_in(rule)}
    rest = [name for name in rows.columns if name not in ids.values() or name in asked]
    return rows.select(
        *(pl.col(source).alias(name) for name, source in ids.items()),
        *(name for name in rest if name not in ids),
    )
