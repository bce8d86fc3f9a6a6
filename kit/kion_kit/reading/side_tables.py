"""The user and item tables, matched to the ids of the log."""

from dataclasses import dataclass

import polars as pl
import polars.selectors as cs

from kion_kit.errors import KionError
from kion_kit.ids import ITEM, UNKNOWN, USER, IdIndex, distinct_ids, typed_ids
from kion_kit.parsing.formats.columns import INDEX, candidates, item_renames, kion_renames, listed
from kion_kit.parsing.formats.tables import Table
from kion_kit.parsing.number_marks import decimal_mark_of, has_unclear_commas
from kion_kit.parsing.samples import example
from kion_kit.parsing.values import clean_ids, typed_as_written
from kion_kit.reading.headerless_tables import naming_notice, with_item_names, with_user_names


@dataclass(frozen=True)
class SideTable:
    rows: pl.DataFrame
    """A row for each id of the table, written as in the log."""
    notices: list[str]


def match_table(table: Table, key: str, log_column: str, ids: pl.Series) -> SideTable:
    """Match a user or item table to the log's `ids`.

    Users who are not among `ids` are dropped. Items stay, for `--full-catalogue`.
    """
    rows, role = table.rows, key.removesuffix("_id")
    rows = rows if table.has_header else rows.drop(INDEX, strict=False)
    if rows.is_empty() or not rows.width:
        return SideTable(ids.clear().to_frame(key), [])
    preferred = [log_column, key, "id", *candidates(role, rows.columns), rows.columns[0]]
    source = next(name for name in preferred if name in rows.columns)
    rows = rows.select(clean_ids(rows[source]).alias(key), pl.exclude(source, key)).drop_nulls(key)
    rows = rows.rename(kion_renames(rows.columns))
    notices = list(table.notices)
    if not table.has_header and rows.width > 1:
        rows = with_item_names(rows) if key == ITEM else with_user_names(rows)
        notices.append(naming_notice(rows, role))
    elif key == ITEM:
        rows = rows.rename(item_renames(rows.columns[1:]))
    elif rows.width == 2:
        rows = rows.rename({"playlist_name": "title", "playlist_title": "title"}, strict=False)
    rows, known = _with_log_ids(rows, key, ids)
    if not known.any():
        raise KionError(
            f"No id in the {role} table's column {source!r} is in the log. Its columns are "
            f"{listed(table.rows.columns)}; call the one with the ids {key}."
        )
    rows = rows.filter(known) if key == USER else rows
    if len(distinct_ids(rows[key])) < rows.height:
        differing = rows.unique(maintain_order=True)
        rows = differing.unique(key, keep="first", maintain_order=True)
        if repeats := differing.height - rows.height:
            notices.append(
                f"Left out {repeats:,} rows of the {role} table that repeat an earlier id."
            )
    rows, type_notices = _with_types(rows, key, role)
    return SideTable(rows, notices + type_notices)


def _with_types(rows: pl.DataFrame, key: str, role: str) -> tuple[pl.DataFrame, list[str]]:
    """Text without the spaces around it, numbers as numbers, and a notice where that is unclear."""
    rows = rows.with_columns(cs.string().str.strip_chars())
    mark = decimal_mark_of(rows)
    rows = rows.with_columns(typed_as_written(column, mark) for column in rows.drop(key))
    notices = [
        f"Column {column.name!r} of the {role} table stays text, because the comma in "
        f"{example(column.filter(column.str.contains(',')))} could mark decimals or thousands."
        for column in rows.drop(key).select(cs.string())
        if has_unclear_commas(column)
    ]
    return rows, notices


def _with_log_ids(rows: pl.DataFrame, key: str, ids: pl.Series) -> tuple[pl.DataFrame, pl.Series]:
    """The rows with their ids as the log writes them, and which of them the log has."""
    index = IdIndex(ids)
    own = rows[key]
    if own.dtype == ids.dtype == pl.Int64:
        return rows, pl.Series(index.has(own))
    exact, codes = index.exact_codes(own), index.codes(own)
    # `07` is not a retyped `7` where the table has a row for each.
    taken = pl.Series(codes).is_in(pl.Series(exact).implode()).to_numpy()
    codes[(exact == UNKNOWN) & taken] = UNKNOWN
    known = pl.Series(codes != UNKNOWN)
    matched = ids.gather(codes.clip(0)).alias(key)
    if key == ITEM:
        matched = matched.cast(pl.String).zip_with(known, own.cast(pl.String))
        matched = typed_ids(matched) if ids.dtype == pl.Int64 else matched
    return rows.with_columns(matched), known


def with_every_id(table: pl.DataFrame, ids: pl.Series) -> pl.DataFrame:
    """`table` with an empty row for each of `ids` that it lacks, sorted by id."""
    absent = ids.filter(~IdIndex(table[ids.name]).has(ids))
    return pl.concat([table, absent.to_frame()], how="diagonal").sort(ids.name)
