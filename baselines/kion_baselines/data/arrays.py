"""Names for the arrays that models pass around, and the ragged list of (user, item) pairs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from kion_baselines.runtime.jit import njit

Codes = NDArray[np.int32]
Floats = NDArray[np.float32]
Offsets = NDArray[np.int64]
Mask = NDArray[np.bool_]

NO_ITEM = -1


def offsets(lengths: np.ndarray) -> Offsets:
    """The index pointers of a CSR matrix whose rows have these lengths."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def scaled(
    matrix: sparse.csr_array, rows: np.ndarray | None = None, columns: np.ndarray | None = None
) -> sparse.csr_array:
    """A float32 copy, with each row and each column multiplied by its factor."""
    values = matrix.data.astype(np.float32)
    if rows is not None:
        values *= np.repeat(rows, np.diff(matrix.indptr))
    if columns is not None:
        values *= columns[matrix.indices]
    parts = (values, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int64))
    return sparse.csr_array(parts, shape=matrix.shape)


@dataclass(frozen=True)
class Pairs:
    """Some items for each user of a block: row r has `items[starts[r]:starts[r + 1]]`."""

    starts: Offsets
    items: Codes

    @classmethod
    def from_matrix(cls, items: Codes) -> "Pairs":
        """From a users × depth matrix padded with NO_ITEM."""
        real = items != NO_ITEM
        return cls(offsets(real.sum(axis=1)), items[real])

    @classmethod
    def grid(cls, rows: int, items: Codes) -> "Pairs":
        """The same items in every row."""
        return cls(np.arange(rows + 1) * len(items), np.tile(items, rows))

    @classmethod
    def one_each(cls, items: Codes) -> "Pairs":
        return cls(np.arange(len(items) + 1), items)

    @classmethod
    def none(cls, rows: int) -> "Pairs":
        return cls(np.zeros(rows + 1, np.int64), np.empty(0, np.int32))

    @cached_property
    def lengths(self) -> Offsets:
        return np.diff(self.starts)

    @cached_property
    def rows(self) -> Offsets:
        """The row of each pair."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    def where(self, keep: Mask) -> "Pairs":
        return Pairs(offsets(keep)[self.starts], self.items[keep])

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Each row's sum of one value per pair."""
        return np.bincount(self.rows, values, len(self.lengths))

    def best(self, values: Floats, count: int) -> Mask:
        """Marks each row's `count` highest values, and any that tie with them."""
        return values >= np.repeat(_nth_highest(self.starts, values, count), self.lengths)

    def standardised(self, values: Floats) -> Floats:
        """One value per pair, moved to mean 0 and deviation 1 within each row."""
        return _standardised(self.starts, values)


@njit()
def _nth_highest(starts: Offsets, values: Floats, n: int) -> Floats:
    found = np.full(len(starts) - 1, -np.inf, np.float32)
    for row in range(len(found)):
        part = values[starts[row] : starts[row + 1]]
        if len(part) > n:
            # Rows are short, and counting on vector registers beats sorting them.
            found[row] = np.inf
            for value in part:
                higher = 0
                for place in range(len(part)):
                    higher += part[place] > value
                if higher < n:
                    found[row] = min(found[row], value)
    return found


@njit(fastmath={"reassoc"})
def _standardised(starts: Offsets, values: Floats) -> Floats:
    result = np.empty(len(values), np.float32)
    for row in range(len(starts) - 1):
        part, out = values[starts[row] : starts[row + 1]], result[starts[row] : starts[row + 1]]
        total = squares = 0.0
        for value in part:
            total += value
        mean = total / max(len(part), 1)
        for value in part:
            squares += (value - mean) ** 2
        scale = 1 / (np.sqrt(squares / max(len(part), 1)) + 1e-30)
        for place in range(len(part)):
            out[place] = (part[place] - mean) * scale
    return result
