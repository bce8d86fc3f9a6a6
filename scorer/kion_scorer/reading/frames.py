"""Parse a frame in batches of rows."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from kion_kit.submission.columns import find_columns
from kion_kit.support.translation import _, format_count
from kion_scorer.errors import TooLargeError
from kion_scorer.reading.list_cells import ListParser
from kion_scorer.reading.matrix import run_starts
from kion_scorer.reading.rows import ParsedRows, SizeLimits
from kion_scorer.reading.tables import table_rows

_BATCH_BYTES = 1 << 21


def frame_rows(
    frame: pl.DataFrame, parser: ListParser, limits: SizeLimits, first_row: int = 1
) -> Iterator[ParsedRows]:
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
        raise TooLargeError(
            _("A cell holds more than %(size)s bytes.", size=format_count(limits.row_bytes))
        )
    parts = np.cumsum(sizes, dtype=np.int64) // _BATCH_BYTES
    return [*run_starts(parts).tolist(), len(items)]
