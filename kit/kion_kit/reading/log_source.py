"""A log as Python callers give it: a release, a path, or a pandas or Polars frame."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import polars as pl

from kion_kit.errors import KionError, first_line
from kion_kit.options import SourceOptions
from kion_kit.reading.roles import NoTimeColumn
from kion_kit.reading.source import load_log
from kion_kit.release import Release

if TYPE_CHECKING:
    import pandas as pd

PathOrFrame: TypeAlias = "str | Path | pl.DataFrame | pl.LazyFrame | pd.DataFrame"
LogSource: TypeAlias = "Release | PathOrFrame"


@contextmanager
def as_path(source: PathOrFrame) -> Iterator[str | Path]:
    """A frame becomes a temporary Parquet file, so that it is read by the same rules as a file."""
    if isinstance(source, str | Path):
        yield source
        return
    with tempfile.TemporaryDirectory(prefix="kion-") as scratch:
        path = Path(scratch) / "frame.parquet"
        if isinstance(source, pl.DataFrame | pl.LazyFrame):
            source.lazy().sink_parquet(path, compression="lz4")
        elif hasattr(source, "to_parquet"):
            try:
                source.to_parquet(path)
            except (TypeError, ValueError) as error:
                raise KionError(
                    f"Each column of the frame must have one type: {first_line(error)}"
                ) from error
        else:
            raise KionError(
                f"A log is a path or a pandas or Polars DataFrame, not {type(source).__name__}."
            )
        yield path


def load_training_data(source: LogSource, options: SourceOptions | None = None) -> Release:
    """The whole log under its own ids. One with no times is read as `--holdout` reads it."""
    if isinstance(source, Release):
        return source
    options = options or SourceOptions()
    with as_path(source) as path:
        try:
            return load_log(path, options).release
        except NoTimeColumn:
            if options.end or options.window:
                raise
            return load_log(path, options.model_copy(update={"holdout": True})).release
