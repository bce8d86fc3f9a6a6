"""The rows that every submission format is parsed into, and the limits on their size."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from kion_kit.support.translation import _, format_count
from kion_scorer.errors import SubmissionError, TooLargeError

_MARGIN = 100_000


@dataclass(frozen=True)
class ParsedRows:
    """One user a row, and all rows' items in one flat series. Ids are not yet encoded."""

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
class SizeLimits:
    """Sizes that follow from a release, each well above what a valid submission needs."""

    users: int
    k: int
    id_bytes: int
    """The length of the longest user id plus that of the longest item id."""

    @property
    def max_items(self) -> int:
        return self.users * self.k * 5 // 4 + _MARGIN

    @property
    def max_lists(self) -> int:
        return self.users * 2 + _MARGIN

    @property
    def row_bytes(self) -> int:
        return (1 << 18) + 4 * self.k * self.id_bytes

    @property
    def file_bytes(self) -> int:
        return self.bytes_for(self.users * self.k)

    def bytes_for(self, items: int) -> int:
        """The size of the largest format: a long table with an index, a rank and a full score."""
        return items * (self.id_bytes + 56) + (16 << 20)

    def too_large_error(self) -> TooLargeError:
        return TooLargeError(
            _(
                "The file holds more than %(size)s MB, which is too much for "
                "%(k)s items for each of %(users)s users. Send those and no other columns.",
                size=format_count(self.file_bytes / 1e6),
                k=self.k,
                users=format_count(self.users),
            )
        )


def concat_rows(batches: Iterable[ParsedRows], limits: SizeLimits) -> ParsedRows:
    """Concatenate the batches, and stop reading once they exceed the limits."""
    parts: list[ParsedRows] = []
    items = lists = 0
    stopped = False
    for batch in batches:
        if stopped := items > limits.max_items or lists > limits.max_lists:
            break
        if not len(batch.users):
            continue
        parts.append(batch)
        items += len(batch.items)
        lists += 0 if batch.lengths is None else len(batch.users)
    if not parts:
        raise SubmissionError(
            _("The submission has no rows. List each target user with their items.")
        )
    last = parts[-1]
    if len({part.order is None for part in parts}) > 1:
        raise SubmissionError(_("Some rows hold a list and others a single item. Use one format."))
    if len(parts) == 1:
        return replace(last, stopped=stopped)

    def joined(field: str) -> np.ndarray:
        return np.concatenate([getattr(part, field) for part in parts])

    return replace(
        last,
        users=concat_ids([part.users for part in parts]),
        items=concat_ids([part.items for part in parts]),
        lines=joined("lines"),
        lengths=None if last.lengths is None else joined("lengths"),
        order=None if last.order is None else joined("order"),
        stopped=stopped,
    )


def concat_ids(parts: list[pl.Series]) -> pl.Series:
    same_type = len({part.dtype for part in parts}) == 1
    return pl.concat(parts if same_type else [part.cast(pl.String) for part in parts])
