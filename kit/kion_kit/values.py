"""Give a column of text the type that its values have."""

import polars as pl

from kion_kit.ids import typed_ids

MISSING = (
    "",
    "NA",
    "N/A",
    "n/a",
    "#N/A",
    "NaN",
    "nan",
    "NULL",
    "null",
    "None",
    "<NA>",
    "NaT",
    "\\N",
)
_ALWAYS_TEXT = ("title", "genres", "artist", "description")


def tidy(text: pl.Series) -> pl.Series:
    """Without spaces around a value, and null where a tool wrote its word for no value."""
    stripped = text.str.strip_chars()
    return stripped.set(stripped.is_in(MISSING).fill_null(False), None)


def typed(column: pl.Series) -> pl.Series:
    """Int64 or Float64 if every value is such a number. Codes like `007` stay text."""
    if column.name in _ALWAYS_TEXT:
        return column.cast(pl.String)
    if column.dtype == pl.String and column.null_count() < len(column):
        values = column.drop_nulls()
        if not _are_numbers(tidy(values.head(100))):
            return column
        text = tidy(column)
        if not _are_numbers(text):
            return column
        column = typed_ids(text)
        column = column if column.dtype == pl.Int64 else text.cast(pl.Float64)
    if column.dtype.is_float():
        whole = column.cast(pl.Int64, strict=False)
        return whole if whole.eq_missing(column).all() else column
    return column


def _are_numbers(text: pl.Series) -> bool:
    numbers = text.cast(pl.Float64, strict=False)
    return (
        numbers.null_count() == text.null_count()
        and not text.str.contains(r"^(\+|0\d|-?\d{19}|-?[a-zA-Z])").any()
    )


def typed_table(table: pl.DataFrame, *but: str) -> pl.DataFrame:
    return table.with_columns(typed(column) for column in table if column.name not in but)
