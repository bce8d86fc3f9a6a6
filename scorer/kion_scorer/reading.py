"""Choose the adapter for a submission: a frame, Parquet or text."""

from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import polars as pl

from kion_kit.errors import KionError
from kion_kit.unpack import TooLarge, refusing_damage
from kion_scorer.cells import ListCells
from kion_scorer.errors import SubmissionError
from kion_scorer.frames import frame_rows
from kion_scorer.packing import content, kind
from kion_scorer.rows import Limits, Rows, join_blocks
from kion_scorer.text import TextReader
from kion_scorer.vocabulary import Vocabulary

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "str | Path | pl.DataFrame | pd.DataFrame"


class Reader:
    def __init__(self, users: Vocabulary, items: Vocabulary, k: int) -> None:
        self.limits = Limits(len(users), k, _longest(users.ids) + _longest(items.ids))
        self._cells = ListCells(items.ids)
        self._text = TextReader(users, items, self._cells, self.limits)

    def read(self, source: Source) -> Rows:
        if not isinstance(source, str | Path):
            return join_blocks(frame_rows(source, self._cells, self.limits), self.limits)
        try:
            with refusing_damage(), content(Path(source), self.limits) as stream:
                if kind(stream) == "parquet":
                    from kion_scorer.parquet import parquet_rows

                    return join_blocks(parquet_rows(stream, self._cells, self.limits), self.limits)
                return join_blocks(self._text.read(stream), self.limits)
        except SubmissionError:
            raise
        except TooLarge as error:
            raise self.limits.too_large() from error
        except KionError as error:
            raise SubmissionError(str(error)) from error


def _longest(ids: pl.Series) -> int:
    ends = pl.Series([ids.min(), ids.max()]).drop_nulls() if ids.dtype.is_integer() else ids
    return int(ends.cast(pl.String).str.len_bytes().to_numpy().max(initial=0))
