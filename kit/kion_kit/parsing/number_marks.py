"""Decimal and thousands marks, as in `1,118.68`, `1.118,68` and `1 118,68`."""

import polars as pl

_WRITTEN_NUMBER = r"^-?\d[\d\s.,]*([eE][+-]?\d+)?$"
# By decimal mark: the numbers that can be read with it.
_STYLES = {
    ".": r"^-?(\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d+)?([eE][+-]?\d+)?$",
    ",": r"^-?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?([eE][+-]?\d+)?$",
}
_SAMPLED_ROWS = 1000


def are_written_numbers(text: pl.Series) -> bool:
    """Whether every value is made of digits and marks."""
    return bool(text.str.contains(_WRITTEN_NUMBER).all())


def decimal_mark_of(table: pl.DataFrame) -> str | None:
    """The decimal mark that the first rows show, unless their columns disagree or none shows it."""
    marks = set()
    for column in table.head(_SAMPLED_ROWS).select(pl.col(pl.String)):
        text = column.str.strip_chars()
        numbers = text.filter(text.str.contains(_WRITTEN_NUMBER))
        if 2 * len(numbers) > text.count() and len(fitting := _fitting_marks(numbers)) == 1:
            marks |= fitting
    return marks.pop() if len(marks) == 1 else None


def has_unclear_commas(text: pl.Series) -> bool:
    """Whether the values are numbers like `4,500`, which can be read with either mark."""
    head = text.drop_nulls().head(_SAMPLED_ROWS)
    return len(_fitting_marks(head)) == 2 and head.str.contains(",", literal=True).any()


def with_decimal_points(text: pl.Series, usual_mark: str | None = None) -> pl.Series:
    """`1 234,5%`, `1.234,5` and `1,234.5` as `1234.5`.

    Where the values fit either mark, `usual_mark` decides. Without one they stay as they are.
    """
    text = text.str.replace_all(r"(\d)\s(\d{3})", "$1$2").str.strip_suffix("%")
    fitting = _fitting_marks(text.filter(text.str.contains(_WRITTEN_NUMBER)))
    if not fitting:
        # The column mixes the styles, as in `4.5` and `3,5`.
        return text.str.replace(r"^(-?\d+),(\d\d?|\d{4,})$", "$1.$2")
    mark = fitting.pop() if len(fitting) == 1 else usual_mark
    if mark is None:
        return text
    plain = text.str.replace_all("," if mark == "." else ".", "", literal=True)
    return plain.str.replace(",", ".", literal=True)


def _fitting_marks(numbers: pl.Series) -> set[str]:
    return {mark for mark, style in _STYLES.items() if numbers.str.contains(style).all()}
