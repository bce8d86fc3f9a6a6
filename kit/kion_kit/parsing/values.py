"""Give a column of text the type that its values have."""

import polars as pl

from kion_kit.errors import KionError
from kion_kit.ids import typed_ids
from kion_kit.parsing.number_marks import are_written_numbers, with_decimal_points

MISSING = (
    *("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan"),
    *("NULL", "null", "None", "<NA>", "NaT", "\\N"),
)
_ALWAYS_TEXT = ("title", "genres", "artist", "description")


def tidy(text: pl.Series) -> pl.Series:
    """Without spaces around a value, and null where a tool wrote its word for no value."""
    stripped = text.str.strip_chars()
    is_missing = stripped.is_in(MISSING).fill_null(False)
    # Most columns need nothing, and a second copy of one is a tenth of a split's memory.
    return stripped.set(is_missing, None) if is_missing.any() or (stripped != text).any() else text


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


def typed_as_written(column: pl.Series, decimal_mark: str | None) -> pl.Series:
    """As `typed`, for a user's own file, where a number may be written `1118,68` or `1,118.68`.

    `decimal_mark` is the one that the file's other columns use, if they show it.
    """
    if column.dtype != pl.String or column.name in _ALWAYS_TEXT:
        return typed(column)
    # Beside decimal commas, `54.091` is a whole number, which `typed` would take for a fraction.
    if decimal_mark != "," and (plain := typed(column)).dtype != pl.String:
        return plain
    if not are_written_numbers(tidy(column.drop_nulls().head(100))):
        return column
    converted = typed(with_decimal_points(tidy(column), decimal_mark))
    return column if converted.dtype == pl.String else converted


def _are_numbers(text: pl.Series) -> bool:
    numbers = text.cast(pl.Float64, strict=False)
    return (
        numbers.null_count() == text.null_count()
        and not text.str.contains(r"^(\+|0\d|-?\d{19}|-?[a-zA-Z])").any()
    )


def typed_table(table: pl.DataFrame, *but: str) -> pl.DataFrame:
    return table.with_columns(typed(column) for column in table if column.name not in but)


def numbers(column: pl.Series, kind: pl.DataType) -> pl.Series:
    """A column that must hold numbers. A decimal comma is read where it can be nothing else."""
    values = column.cast(pl.Float64, strict=False)
    if column.dtype == pl.String and values.null_count() > column.null_count():
        column = with_decimal_points(tidy(column))
        values = column.cast(pl.Float64, strict=False)
    values = values.fill_nan(None)
    unread = values.is_infinite().any() or (
        values.null_count() > column.null_count() and _present(column).sum() > values.count()
    )
    if unread:
        wrong = column.filter(_present(column) & ~values.is_finite().fill_null(False))
        raise KionError(
            f"Column {column.name!r} must hold numbers, but {len(wrong):,} of its values do not, "
            f"such as {str(wrong[0])[:60]!r}. Write them like 1234.5, or name another column "
            "with --rating-col, --weight-col or --position-col."
        )
    return values.cast(kind, strict=False)


def refuse_thousands_points(table: pl.DataFrame) -> None:
    """Beside decimal commas, `6.895` may well be a whole number."""
    texts = [column for column in table.head(10_000) if column.dtype == pl.String]
    if any(text.str.contains(r"^-?\d+,\d{1,2}$").any() for text in texts):
        for text in texts:
            if len(dotted := text.filter(text.str.contains(r"^-?[1-9]\d{0,2}\.\d{3}$"))):
                raise KionError(
                    f"Column {text.name!r} has {dotted[0]!r} in a log with decimal commas. "
                    "Save numbers with no mark between thousands."
                )


def _present(column: pl.Series) -> pl.Series:
    return tidy(column.cast(pl.String)).is_not_null()


def clean_ids(ids: pl.Series) -> pl.Series:
    """Ids without the spaces around them, or the `.0` that pandas gives a column with gaps."""
    if ids.dtype.is_float():
        ids = ids.fill_nan(None)
        if (ids.abs() > 2 ** (53 if ids.dtype == pl.Float64 else 24)).any():
            raise KionError(f"Column {ids.name!r} holds ids as floats, which have lost digits.")
        ids = typed(ids.cast(pl.Float64))
    if ids.dtype.is_integer():
        return typed_ids(ids)
    text = tidy(ids.cast(pl.String))
    if text.str.contains("[.+]").any():
        rounded = text.filter(text.str.contains(r"^\d([.,]\d+)?[eE]\+\d+$"))
        if len(rounded):
            raise KionError(
                f"Column {ids.name!r} has ids like {rounded[0]!r}, which a spreadsheet has "
                "rounded. Export the column again as text."
            )
        text = text.str.replace(r"^(0|-?[1-9]\d*)\.0+$", "$1")
    return typed_ids(text)
