"""Artist precision: credit for the right artist, whichever of their tracks was listed."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from kion_kit.ids import ITEM, UNKNOWN, IdIndex
from kion_scorer.labels import BoardLabels, PairSet

ARTIST = "artist"


class ArtistPrecision:
    """ArtistPrecision@k = listed items by the artist of any of the user's labels / k."""

    def __init__(self, labels: BoardLabels, catalogue: pl.Series, items: pl.DataFrame) -> None:
        items = items.drop_nulls(ARTIST)
        artists = IdIndex(items[ARTIST].unique().sort()).exact_codes(items[ARTIST])
        index = IdIndex(items[ITEM])
        rows = np.append(index.exact_codes(catalogue), index.exact_codes(labels.new_items.ids))
        # A code of -1 (not in the table, or an empty rank) indexes the appended UNKNOWN.
        self._artists = np.append(np.append(artists, UNKNOWN)[rows], UNKNOWN).astype(np.int32)
        wanted = self._artists[labels.label_items]
        keys = np.unique((labels.label_users << 32 | wanted)[wanted != UNKNOWN])
        self._pairs = PairSet(keys >> 32, keys & 0xFFFFFFFF, len(labels))

    def per_user(self, lists: NDArray[np.int32]) -> np.ndarray:
        hits = self._pairs.find(self._artists[lists])
        return np.bincount(hits.users, minlength=len(lists)) / lists.shape[1]
