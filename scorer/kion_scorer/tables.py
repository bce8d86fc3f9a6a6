"""Rows from a table in memory: a column of lists, a column per rank, or a long table."""

import numpy as np
import polars as pl

from kion_scorer.cells import ListCells
from kion_scorer.errors import SubmissionError, counted, first_few, shown
from kion_scorer.layout import Layout
from kion_scorer.rows import Rows


def table_rows(
    columns: dict[int, pl.Series], layout: Layout, lines: np.ndarray, cells: ListCells, unit: str
) -> Rows:
    """`columns` holds, by position, at least those that the layout names."""
    users = _ids(columns[layout.user])
    first = columns[layout.items[0]]
    order = None if layout.order is None else columns[layout.order]
    nested = first.dtype.base_type() in (pl.List, pl.Array)
    if layout.wide:
        ranks = [_ids(columns[place]) for place in layout.items]
        dtype = pl.String if any(rank.dtype == pl.String for rank in ranks) else pl.Int64
        table = pl.DataFrame({str(place): rank.cast(dtype) for place, rank in enumerate(ranks)})
        items, lengths = _flatten(table.select(pl.concat_arr(pl.all())).to_series())
    elif order is not None and not nested and not cells.are_lists(first):
        return _long_rows(users, _ids(first), order, layout.ranked, lines, unit)
    elif nested:
        items, lengths = _flatten(first)
    else:
        items, lengths = cells.split(_ids(first).cast(pl.String).fill_null(""))
    if users.has_nulls():
        is_filled = users.is_not_null().to_numpy()
        _refuse_gaps(~is_filled & (lengths > 0), "user", lines, unit)
        users, lines, lengths = users.drop_nulls(), lines[is_filled], lengths[is_filled]
    return Rows(users, items, lines, lengths, unit=unit)


def _flatten(lists: pl.Series) -> tuple[pl.Series, np.ndarray]:
    sizes = lists.arr.len() if lists.dtype == pl.Array else lists.list.len()
    lengths = sizes.fill_null(0).to_numpy().astype(np.int64)
    items = _ids(lists.explode(empty_as_null=False, keep_nulls=False))
    if items.has_nulls():
        gaps = np.flatnonzero(items.is_null().to_numpy())
        rows = np.searchsorted(np.cumsum(lengths), gaps, side="right")
        lengths -= np.bincount(rows, minlength=len(lengths))
    return items.drop_nulls(), lengths


def _long_rows(
    users: pl.Series, items: pl.Series, order: pl.Series, ranked: bool, lines: np.ndarray, unit: str
) -> Rows:
    if order.dtype == pl.String:
        # A cell with a comma has outlived the separator, so that comma is a decimal one.
        order = order.str.strip_chars().str.replace(",", ".", literal=True)
    elif not order.dtype.is_numeric() and order.dtype != pl.Null:
        raise SubmissionError(f"The column {shown(order.name)} must hold numbers.")
    order = order.cast(pl.Float64, strict=False)
    if users.has_nulls() or items.has_nulls():
        is_filled = users.is_not_null() | items.is_not_null()
        users, items, order = (column.filter(is_filled) for column in (users, items, order))
        lines = lines[is_filled.to_numpy()]
        _refuse_gaps(users.is_null().to_numpy(), "user", lines, unit)
        _refuse_gaps(items.is_null().to_numpy(), "item", lines, unit)
    numbers = order.to_numpy()
    _refuse_gaps(np.isnan(numbers), f"number for a {'rank' if ranked else 'score'}", lines, unit)
    return Rows(
        users, items, lines, order=numbers if ranked else -numbers, ranked=ranked, unit=unit
    )


def _refuse_gaps(is_gap: np.ndarray, what: str, lines: np.ndarray, unit: str) -> None:
    if is_gap.any():
        places = first_few(lines[is_gap], lambda line: f"{unit} {line}")
        raise SubmissionError(f"No {what} in {counted(is_gap.sum(), 'row')}: {places}. Fill it in.")


def _ids(values: pl.Series) -> pl.Series:
    """Int64 or trimmed text, with null for an empty cell."""
    if values.dtype == pl.Int64:
        return values
    if values.dtype.is_float():
        values = values.fill_nan(None)
    if values.dtype.is_numeric() or values.dtype == pl.Null:
        numbers = values.cast(pl.Int64, strict=False)
        is_exact = values.dtype.is_integer() or values.dtype == pl.Null or (numbers == values).all()
        if is_exact and numbers.null_count() == values.null_count():
            return numbers
    elif values.dtype.base_type() not in (pl.String, pl.Categorical, pl.Enum):
        raise SubmissionError(
            f"The column {shown(values.name)} holds {shown(values.dtype)}. "
            "Ids must be integers or text."
        )
    text = values.cast(pl.String).str.strip_chars()
    return text.replace("", None) if (text == "").any() else text
