"""Names for the arrays that models pass around, and the ragged list of (user, item) pairs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Codes = NDArray[np.int32]
Floats = NDArray[np.float32]
Offsets = NDArray[np.int64]
Mask = NDArray[np.bool_]

NO_ITEM = -1


def offsets(lengths: NDArray[np.integer]) -> Offsets:
    """Where each of some consecutive runs starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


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

    @cached_property
    def lengths(self) -> Offsets:
        return np.diff(self.starts)

    @cached_property
    def rows(self) -> Offsets:
        """The row of each pair."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    def where(self, keep: Mask) -> "Pairs":
        return Pairs(offsets(keep)[self.starts], self.items[keep])
