"""Parse a Polars or pandas frame."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from kion_scorer.columns import find_columns, is_header
from kion_scorer.errors import TooLargeError
from kion_scorer.list_cells import ListParser
from kion_scorer.matrix import run_starts
from kion_scorer.rows import ParsedRows, SizeLimits
from kion_scorer.tables import table_rows

if TYPE_CHECKING:
    import pandas as pd

_BATCH_BYTES = 1 << 21


def frame_rows(
    frame: "pl.DataFrame | pd.DataFrame", parser: ListParser, limits: SizeLimits, first_row: int = 1
) -> Iterator[ParsedRows]:
    if not isinstance(frame, pl.DataFrame):
        frame = _from_pandas(frame)
    columns = find_columns(frame.columns)
    for start, end in pairwise(_batch_bounds(frame.to_series(columns.items[0]), limits)):
        cells = {position: frame.to_series(position)[start:end] for position in columns.used}
        rows = table_rows(cells, columns, np.arange(start, end) + first_row, parser, unit="row")
        yield replace(rows, notice=columns.notice)


def _batch_bounds(items: pl.Series, limits: SizeLimits) -> list[int]:
    """Split the rows into batches by size, since a text cell can hold any number of items."""
    if items.dtype.base_type() not in (pl.String, pl.Categorical, pl.Enum):
        return [0, len(items)]
    sizes = items.cast(pl.String).str.len_bytes().fill_null(0).to_numpy()
    if sizes.max(initial=0) > limits.row_bytes:
        raise TooLargeError(f"A cell holds more than {limits.row_bytes:,} bytes.")
    parts = np.cumsum(sizes, dtype=np.int64) // _BATCH_BYTES
    return [*run_starts(parts).tolist(), len(items)]


def _from_pandas(frame: "pd.DataFrame") -> pl.DataFrame:
    import pandas as pd
    import pyarrow as pa

    if not isinstance(frame, pd.DataFrame | pd.Series):
        raise TypeError(f"Expected a path or a pandas or Polars frame, not {type(frame).__name__}")
    if isinstance(frame, pd.Series) or not is_header(["", *map(str, frame.columns)]):
        frame = frame.reset_index()
    header = [str(name) for name in frame.columns]
    cells = {}
    for position in find_columns(header).used:
        column = frame.iloc[:, position]
        try:
            values = pa.array(column, from_pandas=True)
        except (pa.ArrowException, OverflowError):
            # Integers among text, which `to_csv` would write as text too.
            values = pa.array(column.map(str, na_action="ignore"), from_pandas=True)
        cells[header[position]] = pl.Series(values)
    return pl.DataFrame(cells)
