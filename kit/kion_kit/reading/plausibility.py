"""Refuse a guessed user or item column whose values cannot be users or items."""

import polars as pl

from kion_kit.errors import KionError
from kion_kit.options import SourceOptions
from kion_kit.parsing.formats.tables import Table
from kion_kit.parsing.samples import describe_columns, most_match, sample_of
from kion_kit.parsing.times import are_unlike_ids, look_like_dates
from kion_kit.reading.roles import RoleColumn

MIN_ROWS = 20
"""With fewer rows, it means nothing that no id repeats."""
_HEAD_ROWS = 50_000


def check_id_columns(table: Table, columns: list[RoleColumn], options: SourceOptions) -> None:
    """A column that an option names is never refused, so the options settle every case."""
    sample = sample_of(table.rows)
    for column in columns:
        role = column.role
        if role not in ("user", "item") or getattr(options, f"{role}_col") or not column.position:
            continue
        ids = table.rows.to_series(column.position - 1)
        problem = _wrong_values(sample[ids.name], table.has_header)
        # A small log of a large catalogue may never repeat an item, so a header is trusted.
        if problem is None and (role == "user" or not table.has_header) and _never_repeats(ids):
            problem = f"every {role} would have one row"
        if problem is not None:
            lists = " If a line is a user and then their items, give --item-lists ordered."
            raise KionError(
                f"Column {column.position} ({', '.join(column.examples)}) does not look like the "
                f"{role}: {problem}. Name the {role}'s column with --{role}-col, even if it is "
                f"this one.{lists if role == 'user' and 'one row' in problem else ''} "
                + describe_columns(table.rows)
            )


def _wrong_values(sample: pl.Series, has_header: bool) -> str | None:
    text = sample.drop_nulls().cast(pl.String).str.strip_chars()
    if look_like_dates(text):
        return "its values are times"
    if most_match(text, r"^-?\d+[.,]\d{2,}[1-9]\d*$"):
        return "its values are fractions, such as coordinates"
    # Below are weaker signs. They do not outweigh a header that calls the column an id.
    if has_header or len(text) < MIN_ROWS:
        return None
    if are_unlike_ids(text):
        return "its values are times"
    if most_match(text, r"^-?\d+[.,]\d*[1-9]\d*$"):
        return "its values are fractions, such as prices"
    if text.n_unique() <= 2 or text.str.contains(r"^[0-5]([.,][05])?$").all():
        return "it has only a few different values, as ratings or kinds of event do"
    return None


def _never_repeats(ids: pl.Series) -> bool:
    """Whether nearly every id is unique. In a real log, the first rows already show repeats."""
    head = ids.head(_HEAD_ROWS).drop_nulls()
    if len(head) < MIN_ROWS or len(head) - head.n_unique() > 10:
        return False
    return ids.drop_nulls().n_unique() >= 0.98 * ids.count()
