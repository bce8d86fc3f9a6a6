"""One board's labels as integer codes, and the search for them in a submission."""

import hashlib
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from kion_kit.ids import ITEM, UNKNOWN, USER, IdIndex
from kion_kit.release.labels import RATING
from kion_scorer.checking import Checker, Submission
from kion_scorer.reading.matrix import BATCH_CELLS, EMPTY, run_starts


class Hits(NamedTuple):
    """The recommendations that match a label, sorted by user and then by rank."""

    users: np.ndarray  # positions among the board's users
    ranks: np.ndarray  # from 1
    labels: np.ndarray  # positions among the board's labels


class PairSet:
    """A set of (row, code) pairs, each packed into one integer as row × 2³² + code."""

    def __init__(self, rows: np.ndarray, codes: np.ndarray, height: int) -> None:
        """The pairs must be distinct, and sorted by row and then by code."""
        self._keys = np.append(rows.astype(np.int64) << 32 | codes, np.iinfo(np.int64).max)
        # Each row has a 64-bit Bloom filter, in which bit `code % 64` is set for each of its codes.
        self._filters = np.zeros(height, dtype=np.uint64)
        np.bitwise_or.at(self._filters, rows, np.uint64(1) << (codes & 63).astype(np.uint64))

    def find(self, matrix: NDArray[np.int32]) -> Hits:
        """The filter rules out most cells, and a binary search decides the rest."""
        k = matrix.shape[1]
        step = max(1, BATCH_CELLS // k)
        found = [np.empty((3, 0), dtype=np.int64)]
        for start in range(0, len(matrix), step):
            codes = matrix[start : start + step].ravel()
            bits = np.repeat(self._filters[start : start + step], k)
            bits >>= codes.astype(np.uint8) & 63
            cells = np.flatnonzero((bits.astype(np.uint8) & 1).view(bool))
            rows = cells // k
            keys = (rows + start) << 32 | codes.take(cells)
            low, high = np.searchsorted(self._keys, [start << 32, (start + step) << 32])
            pairs = low + np.searchsorted(self._keys[low:high], keys)
            hits = np.flatnonzero(self._keys.take(pairs) == keys)
            found.append(np.stack([rows + start, cells - rows * k + 1, pairs]).take(hits, axis=1))
        return Hits(*np.concatenate(found, axis=1))


class BoardLabels:
    """The labels of one board. Its users are the target users who have at least one."""

    def __init__(self, labels: pl.DataFrame, checker: Checker) -> None:
        self._catalogue, self._known_items = checker.items.ids, len(checker.items)
        items = checker.items.index.exact_codes(labels[ITEM])
        new = labels[ITEM].filter(items == UNKNOWN).cast(pl.String)
        self.new_items = IdIndex(new.unique().sort())
        items[items == UNKNOWN] = self._known_items + self.new_items.exact_codes(new)
        gain = labels[RATING] if RATING in labels.columns else pl.ones(labels.height, eager=True)
        targets = checker.users.index.exact_codes(labels[USER])
        gain = gain.cast(pl.Float64).fill_nan(None).fill_null(1).clip(0)
        pairs = pl.DataFrame({"key": targets.astype(np.int64) << 32 | items, "gain": gain})
        pairs = pairs.filter(targets != UNKNOWN).sort("key")
        keys = pairs["key"].to_numpy()
        starts = run_starts(keys)
        keys = keys[starts]
        self.gains = np.maximum.reduceat(pairs["gain"].to_numpy(), starts)
        self.label_items = keys & 0xFFFFFFFF
        self.targets, self.label_counts = np.unique(keys >> 32, return_counts=True)
        self.label_users = np.repeat(np.arange(len(self)), self.label_counts)
        self.hot = np.asarray(checker.roster.hot)[self.targets]
        self.groups = {"all": np.ones_like(self.hot), "hot": self.hot, "cold": ~self.hot}
        self.pairs = PairSet(self.label_users, self.label_items, len(self))

    def __len__(self) -> int:
        return len(self.targets)

    def distinct_groups(self) -> dict[str, np.ndarray]:
        """The groups to show. Hot and cold users are shown only on a board that has both."""
        return self.groups if 0 < self.hot.sum() < len(self) else {"all": self.groups["all"]}

    def items_of(self, user: int) -> list[str]:
        """The labels of the user at this position, as item ids in text."""
        ids = pl.concat([self._catalogue.cast(pl.String), self.new_items.ids])
        return ids.gather(self.label_items[self.label_users == user]).to_list()

    def recommendations(self, submission: Submission) -> NDArray[np.int32]:
        """This board's rows of a submission. Items new to the release get their labels' codes."""
        lists = submission.items.take(self.targets, axis=0)
        if len(submission.unknown_items):
            new = self.new_items.exact_codes(submission.unknown_items)
            is_unknown = lists >= self._known_items
            codes = np.where(new == UNKNOWN, EMPTY, self._known_items + new)
            lists[is_unknown] = codes[lists[is_unknown] - self._known_items]
        return lists

    def hits(self, submission: Submission) -> Hits:
        return self.pairs.find(self.recommendations(submission))

    def digest(self) -> bytes:
        digest = hashlib.sha256(self.new_items.ids.to_frame("id").write_json().encode())
        for values in (self.targets[self.label_users], self.label_items, self.gains):
            digest.update(values.astype("<f8").data)
        return digest.digest()
