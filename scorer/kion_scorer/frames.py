"""Rows from a Polars or pandas frame."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from kion_scorer.cells import ListCells
from kion_scorer.errors import SubmissionError, shown
from kion_scorer.layout import find_layout, is_header
from kion_scorer.rows import Rows
from kion_scorer.tables import table_rows

if TYPE_CHECKING:
    import pandas as pd


def frame_rows(frame: "pl.DataFrame | pd.DataFrame", cells: ListCells, first_row: int = 1) -> Rows:
    if not isinstance(frame, pl.DataFrame):
        frame = _from_pandas(frame)
    layout = find_layout(frame.columns)
    lines = np.arange(first_row, first_row + frame.height)
    columns = {place: frame.to_series(place) for place in layout.used}
    return table_rows(columns, layout, lines, cells, unit="row")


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
        try:
            columns[header[place]] = pl.Series(pa.array(frame.iloc[:, place], from_pandas=True))
        except (pa.ArrowException, OverflowError) as error:
            raise SubmissionError(
                f"The column {shown(header[place])} mixes kinds of value. "
                "Make its ids all integers or all text."
            ) from error
    return pl.DataFrame(columns)
