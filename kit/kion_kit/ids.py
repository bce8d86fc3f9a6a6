"""What an id is, and when two ways to write one mean the same id."""

from typing import cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

USER = "user_id"
ITEM = "item_id"
UNKNOWN = -1
_SPARE_SLOTS = 1 << 16


def typed_ids(ids: pl.Series) -> pl.Series:
    """Int64 where every id survives that round trip, and text otherwise (`0054890`, `85123A`)."""
    if ids.dtype == pl.Int64:
        return ids
    text = ids.cast(pl.String)
    if text.head(1).cast(pl.Int64, strict=False).null_count() > text.head(1).null_count():
        return text
    numbers = text.cast(pl.Int64, strict=False)
    if numbers.null_count() > text.null_count():
        return text
    # Only a sign or a zero in front can be lost, and those sort before "1".
    doubtful = text.filter(text < "1")
    return numbers if doubtful.cast(pl.Int64).cast(pl.String).equals(doubtful) else text


def _dense_size(ids: pl.Series, spare: int = _SPARE_SLOTS) -> int | None:
    """The size of an array that these ids can index, if a small one will do: it beats hashing."""
    if ids.dtype != pl.Int64 or ids.is_empty() or ids.null_count():
        return None
    low, high = cast(int, ids.min()), cast(int, ids.max())
    return high + 1 if low >= 0 and high < 8 * len(ids) + spare else None


def distinct_ids(ids: pl.Series) -> pl.Series:
    """Each id once, sorted."""
    size = _dense_size(ids)
    if size is None:
        return ids.unique().sort()
    present = np.zeros(size, dtype=bool)
    for chunk in ids.get_chunks():
        present[chunk.to_numpy()] = True
    return pl.Series(ids.name, np.flatnonzero(present), dtype=pl.Int64)


def among(values: pl.Series, ids: pl.Series) -> NDArray[np.bool_]:
    """Whether each value is one of some ids of its type, which may repeat."""
    if _dense_size(ids) is None:
        return values.is_in(ids.implode()).fill_null(False).to_numpy()
    return IdIndex(distinct_ids(ids)).has(values)


def _as_retyped(text: pl.Series) -> pl.Series:
    """The integer that a spreadsheet or pandas would make of each id, or null."""
    return text.str.replace(r"\.0*$", "").cast(pl.Int64, strict=False)


class IdIndex:
    """Gives each of some distinct ids its position as an int32 code."""

    def __init__(self, ids: pl.Series, spare_slots: int = _SPARE_SLOTS) -> None:
        self.ids = ids
        self._positions = pl.int_range(len(ids), dtype=pl.Int32, eager=True)
        self._by_id = None
        if size := _dense_size(ids, spare_slots):
            # The first and last slots stand for all values below and above the range.
            self._by_id = np.full(size + 2, UNKNOWN, dtype=np.int32)
            self._by_id[ids.to_numpy() + 1] = self._positions.to_numpy()

    def __len__(self) -> int:
        return len(self.ids)

    def exact_codes(self, values: pl.Series) -> NDArray[np.int32]:
        """The code of each value that is written exactly as one of the ids, or UNKNOWN."""
        if self._by_id is not None and values.dtype == pl.Int64:
            codes, done = np.empty(len(values), dtype=np.int32), 0
            for chunk in (values.fill_null(-1) if values.has_nulls() else values).get_chunks():
                part = codes[done : done + len(chunk)]
                self._by_id.take(chunk.to_numpy() + 1, mode="clip", out=part)
                done += len(chunk)
            return codes
        return self._exact(values).fill_null(UNKNOWN).to_numpy(writable=True)

    def has(self, values: pl.Series) -> NDArray[np.bool_]:
        """Whether each value is written exactly as one of the ids."""
        return self.exact_codes(values) != UNKNOWN

    def codes(self, values: pl.Series) -> NDArray[np.int32]:
        """As `exact_codes`, but a retyped id (`54890`, `17850.0`) matches if one alone fits."""
        codes = self.exact_codes(values)
        missed = np.flatnonzero(codes == UNKNOWN)
        if len(missed):
            retyped = _as_retyped(self.ids.cast(pl.String))
            sole = retyped.is_not_null() & retyped.is_unique()
            wanted = _as_retyped(values.gather(missed).cast(pl.String))
            found = _look_up(wanted, retyped.filter(sole), self._positions.filter(sole))
            codes[missed] = found.fill_null(UNKNOWN).to_numpy()
        return codes

    def _exact(self, values: pl.Series) -> pl.Series:
        if values.dtype == self.ids.dtype:
            return _look_up(values, self.ids, self._positions)
        return _look_up(values.cast(pl.String), self.ids.cast(pl.String), self._positions)


def restore_text_ids(ids: pl.Series, known: pl.Series) -> pl.Series:
    """Integer `ids` as the `known` text ids, where a spreadsheet has dropped their zeros."""
    if known.dtype != pl.String or ids.dtype == pl.String:
        return ids
    known = distinct_ids(known)
    codes = IdIndex(known).codes(ids)
    restored = known.gather(codes.clip(0)).alias(ids.name)
    return restored.zip_with(pl.Series(codes != UNKNOWN), ids.cast(pl.String))


def _look_up(values: pl.Series, keys: pl.Series, codes: pl.Series) -> pl.Series:
    table = pl.DataFrame({"id": keys, "code": codes})
    return values.to_frame("id").join(table, on="id", how="left", maintain_order="left")["code"]
