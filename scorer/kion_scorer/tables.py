"""Parse a table in memory: a column of lists, a column per rank, or a long table."""

import numpy as np
import polars as pl

from kion_scorer.columns import SubmissionColumns
from kion_scorer.errors import SubmissionError, list_examples, pluralize, shown
from kion_scorer.list_cells import ListParser
from kion_scorer.rows import ParsedRows


def table_rows(
    cells: dict[int, pl.Series],
    columns: SubmissionColumns,
    lines: np.ndarray,
    parser: ListParser,
    unit: str,
) -> ParsedRows:
    """`cells` holds, by position, at least the columns in `columns.used`."""
    users, items = _ids(cells[columns.user]), cells[columns.items[0]]
    lengths = order = None
    if columns.wide:
        ranks = [_ids(cells[position]).alias(str(position)) for position in columns.items]
        dtype = pl.String if any(rank.dtype == pl.String for rank in ranks) else pl.Int64
        lists = pl.DataFrame(ranks).select(pl.concat_arr(pl.all().cast(dtype)))
        items, lengths = _flatten(lists.to_series())
    elif items.dtype.base_type() in (pl.List, pl.Array):
        items, lengths = _flatten(items)
    elif columns.order is None or parser.are_lists(items):
        items, lengths = parser.split(_ids(items).cast(pl.String).fill_null(""))
    else:
        items, order = _ids(items), _order(cells[columns.order], columns.ranked)

    def refuse_empty(is_empty: np.ndarray, what: str) -> None:
        if count := is_empty.sum():
            where = list_examples(lines[is_empty], lambda line: f"{unit} {line}")
            raise SubmissionError(f"No {what} in {pluralize(count, 'row')}: {where}. Fill it in.")

    if users.has_nulls() or (order is not None and (items.has_nulls() or np.isnan(order).any())):
        # A row with neither a user nor an item is dropped. Any other empty cell is an error.
        has_user = users.is_not_null().to_numpy()
        has_item = items.is_not_null().to_numpy() if lengths is None else lengths > 0
        refuse_empty(has_item & ~has_user, "user")
        if order is not None:
            refuse_empty(has_user & ~has_item, "item")
            name = "rank" if columns.ranked else "score"
            refuse_empty(has_user & np.isnan(order), f"number for a {name}")
        users, items, lines = users.drop_nulls(), items.drop_nulls(), lines[has_user]
        lengths, order = (None if each is None else each[has_user] for each in (lengths, order))
    return ParsedRows(users, items, lines, lengths, order, columns.ranked, unit)


def _flatten(lists: pl.Series) -> tuple[pl.Series, np.ndarray]:
    sizes = lists.arr.len() if lists.dtype == pl.Array else lists.list.len()
    lengths = sizes.fill_null(0).to_numpy().astype(np.int64)
    items = _ids(lists.explode(empty_as_null=False, keep_nulls=False))
    if items.has_nulls():
        gaps = np.flatnonzero(items.is_null().to_numpy())
        rows = np.searchsorted(np.cumsum(lengths), gaps, side="right")
        lengths -= np.bincount(rows, minlength=len(lengths))
    return items.drop_nulls(), lengths


def _order(values: pl.Series, ranked: bool) -> np.ndarray:
    """Numbers that sort the best item first: ranks, or negated scores. NaN where there is none."""
    if values.dtype == pl.String:
        # The cells are already split, so a comma that remains is a decimal comma.
        values = values.str.strip_chars().str.replace(",", ".", literal=True)
    elif not values.dtype.is_numeric() and values.dtype != pl.Null:
        raise SubmissionError(f"The column {shown(values.name)} must hold numbers.")
    numbers = values.cast(pl.Float64, strict=False).to_numpy()
    return numbers if ranked else -numbers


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
