"""Conversions that reading and writing a submission share: frames, ids, ranks and scores."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import polars as pl

from kion_kit.errors import KionError
from kion_kit.submission.columns import find_columns, is_header
from kion_kit.support.translation import _

if TYPE_CHECKING:
    import pandas as pd

SubmissionSource: TypeAlias = "str | Path | pl.DataFrame | pl.LazyFrame | pd.DataFrame | pd.Series"


def as_polars(frame: Any) -> pl.DataFrame:
    """A submission frame of either library. A pandas frame may have its users in its index."""
    if isinstance(frame, pl.DataFrame):
        return frame
    if isinstance(frame, pl.LazyFrame):
        return frame.collect()

    import pandas as pd
    import pyarrow as pa

    if not isinstance(frame, pd.DataFrame | pd.Series):
        raise KionError(
            f"A submission is a path or a pandas or Polars DataFrame, not {type(frame).__name__}."
        )
    if isinstance(frame, pd.Series) or not is_header(["", *map(str, frame.columns)]):
        frame = frame.reset_index(allow_duplicates=True)
    header, columns = [str(name) for name in frame.columns], {}
    for position in find_columns(header).used:
        column = frame.iloc[:, position]
        try:
            values = pa.array(column, from_pandas=True)
        except (pa.ArrowException, OverflowError):
            # Integers among text, which `to_csv` would write as text too.
            values = pa.array(column.map(str, na_action="ignore"), from_pandas=True)
        columns[header[position]] = pl.Series(values)
    return pl.DataFrame(columns)


def clean_ids(values: pl.Series) -> pl.Series:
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
        raise KionError(
            _(
                "The column %(name)s holds %(type)s. Ids must be integers or text.",
                name=repr(values.name)[:40],
                type=repr(values.dtype)[:40],
            )
        )
    text = values.cast(pl.String).str.strip_chars()
    return text.replace("", None) if (text == "").any() else text


def lists_from_ranks(ranks: list[pl.Series]) -> pl.Series:
    """Join a column per rank into one column of arrays, with null for an empty cell."""
    table = pl.DataFrame({str(rank): clean_ids(items) for rank, items in enumerate(ranks)})
    dtype = pl.String if pl.String in table.dtypes else pl.Int64
    return table.select(pl.concat_arr(pl.all().cast(dtype))).to_series()


def sort_values(values: pl.Series, are_ranks: bool) -> np.ndarray:
    """Numbers that sort the best item first: ranks, or negated scores. NaN where there is none."""
    if values.dtype == pl.String:
        # The cells are already split, so a comma that remains is a decimal comma.
        values = values.str.strip_chars().str.replace(",", ".", literal=True)
    elif not values.dtype.is_numeric() and values.dtype != pl.Null:
        raise KionError(_("The column %(name)s must hold numbers.", name=repr(values.name)[:40]))
    numbers = values.cast(pl.Float64, strict=False).to_numpy()
    return numbers if are_ranks else -numbers
