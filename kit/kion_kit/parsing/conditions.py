"""The SQL conditions of `--where` and `--label-where`. Column names match in any letter case."""

import polars as pl

from kion_kit.errors import KionError, first_line

MAX_LENGTH = 10_000


def columns_in(condition: str) -> set[str]:
    """The columns that the condition reads, in its own letter case."""
    if len(condition) > MAX_LENGTH:
        raise KionError(f"A condition may have at most {MAX_LENGTH:,} characters.")
    try:
        return set(pl.sql_expr(condition).meta.root_names())
    except pl.exceptions.PolarsError as error:
        raise KionError(f"{condition!r} is not an SQL condition: {first_line(error)}") from error


def columns_of(table: pl.DataFrame, condition: str) -> set[str]:
    """The columns that the condition reads, in the table's letter case."""
    wanted = {name.lower() for name in columns_in(condition)}
    return {name for name in table.columns if name.lower() in wanted}


def has_columns_for(table: pl.DataFrame, condition: str) -> bool:
    return {name.lower() for name in columns_in(condition)} <= set(map(str.lower, table.columns))


def matches(table: pl.DataFrame, condition: str) -> pl.Series:
    """Which rows meet the condition; as in SQL, a row for which it is null does not."""
    if not has_columns_for(table, condition):
        raise KionError(
            f"{condition!r} names a column that the log lacks. It has {table.columns}. "
            "Put text in 'single quotes', and a name with spaces in \"double quotes\"."
        )
    actual = {name.lower(): name for name in table.columns}
    inputs = table.with_columns(
        pl.col(actual[name.lower()]).alias(name) for name in columns_in(condition)
    )
    try:
        # Unlike a bare expression, a query lets a time be compared with '2021-08-01'.
        result = inputs.sql(f"SELECT ({condition}\n) AS result FROM self").to_series()
    except pl.exceptions.PolarsError as error:
        cause = _non_numeric_cells(table[sorted(columns_of(table, condition))]) or first_line(error)
        raise KionError(f"{condition!r} cannot be applied: {cause}") from error
    if result.dtype != pl.Boolean or len(result) != table.height:
        raise KionError(f"{condition!r} must be true or false for each row, like `rating >= 4`.")
    return result.fill_null(False)


def _non_numeric_cells(table: pl.DataFrame) -> str | None:
    """The usual reason that a comparison fails: a few cells keep a column from being numbers."""
    for column in table.select(pl.col(pl.String)):
        texts = column.filter(column.cast(pl.Float64, strict=False).is_null()).drop_nulls()
        if 0 < len(texts) < column.count():
            return (
                f"column {column.name!r} is text, because {len(texts):,} of its values are not "
                f"numbers, such as {texts[0][:60]!r}. Write them like -1234.5."
            )
    return None
