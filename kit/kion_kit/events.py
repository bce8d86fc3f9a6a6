"""From a table as it was read to events: roles, clean ids, times and numbers."""

from dataclasses import dataclass

import polars as pl

from kion_kit import conditions
from kion_kit.columns import candidates, listed, named
from kion_kit.errors import KionError
from kion_kit.ids import ITEM, USER
from kion_kit.manifest import Columns
from kion_kit.options import SourceOptions
from kion_kit.tables import Table
from kion_kit.threads import in_parallel
from kion_kit.times import parse_times
from kion_kit.values import clean_ids, numbers, refuse_thousands_points, tidy, typed


@dataclass(frozen=True)
class Events:
    rows: pl.DataFrame
    columns: Columns
    roles: dict[str, str]
    """The source's column for each role, `user` and `item` included."""
    dropped: dict[str, int]
    """How many rows were left out, by reason."""


def read_events(table: Table, options: SourceOptions) -> Events:
    if table.rows.is_empty():
        raise KionError("The log has no rows.")
    rows = table.rows if table.has_header else _with_usual_names(table.rows, options)
    roles = _roles(rows.columns, options, table.rows.columns)
    rows, dropped = _complete_rows(rows, roles)
    if rows.is_empty():
        raise KionError(f"No row of the log has a value in each of {listed(_keys(roles))}.")
    columns = Columns(
        **{role: name for role, name in roles.items() if role not in ("user", "item")}
    )
    kinds = columns.types()
    refuse_thousands_points(rows[[name for name in kinds if name != columns.time]])

    def converted(column: pl.Series) -> pl.Series:
        if column.name == columns.time:
            return parse_times(column, options.time_format)
        if column.name in kinds:
            return numbers(column, kinds[column.name])
        return column if column.name in roles.values() else typed(column)

    rows = pl.DataFrame(in_parallel(converted, rows))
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
    return Events(rows, columns, roles, {why: count for why, count in dropped.items() if count})


def _with_usual_names(rows: pl.DataFrame, options: SourceOptions) -> pl.DataFrame:
    """Name a headerless log's columns by the options, and else in MovieLens' order."""
    names = {}
    usual = {"user": USER, "item": ITEM, "time": "timestamp"}
    for role in ("user", "item", "time", "rating", "position", "weight"):
        given = getattr(options, f"{role}_col")
        if given and given != usual.get(role, role):
            names[named(given, rows.columns, f"--{role}-col")] = usual.get(role, role)
    timelike = r"^\s*(\d{8,}|\d+[./-]\w+[./-]\d+)"
    free = [name for name in rows.columns if name not in names]
    for name in (USER, ITEM):
        if name not in names.values() and free:
            names[free.pop(0)] = name
    times = [
        name for name in free if rows[name].head(100).cast(pl.String).str.contains(timelike).any()
    ]
    if "timestamp" not in names.values() and len(times) == 1:
        names[times[0]] = "timestamp"
    if "rating" not in names.values() and "column_3" in set(free) - set(names):
        names["column_3"] = "rating"
    return rows.rename(names)


def _roles(names: list[str], options: SourceOptions, as_read: list[str]) -> dict[str, str]:
    """A column gets a role, and so is published, only where the contest needs it."""
    given = {
        role: dict(zip(as_read, names, strict=True)).get(wanted)
        or named(wanted, names, f"--{role}-col")
        for role in ("user", "item", "time", "weight", "rating", "position")
        if (wanted := getattr(options, f"{role}_col"))
    }
    if len(set(given.values())) < len(given):
        raise KionError("Two options name the same column. Each role needs its own.")
    required = {"user": True, "item": True, "time": not options.holdout}
    required |= {"duration": False, "watched": False}
    if options.holdout:
        required |= {"position": False, "rating": False}
    if options.relevant_from is not None:
        required["rating"] = True
    roles = dict(given)
    for role in (role for role in required if role not in given):
        found = candidates(role, [name for name in names if name not in roles.values()])
        if len(found) == 1:
            roles[role] = found[0]
        elif required[role]:
            untimed = ", or use --holdout if the log has no times" if role == "time" else ""
            raise KionError(
                f"Which column is the {role}? Name one of {listed(found or names)} "
                f"with --{role}-col{untimed}."
            )
    return roles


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
