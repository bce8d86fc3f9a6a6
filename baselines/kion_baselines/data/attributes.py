"""A user or item table as models need it: numbers, categories and tags, whatever its columns."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from scipy import sparse

from kion_baselines.data.arrays import Codes, Floats, scaled

_FREE_TEXT = re.compile(r"(.*[\W_])?(title|description)([\W_].*)?|((user|item|full)_?)?name")
_LIST_SEPARATOR = r"\s*[,|]\s*"
_MOST_CATEGORIES = 64
_MOST_WEIGHTED_TAGS = 50_000
_YEAR = r"\(((?:18|19|20)\d\d)\)\s*$"


@dataclass(frozen=True)
class Attributes:
    """One row per code, with nulls where the table has no row.

    The first `known` rows alone decide which values exist, so that cold users, who come from a
    later window, change nothing that is learnt.
    """

    table: pl.DataFrame
    known: int

    @cached_property
    def numbers(self) -> dict[str, Floats]:
        """Numeric columns, and the year in a MovieLens title, with NaN for what is missing."""
        columns = self.table.select(pl.selectors.numeric() | pl.selectors.boolean())
        if self.table.schema.get("title") == pl.String and "release_year" not in columns.columns:
            year = self.table["title"].str.extract(_YEAR).alias("release_year")
            if year.head(self.known).count() > self.known / 2:
                columns = pl.DataFrame([*columns, year])
        return {column.name: column.cast(pl.Float32).to_numpy() for column in columns}

    @cached_property
    def categories(self) -> dict[str, Codes]:
        """Columns of few values, such as age bands, as codes from 1. Code 0 is a missing value."""
        found = {}
        for column in self._descriptive:
            values = column.head(self.known).drop_nulls().unique().sort()
            if 1 < len(values) <= _MOST_CATEGORIES:
                codes = pl.int_range(1, len(values) + 1, dtype=pl.Int32, eager=True)
                found[column.name] = column.replace_strict(values, codes, default=0).to_numpy()
        return found

    @cached_property
    def tags(self) -> dict[str, sparse.csr_array]:
        """Each text column as rows × values, lists taken apart. A value needs two rows to count."""
        found = {}
        for column in self._descriptive:
            if column.name in self.categories and not _holds_lists(column):
                codes = self.categories[column.name]
                rows = np.flatnonzero(codes)
                found[column.name] = self._indicator(rows, codes[rows] - 1)
            elif column.dtype == pl.String and (pairs := self._shared_values(column)).height:
                found[column.name] = self._indicator(
                    pairs["row"].to_numpy(), pairs["tag"].to_numpy()
                )
        return found

    def all_tags(self, most: int = 2000) -> sparse.csr_array:
        """The `most` commonest tags of all columns side by side; it may have no columns."""
        if not self.tags:
            return sparse.csr_array((self.table.height, 0), dtype=np.float32)
        tags = sparse.hstack(list(self.tags.values()), format="csr")
        return tags[:, np.sort(np.argsort(-tags[: self.known].sum(axis=0), kind="stable")[:most])]

    @cached_property
    def tf_idf(self) -> sparse.csr_array:
        """The tags, weighted by inverse document frequency, in rows of unit length."""
        tags = self.all_tags(most=_MOST_WEIGHTED_TAGS)
        frequencies = np.maximum(tags[: self.known].sum(axis=0), 1)
        tags = scaled(tags, columns=np.log(self.known / frequencies))
        tags.eliminate_zeros()
        return scaled(tags, rows=np.maximum(tags.power(2).sum(axis=1), 1e-30) ** -0.5)

    @property
    def _descriptive(self) -> list[pl.Series]:
        plain = pl.selectors.string() | pl.selectors.numeric() | pl.selectors.boolean()
        return [
            column for column in self.table.select(plain) if not _FREE_TEXT.fullmatch(column.name)
        ]

    def _shared_values(self, column: pl.Series) -> pl.DataFrame:
        values = column.str.replace_all(_LIST_SEPARATOR, "|").str.split("|").list.unique()
        return (
            values.to_frame("value")
            .with_row_index("row")
            .explode("value")
            .filter(pl.col("value") != "")
            .filter((pl.col("row") < self.known).sum().over("value") > 1)
            .select("row", tag=pl.col("value").rank("dense") - 1)
        )

    def _indicator(self, rows: np.ndarray, values: np.ndarray) -> sparse.csr_array:
        places = (rows.astype(np.int32), values.astype(np.int32))
        shape = (self.table.height, int(values.max()) + 1)
        return sparse.csr_array((np.ones(len(rows), np.float32), places), shape=shape)


def _holds_lists(column: pl.Series) -> bool:
    return column.dtype == pl.String and column.unique().str.contains("[,|]").any()
