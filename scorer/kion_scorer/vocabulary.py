"""Codes for the ids in a submission, published or not."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from kion_kit.ids import UNKNOWN, IdIndex

_DENSE_UP_TO = 1 << 25


class Vocabulary:
    """`IdIndex`, with a table look-up for integer ids and with codes for unknown ids too."""

    def __init__(self, ids: pl.Series) -> None:
        self.ids = ids
        self.numeric = ids.dtype.is_integer()
        self.small = self.numeric and len(ids) > 0 and ids.is_between(0, _DENSE_UP_TO).all()
        self.index = IdIndex(ids)
        self._table: NDArray[np.int32] | None = None
        if self.small:
            numbers = ids.to_numpy()
            # Each end has a slot for the values that lie beyond it.
            self._table = np.full(numbers.max() + 3, UNKNOWN, dtype=np.int32)
            self._table[numbers + 1] = np.arange(len(ids))

    def __len__(self) -> int:
        return len(self.ids)

    def code(self, values: pl.Series) -> tuple[NDArray[np.int32], pl.Series]:
        """Each value's code, and the unknown ids as sorted text, whose codes follow the known."""
        codes = self._known_codes(values)
        unknown = pl.Series(dtype=pl.String)
        if len(codes) and codes.min() == UNKNOWN:
            missed = np.flatnonzero(codes == UNKNOWN)
            text = values.gather(missed).cast(pl.String)
            if self.numeric:
                text = text.str.replace(r"^(-?\d+)\.0*$", "$1")
            unknown = text.unique().sort()
            codes[missed] = len(self) + IdIndex(unknown).exact_codes(text)
        return codes, unknown

    def _known_codes(self, values: pl.Series) -> NDArray[np.int32]:
        if self.numeric and not values.dtype.is_integer():
            numbers = values.str.strip_suffix(".0").cast(pl.Int64, strict=False)
            values = values if numbers.has_nulls() else numbers
        if self._table is None or not values.dtype.is_integer():
            return self.index.codes(values)
        codes = np.empty(len(values), dtype=np.int32)
        done = 0
        for chunk in values.get_chunks():
            part = codes[done : done + len(chunk)]
            self._table.take(chunk.to_numpy() + 1, mode="clip", out=part)
            done += len(chunk)
        return codes

    def sort_keys(self, unknown: pl.Series) -> np.ndarray:
        """For every code, its id's place in order: by value where published ids are integers."""
        names = pl.concat([self.ids.cast(pl.String), unknown])
        keys = [names.cast(pl.Int64, strict=False).alias("value")] if self.numeric else []
        table = pl.DataFrame([*keys, names.alias("name")])
        order = table.select(pl.arg_sort_by(table.columns, nulls_last=True)).to_series()
        return order.arg_sort().to_numpy()
