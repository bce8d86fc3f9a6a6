"""Validate a submission in any format. This needs only the release, and never the labels."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from kion_kit.ids import ITEM
from kion_kit.release.folder import read_roster
from kion_kit.release.roster import Roster
from kion_kit.submission.frames import SubmissionSource
from kion_scorer import messages
from kion_scorer.errors import SubmissionError, list_examples
from kion_scorer.reading.matrix import EMPTY, EncodedLists, later_repeats, rows_with_repeats
from kion_scorer.reading.source import SubmissionReader
from kion_scorer.reading.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class Submission:
    """Predictions that passed the check, as integer codes."""

    items: NDArray[np.int32]
    """Target users × k item codes, best first, with EMPTY at ranks that have no item."""
    unknown_items: pl.Series
    """The item ids that are not in the release. Their codes come after the known items'."""
    checker: "Checker" = field(repr=False)
    notices: list[str]
    looks_like_indices: bool

    @cached_property
    def fingerprint(self) -> str:
        """The same for the same predictions, whatever their format or row order."""
        digest = hashlib.sha256(np.ascontiguousarray(self.items, dtype="<i4").data)
        digest.update(self.unknown_items.to_frame("id").write_json().encode())
        return digest.hexdigest()


class Checker:
    """Reads submissions for one release. It holds no state between calls."""

    def __init__(self, roster: Roster) -> None:
        self.roster = roster
        self.manifest = roster.manifest
        self.users = Vocabulary(roster.targets)
        self.items = Vocabulary(roster.item_counts[ITEM])
        self.reader = SubmissionReader(self.users, self.items, self.manifest.k)
        # Each item's popularity rank as a z-score, so that random items have a mean of 0.
        ranks = roster.item_counts["count"].rank().cast(pl.Float64).to_numpy()
        deviation = ranks.std() if len(ranks) else 0.0
        self._popularity = (ranks - ranks.mean()) / deviation if deviation else None

    @classmethod
    def load(cls, release: str | Path) -> Self:
        return cls(read_roster(release))

    @property
    def max_bytes(self) -> int:
        """The size of the largest file that is read, packed or unpacked."""
        return self.reader.limits.file_bytes

    def check(
        self,
        source: SubmissionSource,
        lenient: bool = False,
        *,
        k: int | None = None,
        stored: bool = False,
    ) -> Submission:
        """Accept or raise SubmissionError. `k` allows another list length than the manifest's.

        When `lenient`, a missing user gets an empty list and a repeated item wastes its rank.
        A `stored` file was accepted earlier, so it is read even if it has no known item.
        """
        k = k or self.manifest.k
        reader = (
            self.reader if k == self.manifest.k else SubmissionReader(self.users, self.items, k)
        )
        lists = EncodedLists(reader.read(source), self.users, self.items)
        lists.refuse_if_cut_off()
        matrix, tied = lists.matrix(k)
        counts, repeats = lists.item_counts(), rows_with_repeats(matrix)
        is_listed = np.zeros(len(self.users) + len(lists.unknown_users), dtype=bool)
        is_listed[lists.users] = True
        errors = self._errors(lists, k, distinct_users=int(is_listed.sum()))
        if not stored and not counts[: len(self.items)].any():
            errors.append(messages.no_known_item(lists.unknown_items, self.items.ids))
        guesses = [lists.rows.notice] if lists.rows.notice else []
        notices = list(guesses)
        unless_lenient = notices if lenient else errors
        if len(repeats):
            found = list_examples(
                repeats, lambda row: lists.locate(row, _first_repeat(matrix[row]))
            )
            unless_lenient.append(messages.repeated_items(len(repeats), found, lenient))
        if lists.rows.stopped:
            errors.append(messages.reading_stopped(lists.rows.unit, lists.rows.lines[-1]))
        elif len(missing := self.users.ids.gather(np.flatnonzero(~is_listed[: len(self.users)]))):
            unless_lenient.append(messages.missing_users(missing, lenient))
        if errors:
            raise SubmissionError("\n".join(errors + guesses))
        if len(repeats):
            matrix = np.where(later_repeats(matrix), EMPTY, matrix)
        if tied:
            notices.append(messages.equal_ranks(tied))
        return self._accept(lists, matrix, counts, notices)

    def _errors(self, lists: EncodedLists, k: int, distinct_users: int) -> list[str]:
        """The faults that are refused even when `lenient`."""
        errors = []

        def report(is_faulty: np.ndarray, message: Callable[[int, str], str]) -> None:
            if len(rows := np.flatnonzero(is_faulty)):
                errors.append(message(len(rows), list_examples(rows, lists.locate)))

        report(lists.users >= len(self.users), messages.unknown_users)
        if distinct_users < len(lists.users):
            is_repeat = ~pl.Series(lists.users).is_first_distinct().to_numpy()
            report(is_repeat, partial(messages.repeated_users, looks_long=lists.lengths.max() == 1))
        report(lists.lengths > k, partial(messages.long_lists, k=k))
        return errors

    def _accept(
        self, lists: EncodedLists, matrix: NDArray[np.int32], counts: np.ndarray, notices: list[str]
    ) -> Submission:
        """Add the remaining notices, and put the matrix's rows in the order of the targets."""
        k, unknown_counts = matrix.shape[1], counts[len(self.items) :]
        if len(short := np.flatnonzero(lists.lengths < k)):
            notices.append(messages.short_lists(len(short), list_examples(short, lists.locate), k))
        if len(unknown_counts):
            most_used = lists.unknown_items.gather(np.argsort(-unknown_counts, kind="stable"))
            notices.append(messages.unknown_items(most_used, unknown_counts.sum()))
        if looks_like_indices := self._look_random(counts):
            notices.append(messages.internal_indices())
        if not np.array_equal(lists.users, np.arange(len(self.users))):
            rows = np.full(len(self.users), len(matrix))
            rows[lists.users] = np.arange(len(matrix))
            matrix = np.vstack([matrix, np.full((1, k), EMPTY, dtype=np.int32)]).take(rows, axis=0)
        return Submission(matrix, lists.unknown_items, self, notices, looks_like_indices)

    def _look_random(self, counts: np.ndarray) -> bool:
        """A z-test: whether the items' mean popularity is under 2.5 standard errors."""
        known = len(self.items)
        # Where lists hold much of the catalogue, no model can differ from a random choice.
        if self._popularity is None or known <= 3 * self.manifest.k or not counts.any():
            return False
        shares = counts / counts.sum()
        mean = (shares[:known] * self._popularity).sum()
        mean += shares[known:].sum() * self._popularity.min()
        standard_error = np.sqrt((shares**2).sum())
        return bool(mean < np.clip(2.5 * standard_error, 0.1, 0.8))


def _first_repeat(items: np.ndarray) -> int:
    return items[later_repeats(items[None])[0]][0]
