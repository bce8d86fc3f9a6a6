"""What an id is, and when two spellings are the same id."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

USER = "user_id"
ITEM = "item_id"
UNKNOWN = -1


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


def _as_retyped(text: pl.Series) -> pl.Series:
    """The integer that a spreadsheet or pandas would make of each id, or null."""
    return text.str.replace(r"\.0*$", "").cast(pl.Int64, strict=False)


class IdIndex:
    """Gives each of some distinct ids its position as an int32 code."""

    def __init__(self, ids: pl.Series) -> None:
        self.ids = ids
        self._positions = pl.int_range(len(ids), dtype=pl.Int32, eager=True)

    def __len__(self) -> int:
        return len(self.ids)

    def exact_codes(self, values: pl.Series) -> NDArray[np.int32]:
        """The code of each value that is spelled as one of the ids, or UNKNOWN."""
        return self._exact(values).fill_null(UNKNOWN).to_numpy(writable=True)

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


def _look_up(values: pl.Series, keys: pl.Series, codes: pl.Series) -> pl.Series:
    table = pl.DataFrame({"id": keys, "code": codes})
    return values.to_frame("id").join(table, on="id", how="left", maintain_order="left")["code"]
