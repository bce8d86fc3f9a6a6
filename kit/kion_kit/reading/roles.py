"""Which column of a log plays which role, and the evidence that the user is shown."""

from dataclasses import dataclass

import polars as pl

from kion_kit.errors import KionError
from kion_kit.ids import ITEM, USER
from kion_kit.options import SourceOptions
from kion_kit.parsing.formats.columns import INDEX, candidates, named
from kion_kit.parsing.samples import describe_columns, examples, most_match, sample_of
from kion_kit.parsing.times import are_unlike_ids, look_like_dates, look_like_times

_ROLES_WITH_OPTIONS = ("user", "item", "time", "weight", "rating", "position")
_USUAL_NAMES = {"user": USER, "item": ITEM, "time": "timestamp"}
# Neither a long code nor a coordinate.
_RATING = r"^-?(0|[1-9]\d{0,6})([.,]\d{1,4}0*)?$"


class NoTimeColumn(KionError):
    """The log has no times, so it can only be cut by a holdout."""


@dataclass(frozen=True)
class RoleColumn:
    """The column that was given a role, with enough of it for the user to spot a wrong choice."""

    role: str
    position: int | None
    """From 1, as `--user-col` counts. None where the file has lists and no columns."""
    name: str | None
    """None where the file has no header."""
    examples: tuple[str, ...]


def describe_roles(columns: list[RoleColumn]) -> list[str]:
    """A line for each role, aligned as a table."""
    rows = [
        (
            column.role,
            f"column {column.position}" if column.position else "",
            column.name or "",
            ", ".join(column.examples),
        )
        for column in columns
    ]
    filled = [cells for cells in zip(*rows, strict=True) if any(cells)]
    aligned = [[cell.ljust(max(map(len, cells))) for cell in cells] for cells in filled]
    return ["  ".join(["", *cells]).rstrip() for cells in zip(*aligned, strict=True)]


def role_columns(rows: pl.DataFrame, roles: dict[str, str], has_header: bool) -> list[RoleColumn]:
    return [
        RoleColumn(
            role, rows.columns.index(name) + 1, name if has_header else None, examples(rows[name])
        )
        for role, name in roles.items()
    ]


def with_usual_names(rows: pl.DataFrame, options: SourceOptions) -> pl.DataFrame:
    """Name a headerless log's columns by the options, and else by their values and order."""
    names = {}
    for role in _ROLES_WITH_OPTIONS:
        given, usual = getattr(options, f"{role}_col"), _USUAL_NAMES.get(role, role)
        if given and given != usual:
            names[named(given, rows.columns, f"--{role}-col")] = usual
    sample = sample_of(rows)
    free = [name for name in rows.columns if name not in (*names, INDEX)]
    unnamed_ids = [name for name in (USER, ITEM) if name not in names.values()]
    if "timestamp" not in names.values():
        times = _time_columns(sample, free, len(unnamed_ids))
        if len(times) == 1:
            names[times[0]] = "timestamp"
        free = [name for name in free if name not in times]
    names |= dict(zip(free, unnamed_ids, strict=False))
    may_be_rating = "column_3" in set(free) - set(names) and "rating" not in names.values()
    if may_be_rating and most_match(sample["column_3"], _RATING):
        names["column_3"] = "rating"
    return rows.rename(names)


def _time_columns(sample: pl.DataFrame, free: list[str], ids_needed: int) -> list[str]:
    """Written dates are certain. A number may be an id, above all where an id is expected."""
    if len(free) <= ids_needed:
        return []
    if dates := [name for name in free if look_like_dates(sample[name])]:
        return dates
    numbers = [name for name in free if look_like_times(sample[name])]
    after_ids = [name for name in numbers if name not in free[:ids_needed]]
    return after_ids or [name for name in numbers if are_unlike_ids(sample[name])]


def _columns_with_times(sample: pl.DataFrame, options: SourceOptions) -> list[str]:
    """The columns whose values are times. A name can mislead: `playtime` is a duration."""
    times = [column.name for column in sample if look_like_times(column)]
    needs_no_time = options.holdout and options.keep is None and options.time_format is None
    return times if times or needs_no_time else sample.columns


def _is_ordered_by_time(names: list[str], options: SourceOptions) -> bool:
    """Whether the cut depends on the order of a user's events, and no position gives it."""
    has_position = options.position_col or candidates("position", names)
    return bool(options.leave_last or options.test) and not has_position


def find_roles(rows: pl.DataFrame, options: SourceOptions, as_read: list[str]) -> dict[str, str]:
    """A column gets a role, and so is published, only where the contest needs it.

    `as_read` has the columns' names from before `with_usual_names`.
    """
    names = rows.columns
    given = {
        role: dict(zip(as_read, names, strict=True)).get(wanted)
        or named(wanted, names, f"--{role}-col")
        for role in _ROLES_WITH_OPTIONS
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
        if role == "time":
            found = _columns_with_times(sample_of(rows.select(found)), options)
        is_order = role == "time" and _is_ordered_by_time(names, options)
        if is_order and not found:
            free = sample_of(rows).drop(roles.values())
            found = [column.name for column in free if look_like_dates(column)]
        if len(found) == 1:
            roles[role] = found[0]
        elif required[role] or (is_order and found):
            may_lack = role == "time" and not is_order
            untimed = ", or use --holdout if the log has no times" if may_lack else ""
            refusal = NoTimeColumn if role == "time" and not found else KionError
            raise refusal(
                f"Which column is the {role}? Name it with --{role}-col{untimed}. "
                + describe_columns(rows.rename(dict(zip(names, as_read, strict=True))))
            )
    return {role: roles[role] for role in (*required, *given) if role in roles}
