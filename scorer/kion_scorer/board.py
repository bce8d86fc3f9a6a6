"""One board's labels in codes, and the search for them in a submission."""

import hashlib
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from kion_kit.cutting import RATING
from kion_kit.ids import ITEM, UNKNOWN, USER, IdIndex
from kion_scorer.checking import Checker, Submission
from kion_scorer.matrix import EMPTY, run_starts

_BLOCK_CELLS = 1 << 16


@dataclass(frozen=True)
class Hits:
    """The places that hold a label, sorted by user and then by rank."""

    users: np.ndarray
    """Positions among the board's users."""
    ranks: np.ndarray
    """From 1."""
    pairs: np.ndarray
    """Positions among the board's labels."""

    def down_to(self, depth: int) -> "Hits":
        kept = self.ranks <= depth
        return Hits(self.users[kept], self.ranks[kept], self.pairs[kept])


class PairSet:
    """Distinct (row, code) pairs, to be looked for in a matrix of codes."""

    def __init__(self, rows: np.ndarray, codes: np.ndarray, height: int) -> None:
        """The pairs come sorted by row and then by code."""
        self._keys = np.append(rows.astype(np.int64) << 32 | codes, np.iinfo(np.int64).max)
        # A 64-bit Bloom filter for each row spares most places the search.
        self._filters = np.zeros(height, dtype=np.uint64)
        np.bitwise_or.at(self._filters, rows, np.uint64(1) << (codes & 63).astype(np.uint64))

    def find(self, matrix: NDArray[np.int32]) -> Hits:
        k = matrix.shape[1]
        step = max(1, _BLOCK_CELLS // k)
        found = [np.empty((3, 0), dtype=np.int64)]
        for start in range(0, len(matrix), step):
            block = matrix[start : start + step].ravel()
            bits = np.repeat(self._filters[start : start + step], k)
            bits >>= block.astype(np.uint8) & 63
            places = np.flatnonzero((bits.astype(np.uint8) & 1).view(bool))
            rows = places // k
            keys = (rows + start) << 32 | block.take(places)
            low, high = np.searchsorted(self._keys, [start << 32, (start + step) << 32])
            pairs = low + np.searchsorted(self._keys[low:high], keys)
            is_hit = np.flatnonzero(self._keys.take(pairs) == keys)
            found.append(
                np.stack([rows + start, places - rows * k + 1, pairs]).take(is_hit, axis=1)
            )
        return Hits(*np.concatenate(found, axis=1))


class Board:
    """The target users who have a label on one board. Labels of other users cannot be hit."""

    def __init__(self, labels: pl.DataFrame, checker: Checker) -> None:
        self._known = len(checker.items)
        items = checker.items.index.exact_codes(labels[ITEM])
        new = labels[ITEM].filter(items == UNKNOWN).cast(pl.String)
        self.new_items = IdIndex(new.unique().sort())
        items[items == UNKNOWN] = self._known + self.new_items.exact_codes(new)
        gain = labels[RATING] if RATING in labels.columns else pl.ones(labels.height, eager=True)
        targets = checker.users.index.exact_codes(labels[USER])
        pairs = (
            pl.DataFrame(
                {
                    "key": targets.astype(np.int64) << 32 | items,
                    "gain": gain.cast(pl.Float64).fill_nan(None).fill_null(1).clip(0),
                }
            )
            .filter(targets != UNKNOWN)
            .sort("key")
        )
        keys = pairs["key"].to_numpy()
        starts = run_starts(keys)
        keys = keys[starts]
        self.gains = np.maximum.reduceat(pairs["gain"].to_numpy(), starts)
        self.label_items = keys & 0xFFFFFFFF
        self.targets, self.relevant = np.unique(keys >> 32, return_counts=True)
        self.label_users = np.repeat(np.arange(len(self)), self.relevant)
        self.hot = np.asarray(checker.roster.hot)[self.targets]
        self._pairs = PairSet(self.label_users, self.label_items, len(self))

    def __len__(self) -> int:
        return len(self.targets)

    def lists(self, submission: Submission) -> NDArray[np.int32]:
        """This board's rows of a submission, with new items in the codes of its labels."""
        lists = submission.items.take(self.targets, axis=0)
        if len(submission.unknown_items):
            new = self.new_items.exact_codes(submission.unknown_items)
            is_unknown = lists >= self._known
            codes = np.where(new == UNKNOWN, EMPTY, self._known + new)
            lists[is_unknown] = codes[lists[is_unknown] - self._known]
        return lists

    def hits(self, lists: NDArray[np.int32]) -> Hits:
        return self._pairs.find(lists)

    def digest(self) -> bytes:
        digest = hashlib.sha256(self.new_items.ids.to_frame("id").write_json().encode())
        for values in (self.targets[self.label_users], self.label_items, self.gains):
            digest.update(values.astype("<f8").data)
        return digest.digest()
