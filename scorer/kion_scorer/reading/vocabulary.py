"""Encode a submission's user or item ids as integers, including ids that are not published."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from kion_kit.ids import UNKNOWN, IdIndex

_MAX_TABLE_ID = 1 << 25


class Vocabulary:
    """Maps ids to the codes 0, 1, 2, … Small integer ids use an array, which beats hashing."""

    def __init__(self, ids: pl.Series) -> None:
        self.ids = ids
        self.numeric = ids.dtype.is_integer()
        self.has_small_ids = (
            self.numeric and len(ids) > 0 and ids.is_between(0, _MAX_TABLE_ID).all()
        )
        self.index = IdIndex(ids, spare_slots=_MAX_TABLE_ID)

    def __len__(self) -> int:
        return len(self.ids)

    def encode(self, values: pl.Series) -> tuple[NDArray[np.int32], pl.Series]:
        """Each value's code, and the sorted unknown ids, whose codes come after the known ones."""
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

    def decode(self, code: int, unknown: pl.Series) -> int | str:
        return self.ids[int(code)] if code < len(self) else unknown[int(code) - len(self)]

    def names(self, unknown: pl.Series) -> pl.Series:
        """The id of every code, as text."""
        return pl.concat([self.ids.cast(pl.String), unknown])

    def _known_codes(self, values: pl.Series) -> NDArray[np.int32]:
        if self.numeric and not values.dtype.is_integer():
            numbers = values.str.strip_suffix(".0").cast(pl.Int64, strict=False)
            values = values if numbers.has_nulls() else numbers
        both_integers = self.numeric and values.dtype.is_integer()
        return self.index.exact_codes(values) if both_integers else self.index.codes(values)

    def sort_keys(self, unknown: pl.Series) -> np.ndarray:
        """Each code's position when sorted by id: as numbers if the published ids are integers."""
        names = self.names(unknown)
        keys = [names.cast(pl.Int64, strict=False).alias("value")] if self.numeric else []
        table = pl.DataFrame([*keys, names.alias("name")])
        order = table.select(pl.arg_sort_by(table.columns, nulls_last=True)).to_series()
        return order.arg_sort().to_numpy()
