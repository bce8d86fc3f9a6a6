"""Artist precision: credit for the right artist, whichever of their tracks was listed."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from kion_kit.ids import ITEM, UNKNOWN, IdIndex
from kion_scorer.board import Board, PairSet

ARTIST = "artist"


class ArtistPrecision:
    """The share of a user's k places whose item is by an artist of one of their labels."""

    def __init__(self, board: Board, catalogue: pl.Series, items: pl.DataFrame) -> None:
        items = items.drop_nulls(ARTIST)
        artists = IdIndex(items[ARTIST].unique().sort()).exact_codes(items[ARTIST])
        index = IdIndex(items[ITEM])
        rows = np.append(index.exact_codes(catalogue), index.exact_codes(board.new_items.ids))
        # Each added slot is the one that a code of -1 reaches: no row, or an empty place.
        self._artists = np.append(np.append(artists, UNKNOWN)[rows], UNKNOWN).astype(np.int32)
        wanted = self._artists[board.label_items]
        keys = np.unique((board.label_users << 32 | wanted)[wanted != UNKNOWN])
        self._pairs = PairSet(keys >> 32, keys & 0xFFFFFFFF, len(board))

    def per_user(self, lists: NDArray[np.int32]) -> np.ndarray:
        hits = self._pairs.find(self._artists[lists])
        return np.bincount(hits.users, minlength=len(lists)) / lists.shape[1]
