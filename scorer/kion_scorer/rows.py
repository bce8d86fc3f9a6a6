"""What every spelling of a submission is read into, and how much of it may be read."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from kion_scorer.errors import SubmissionError, TooLargeError

_SMALL = 100_000


@dataclass(frozen=True)
class Rows:
    """Rows of one user each, with their items end to end. Ids are still as they were written."""

    users: pl.Series
    items: pl.Series
    lines: np.ndarray
    """Where each row starts, counted from 1."""
    lengths: np.ndarray | None = None
    """Each row's number of items, or None in a long table, which has one item a row."""
    order: np.ndarray | None = None
    """In a long table, each item's rank or its negated score."""
    ranked: bool = False
    """Whether `order` holds ranks."""
    unit: str = "line"
    unterminated: bool = False
    """Whether the text ended with nothing to show that its last row is whole."""
    stopped: bool = False
    """Whether reading stopped early, at more rows or items than a valid submission has."""
    notice: str | None = None
    """A guess about the columns, to show to the participant."""


@dataclass(frozen=True)
class Limits:
    """Sizes that follow from a release, each well above what a valid submission needs."""

    users: int
    k: int
    id_bytes: int
    """The length of the longest user id plus that of the longest item id."""

    @property
    def items(self) -> int:
        return self.users * self.k * 5 // 4 + _SMALL

    @property
    def lists(self) -> int:
        return self.users * 2 + _SMALL

    @property
    def row_bytes(self) -> int:
        return (1 << 18) + 4 * self.k * self.id_bytes

    @property
    def file_bytes(self) -> int:
        return self.bytes_for(self.users * self.k)

    def bytes_for(self, items: int) -> int:
        """Room for the longest spelling: a long table with an index, a rank and a full score."""
        return items * (self.id_bytes + 56) + (16 << 20)

    def too_large(self) -> TooLargeError:
        return TooLargeError(
            f"The file holds more than {self.file_bytes / 1e6:,.0f} MB, which is too much for "
            f"{self.k} items for each of {self.users:,} users. Send those and no other columns."
        )


def join_blocks(blocks: Iterable[Rows], limits: Limits) -> Rows:
    """One `Rows` of all the blocks, or of as many as it takes to be sure that they are too many."""
    parts: list[Rows] = []
    items = lists = 0
    stopped = False
    for block in blocks:
        if stopped := items > limits.items or lists > limits.lists:
            break
        if not len(block.users):
            continue
        parts.append(block)
        items += len(block.items)
        lists += 0 if block.lengths is None else len(block.users)
    if not parts:
        raise SubmissionError("The submission has no rows. List each target user with their items.")
    last = parts[-1]
    if len({part.order is None for part in parts}) > 1:
        raise SubmissionError("Some rows hold a list and others a single item. Write them alike.")
    if len(parts) == 1:
        return replace(last, stopped=stopped)

    def joined(field: str) -> np.ndarray:
        return np.concatenate([getattr(part, field) for part in parts])

    return replace(
        last,
        users=join_ids([part.users for part in parts]),
        items=join_ids([part.items for part in parts]),
        lines=joined("lines"),
        lengths=None if last.lengths is None else joined("lengths"),
        order=None if last.order is None else joined("order"),
        stopped=stopped,
    )


def join_ids(parts: list[pl.Series]) -> pl.Series:
    alike = len({part.dtype for part in parts}) == 1
    return pl.concat(parts if alike else [part.cast(pl.String) for part in parts])
