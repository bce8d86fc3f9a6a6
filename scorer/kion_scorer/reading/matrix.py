"""Turn parsed rows into one users × k matrix of item codes."""

from functools import partial
from operator import call

import numpy as np
from numpy.typing import NDArray

from kion_kit.support.threads import in_parallel
from kion_kit.support.translation import _
from kion_scorer.errors import cut_off_error, describe_place, shown
from kion_scorer.reading.rows import ParsedRows
from kion_scorer.reading.vocabulary import Vocabulary

EMPTY = -1
BATCH_CELLS = 1 << 16
"""A matrix is processed in batches of this size, which fit in the CPU cache."""
_MAX_PAIRWISE_K = 16


class EncodedLists:
    """A submission's lists as integer codes: one for each row, or in a long table for each user."""

    def __init__(self, rows: ParsedRows, users: Vocabulary, items: Vocabulary) -> None:
        self.rows = rows
        self._user_ids, self._item_ids = users, items
        encoded = in_parallel(
            call, [partial(users.encode, rows.users), partial(items.encode, rows.items)]
        )
        (self.users, self.unknown_users), (self.items, self.unknown_items) = encoded
        self._last_user = self.users[-1]
        self._lines, self._order = rows.lines, rows.order
        self.lengths = self._group_by_user() if rows.lengths is None else rows.lengths

    def _group_by_user(self) -> np.ndarray:
        assert self._order is not None
        first_rows = starts = run_starts(self.users)
        distinct = len(self._user_ids) + len(self.unknown_users)
        if len(starts) > distinct or np.bincount(self.users[starts]).max() > 1:
            # A stable argsort by user, several times faster than NumPy's: each (row, user)
            # pair of 32-bit integers is sorted as one 64-bit integer, with the user on top.
            keys = np.empty((len(self.users), 2), dtype="<i4")
            keys[:, 0], keys[:, 1] = np.arange(len(keys), dtype=np.int32), self.users
            keys.view("<i8").sort(axis=0)
            order, self.users = keys[:, 0].astype(np.intp), keys[:, 1]
            columns = (self.items, self._order)
            self.items, self._order = in_parallel(lambda column: column.take(order), columns)
            starts = run_starts(self.users)
            first_rows = order[starts]
        self.users, self._lines = self.users[starts], self._lines[first_rows]
        return np.diff(starts, append=len(self.items))

    def locate(self, row: int, item: int | None = None) -> str:
        """Where a list is, for a message: `line 7 (user 42)`."""
        user_id = self._user_ids.decode(self.users[row], self.unknown_users)
        about = _("user %(id)s", id=shown(user_id))
        if item is not None:
            item_id = self._item_ids.decode(item, self.unknown_items)
            about += ", " + _("item %(id)s", id=shown(item_id))
        return f"{describe_place(self.rows.unit, self._lines[row])} ({about})"

    def item_counts(self) -> np.ndarray:
        """How many times each item code is recommended."""
        counts = np.zeros(len(self._item_ids) + len(self.unknown_items), dtype=np.int64)
        # `bincount` copies its input to 64 bits, so it is called in batches.
        step = max(BATCH_CELLS, 4 * len(counts))
        for start in range(0, len(self.items), step):
            counts += np.bincount(self.items[start : start + step], minlength=len(counts))
        return counts

    def refuse_if_cut_off(self) -> None:
        if self.rows.unterminated and not self.rows.stopped and len(self.lengths) > 1:
            last = np.flatnonzero(self.users == self._last_user)[-1]
            if self.lengths[last] < np.delete(self.lengths, last).min():
                raise cut_off_error(
                    self.rows.lines[-1], _("is shorter than all others and has no line end")
                )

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
    step = max(1, BATCH_CELLS // k)
    for start in range(0, users, step):
        batch = matrix[start : start + step]
        # Short lists are fastest to compare pair by pair, and long ones after sorting.
        pairwise = k <= _MAX_PAIRWISE_K
        ranks = np.ascontiguousarray(batch.T) if pairwise else np.sort(batch, axis=1).T
        is_repeat = np.zeros_like(ranks, dtype=bool)
        for gap in range(1, k if pairwise else 2):
            is_repeat[gap:] |= ranks[gap:] == ranks[:-gap]
        has_repeat[start : start + step] = (is_repeat & (ranks != EMPTY)).any(axis=0)
    return np.flatnonzero(has_repeat)


def later_repeats(matrix: NDArray[np.int32]) -> NDArray[np.bool_]:
    """Which cells repeat an item from earlier in their row."""
    order = np.argsort(matrix, axis=1, kind="stable")
    ordered = np.take_along_axis(matrix, order, axis=1)
    is_repeat = np.zeros(matrix.shape, dtype=bool)
    np.put_along_axis(is_repeat, order[:, 1:], ordered[:, 1:] == ordered[:, :-1], axis=1)
    return is_repeat & (matrix != EMPTY)


def run_starts(values: np.ndarray) -> np.ndarray:
    """The position at which each run of equal values starts."""
    is_start = np.ones(len(values), dtype=bool)
    np.not_equal(values[1:], values[:-1], out=is_start[1:])
    return np.flatnonzero(is_start)


def _rows_where(mask: NDArray[np.bool_]) -> np.ndarray:
    rows = np.flatnonzero(mask) // max(1, mask.shape[1])
    return rows[run_starts(rows)]
