"""Small samples of a table, to guess from and to quote in messages."""

import re

import polars as pl

_SAMPLE_ROWS = 1000
_LISTED_COLUMNS = 30
_LONGEST_EXAMPLE = 32


def sample_of(rows: pl.DataFrame, size: int = _SAMPLE_ROWS) -> pl.DataFrame:
    """About `size` rows from all over the table, which may be sorted."""
    return rows.gather_every(max(1, rows.height // size))


def most_match(sample: pl.Series, pattern: str) -> bool:
    """Whether more than half of the values that are there fit a regular expression."""
    text = sample.drop_nulls().cast(pl.String).str.strip_chars()
    return 2 * text.str.contains(pattern).sum() > len(text)


def examples(column: pl.Series, count: int = 3) -> tuple[str, ...]:
    """The first different values, short and safe to print."""
    text = column.head(10 * _SAMPLE_ROWS).drop_nulls().unique(maintain_order=True).head(count)
    return tuple(_printable(value.strip()) for value in text.cast(pl.String))


def example(column: pl.Series) -> str:
    return "".join(examples(column, 1)) or "empty"


def describe_columns(rows: pl.DataFrame) -> str:
    """A sentence with each column's position, its name if it has one, and a value."""
    described = []
    for position, name in enumerate(rows.columns[:_LISTED_COLUMNS], start=1):
        label = "" if re.fullmatch(r"column_\d+", name) else f" {name[:60]!r}"
        described.append(f"{position}{label} ({example(rows[name])})")
    more = rows.width - len(described)
    return f"The columns are {', '.join(described)}{f' and {more} more' if more else ''}."


def _printable(value: str) -> str:
    short = value if len(value) <= _LONGEST_EXAMPLE else f"{value[:20]}...{value[-9:]}"
    return "".join(each if each.isprintable() else "?" for each in short)
