"""The SQL conditions of `--where` and `--label-where`. Column names match in any letter case."""

import polars as pl

from kion_kit.errors import KionError, first_line

MAX_LENGTH = 10_000


def columns_in(condition: str) -> set[str]:
    """The columns that the condition reads, as it spells them."""
    if len(condition) > MAX_LENGTH:
        raise KionError(f"A condition may have at most {MAX_LENGTH:,} characters.")
    try:
        return set(pl.sql_expr(condition).meta.root_names())
    except pl.exceptions.PolarsError as error:
        raise KionError(f"{condition!r} is not an SQL condition: {first_line(error)}") from error


def columns_of(table: pl.DataFrame, condition: str) -> set[str]:
    """The columns that the condition reads, as the table spells them."""
    wanted = {name.lower() for name in columns_in(condition)}
    return {name for name in table.columns if name.lower() in wanted}


def can_answer(table: pl.DataFrame, condition: str) -> bool:
    return {name.lower() for name in columns_in(condition)} <= set(map(str.lower, table.columns))


def matches(table: pl.DataFrame, condition: str) -> pl.Series:
    """Which rows meet the condition; as in SQL, a row for which it is null does not."""
    if not can_answer(table, condition):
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
        verdict = inputs.sql(f"SELECT ({condition}\n) AS verdict FROM self").to_series()
    except pl.exceptions.PolarsError as error:
        cause = _stray_text(table[sorted(columns_of(table, condition))]) or first_line(error)
        raise KionError(f"{condition!r} cannot be applied: {cause}") from error
    if verdict.dtype != pl.Boolean or len(verdict) != table.height:
        raise KionError(f"{condition!r} must be true or false for each row, like `rating >= 4`.")
    return verdict.fill_null(False)


def _stray_text(table: pl.DataFrame) -> str | None:
    """The usual reason that a comparison fails: a few cells keep a column from being numbers."""
    for column in table.select(pl.col(pl.String)):
        stray = column.filter(column.cast(pl.Float64, strict=False).is_null()).drop_nulls()
        if 0 < len(stray) < column.count():
            return (
                f"column {column.name!r} is text, because {len(stray):,} of its values are not "
                f"numbers, such as {stray[0][:60]!r}. Write them like -1234.5."
            )
    return None
