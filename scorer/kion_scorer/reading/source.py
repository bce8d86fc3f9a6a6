"""Choose the parser for a submission: a frame, Parquet or CSV."""

import os
from pathlib import Path

import polars as pl

from kion_kit.errors import KionError
from kion_kit.parsing.formats.unpack import TooLarge, refusing_damage
from kion_kit.submission.frames import SubmissionSource, as_polars
from kion_scorer.errors import SubmissionError
from kion_scorer.reading.archives import file_kind, open_unpacked
from kion_scorer.reading.frames import frame_rows
from kion_scorer.reading.list_cells import ListParser
from kion_scorer.reading.rows import ParsedRows, SizeLimits, concat_rows
from kion_scorer.reading.text import CsvReader
from kion_scorer.reading.vocabulary import Vocabulary


class SubmissionReader:
    def __init__(
        self, users: Vocabulary, items: Vocabulary, k: int, limits: SizeLimits | None = None
    ) -> None:
        self.limits = limits or SizeLimits(len(users), k, _longest(users.ids) + _longest(items.ids))
        self._parser = ListParser(items.ids)
        self._text = CsvReader(users, items, self._parser, self.limits)

    def read(self, source: SubmissionSource) -> ParsedRows:
        try:
            if not isinstance(source, str | os.PathLike):
                rows = frame_rows(as_polars(source), self._parser, self.limits)
                return concat_rows(rows, self.limits)
            with refusing_damage(), open_unpacked(Path(source), self.limits) as stream:
                if file_kind(stream) == "parquet":
                    from kion_scorer.reading.parquet import parquet_rows

                    return concat_rows(parquet_rows(stream, self._parser, self.limits), self.limits)
                return concat_rows(self._text.read(stream), self.limits)
        except SubmissionError:
            raise
        except TooLarge as error:
            raise self.limits.too_large_error() from error
        except KionError as error:
            raise SubmissionError(str(error)) from error


def _longest(ids: pl.Series) -> int:
    ends = pl.Series([ids.min(), ids.max()]).drop_nulls() if ids.dtype.is_integer() else ids
    return int(ends.cast(pl.String).str.len_bytes().to_numpy().max(initial=0))
