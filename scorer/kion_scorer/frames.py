"""Rows from a Polars or pandas frame."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from kion_scorer.cells import ListCells
from kion_scorer.errors import TooLargeError
from kion_scorer.layout import find_layout, is_header
from kion_scorer.matrix import run_starts
from kion_scorer.rows import Limits, Rows
from kion_scorer.tables import table_rows

if TYPE_CHECKING:
    import pandas as pd

_PART_BYTES = 1 << 21


def frame_rows(
    frame: "pl.DataFrame | pd.DataFrame", cells: ListCells, limits: Limits, first_row: int = 1
) -> Iterator[Rows]:
    if not isinstance(frame, pl.DataFrame):
        frame = _from_pandas(frame)
    layout = find_layout(frame.columns)
    for start, end in pairwise(_cuts(frame.to_series(layout.items[0]), limits)):
        columns = {place: frame.to_series(place)[start:end] for place in layout.used}
        rows = table_rows(columns, layout, np.arange(start, end) + first_row, cells, unit="row")
        yield replace(rows, notice=layout.notice)


def _cuts(items: pl.Series, limits: Limits) -> list[int]:
    """Where to cut the rows, since a cell of text can stand for any number of items."""
    if items.dtype.base_type() not in (pl.String, pl.Categorical, pl.Enum):
        return [0, len(items)]
    sizes = items.cast(pl.String).str.len_bytes().fill_null(0).to_numpy()
    if sizes.max(initial=0) > limits.row_bytes:
        raise TooLargeError(f"A cell holds more than {limits.row_bytes:,} bytes.")
    parts = np.cumsum(sizes, dtype=np.int64) // _PART_BYTES
    return [*run_starts(parts).tolist(), len(items)]


def _from_pandas(frame: "pd.DataFrame") -> pl.DataFrame:
    import pandas as pd
    import pyarrow as pa

    if not isinstance(frame, pd.DataFrame | pd.Series):
        raise TypeError(f"Expected a path or a pandas or Polars frame, not {type(frame).__name__}")
    if isinstance(frame, pd.Series) or not is_header(["", *map(str, frame.columns)]):
        frame = frame.reset_index()
    header = [str(name) for name in frame.columns]
    columns = {}
    for place in find_layout(header).used:
        column = frame.iloc[:, place]
        try:
            values = pa.array(column, from_pandas=True)
        except (pa.ArrowException, OverflowError):
            # Integers among text, which `to_csv` would write as text too.
            values = pa.array(column.map(str, na_action="ignore"), from_pandas=True)
        columns[header[place]] = pl.Series(values)
    return pl.DataFrame(columns)
