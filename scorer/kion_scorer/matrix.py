"""From rows as they were read to one users × k matrix of item codes."""

from functools import partial
from operator import call

import numpy as np
import polars as pl
from numpy.typing import NDArray

from kion_kit.threads import in_parallel
from kion_scorer.errors import cut_off, shown
from kion_scorer.rows import Rows
from kion_scorer.vocabulary import Vocabulary

EMPTY = -1

_BLOCK_CELLS = 1 << 16
_PAIRWISE_UP_TO = 16


class Lists:
    """A submission's lists in codes: one for each row, or in a long table for each user."""

    def __init__(self, rows: Rows, users: Vocabulary, items: Vocabulary) -> None:
        self.rows = rows
        self._user_ids, self._item_ids = users, items
        coded = in_parallel(
            call, [partial(users.code, rows.users), partial(items.code, rows.items)]
        )
        (self.users, self.unknown_users), (self.items, self.unknown_items) = coded
        self._last_user = self.users[-1]
        self._lines, self._order = rows.lines, rows.order
        self.lengths = self._group_by_user() if rows.lengths is None else rows.lengths

    def _group_by_user(self) -> np.ndarray:
        assert self._order is not None
        places = starts = run_starts(self.users)
        distinct = len(self._user_ids) + len(self.unknown_users)
        if len(starts) > distinct or np.bincount(self.users[starts]).max() > 1:
            # Sorting values that carry their own position is several times faster than argsort.
            keys = np.empty((len(self.users), 2), dtype="<i4")
            keys[:, 0], keys[:, 1] = np.arange(len(keys), dtype=np.int32), self.users
            keys.view("<i8").sort(axis=0)
            order, self.users = keys[:, 0].astype(np.intp), keys[:, 1]
            columns = (self.items, self._order)
            self.items, self._order = in_parallel(lambda column: column.take(order), columns)
            starts = run_starts(self.users)
            places = order[starts]
        self.users, self._lines = self.users[starts], self._lines[places]
        return np.diff(starts, append=len(self.items))

    def place(self, row: int, item: int | None = None) -> str:
        """Where a list is, for a message: `line 7 (user 42)`."""
        about = f"user {_name(self.users[row], self._user_ids, self.unknown_users)}"
        if item is not None:
            about += f", item {_name(item, self._item_ids, self.unknown_items)}"
        return f"{self.rows.unit} {self._lines[row]} ({about})"

    def item_uses(self) -> np.ndarray:
        """In how many places each item code stands."""
        uses = np.zeros(len(self._item_ids) + len(self.unknown_items), dtype=np.int64)
        # `bincount` copies its input to 64 bits, so it gets a part at a time.
        step = max(_BLOCK_CELLS, 4 * len(uses))
        for start in range(0, len(self.items), step):
            uses += np.bincount(self.items[start : start + step], minlength=len(uses))
        return uses

    def refuse_if_cut_off(self) -> None:
        if self.rows.unterminated and not self.rows.stopped and len(self.lengths) > 1:
            last = np.flatnonzero(self.users == self._last_user)[-1]
            if self.lengths[last] < np.delete(self.lengths, last).min():
                raise cut_off(self.rows.lines[-1], "is shorter than all others and has no line end")

    def matrix(self, k: int) -> tuple[NDArray[np.int32], int]:
        """Each list's first k items, and the number of lists in which equal ranks were ordered."""
        matrix = self._padded(self.items, k, EMPTY)
        if self._order is None:
            return matrix, 0
        # NaN sorts after everything, an infinite score included.
        order = self._padded(self._order, k, np.nan)
        unsorted = _rows_where(order[:, 1:] <= order[:, :-1])
        order = order.take(unsorted, axis=0)
        by_order = np.argsort(order, axis=1) + np.arange(0, order.size, k)[:, None]
        order, items = order.take(by_order), matrix.take(unsorted, axis=0).take(by_order)
        if len(tied := _rows_where(order[:, 1:] == order[:, :-1])):
            by_id = self._item_ids.sort_keys(self.unknown_items)[items[tied]]
            items[tied] = np.take_along_axis(items[tied], np.lexsort((by_id, order[tied])), axis=1)
        matrix[unsorted] = items
        return matrix, len(tied) if self.rows.ranked else 0

    def _padded(self, values: np.ndarray, k: int, padding: float) -> np.ndarray:
        if (self.lengths == k).all():
            return values.reshape(-1, k)
        if self.lengths.max() > k:
            starts = np.cumsum(self.lengths) - self.lengths
            values = values[np.arange(len(values)) - np.repeat(starts, self.lengths) < k]
        padded = np.full((len(self.lengths), k), padding, dtype=values.dtype)
        padded[np.arange(k) < self.lengths[:, None]] = values
        return padded


def rows_with_repeats(matrix: NDArray[np.int32]) -> np.ndarray:
    users, k = matrix.shape
    has_repeat = np.zeros(users, dtype=bool)
    step = max(1, _BLOCK_CELLS // k)
    for start in range(0, users, step):
        block = matrix[start : start + step]
        # Short lists compare fastest pair by pair, long ones once sorted.
        pairwise = k <= _PAIRWISE_UP_TO
        ranks = np.ascontiguousarray(block.T) if pairwise else np.sort(block, axis=1).T
        is_repeat = np.zeros_like(ranks, dtype=bool)
        for gap in range(1, k if pairwise else 2):
            is_repeat[gap:] |= ranks[gap:] == ranks[:-gap]
        has_repeat[start : start + step] = (is_repeat & (ranks != EMPTY)).any(axis=0)
    return np.flatnonzero(has_repeat)


def later_repeats(matrix: NDArray[np.int32]) -> NDArray[np.bool_]:
    """Which places hold an item that an earlier place in the same row holds."""
    order = np.argsort(matrix, axis=1, kind="stable")
    ordered = np.take_along_axis(matrix, order, axis=1)
    is_repeat = np.zeros(matrix.shape, dtype=bool)
    np.put_along_axis(is_repeat, order[:, 1:], ordered[:, 1:] == ordered[:, :-1], axis=1)
    return is_repeat & (matrix != EMPTY)


def run_starts(values: np.ndarray) -> np.ndarray:
    is_start = np.ones(len(values), dtype=bool)
    np.not_equal(values[1:], values[:-1], out=is_start[1:])
    return np.flatnonzero(is_start)


def _rows_where(mask: NDArray[np.bool_]) -> np.ndarray:
    rows = np.flatnonzero(mask) // max(1, mask.shape[1])
    return rows[run_starts(rows)]


def _name(code: int, vocabulary: Vocabulary, unknown: pl.Series) -> str:
    known = len(vocabulary)
    return shown(vocabulary.ids[int(code)] if code < known else unknown[int(code) - known])
