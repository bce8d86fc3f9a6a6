"""Validate a submission in any format. This needs only the release, and never the labels."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from kion_kit.ids import ITEM
from kion_kit.release.folder import read_roster
from kion_kit.release.roster import Roster
from kion_kit.submission.frames import SubmissionSource
from kion_scorer.errors import SubmissionError, list_examples, pluralize
from kion_scorer.reading.matrix import EMPTY, EncodedLists, later_repeats, rows_with_repeats
from kion_scorer.reading.source import SubmissionReader
from kion_scorer.reading.vocabulary import Vocabulary

_REMEDY_FOR_LONG = "If this is a long table, with one item a row, add a rank or a score column."
_REMEDY_FOR_MISSING = "List every user in sample_submission.csv, including those with no history."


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
            errors.append(self._no_known_item(lists.unknown_items))
        guesses = [lists.rows.notice] if lists.rows.notice else []
        notices = list(guesses)
        unless_lenient = notices if lenient else errors
        if len(repeats):
            found = list_examples(
                repeats, lambda row: lists.locate(row, _first_repeat(matrix[row]))
            )
            remedy = "Repeats get no credit." if lenient else "Keep each item once."
            unless_lenient.append(
                f"{pluralize(len(repeats), 'list')} with an item twice: {found}. {remedy}"
            )
        if lists.rows.stopped:
            errors.append(f"Reading stopped at {lists.rows.unit} {lists.rows.lines[-1]:,}.")
        elif len(missing := self.users.ids.gather(np.flatnonzero(~is_listed[: len(self.users)]))):
            remedy = "They score zero." if lenient else _REMEDY_FOR_MISSING
            count = pluralize(len(missing), "target user")
            unless_lenient.append(f"{count} missing: {list_examples(missing)}. {remedy}")
        if errors:
            raise SubmissionError("\n".join(errors + guesses))
        if len(repeats):
            matrix = np.where(later_repeats(matrix), EMPTY, matrix)
        if tied:
            notices.append(f"{pluralize(tied, 'list')} with equal ranks, ordered by item id.")
        return self._accept(lists, matrix, counts, notices)

    def _no_known_item(self, unknown: pl.Series) -> str:
        found = f"it lists only {list_examples(unknown)}" if len(unknown) else "every list is empty"
        return (
            f"The submission has no known item: {found}. "
            f"List item ids as items.csv has them, such as {list_examples(self.items.ids[:3])}."
        )

    def _errors(self, lists: EncodedLists, k: int, distinct_users: int) -> list[str]:
        """The faults that are refused even when `lenient`."""
        errors = []

        def report(is_faulty: np.ndarray, noun: str, fault: str, remedy: str) -> None:
            if len(rows := np.flatnonzero(is_faulty)):
                where = list_examples(rows, lists.locate)
                errors.append(f"{pluralize(len(rows), noun)} {fault}: {where}. {remedy}")

        remedy = "Keep only the users in sample_submission.csv, with their ids as published."
        report(lists.users >= len(self.users), "row", "for a user who is not a target", remedy)
        if distinct_users < len(lists.users):
            is_repeat = ~pl.Series(lists.users).is_first_distinct().to_numpy()
            remedy = _REMEDY_FOR_LONG if lists.lengths.max() == 1 else "Keep one row for each user."
            report(is_repeat, "row", "for a user listed before", remedy)
        remedy = f"Keep each user's best {k}."
        report(lists.lengths > k, "list", f"with more than {pluralize(k, 'item')}", remedy)
        return errors

    def _accept(
        self, lists: EncodedLists, matrix: NDArray[np.int32], counts: np.ndarray, notices: list[str]
    ) -> Submission:
        """Add the remaining notices, and put the matrix's rows in the order of the targets."""
        k, unknown_counts = matrix.shape[1], counts[len(self.items) :]
        if len(short := np.flatnonzero(lists.lengths < k)):
            notices.append(
                f"{pluralize(len(short), 'list')} with fewer than {pluralize(k, 'item')}: "
                f"{list_examples(short, lists.locate)}. Filling them cannot lower the score."
            )
        if len(unknown_counts):
            most_used = lists.unknown_items.gather(np.argsort(-unknown_counts, kind="stable"))
            notices.append(
                f"{pluralize(len(most_used), 'item')} not in the release, in "
                f"{pluralize(unknown_counts.sum(), 'place')}: {list_examples(most_used)}. "
                "They are scored as they are."
            )
        if looks_like_indices := self._look_random(counts):
            notices.append(
                "These items are no more popular in training than random ones, so they look like "
                "a model's internal indices. If they are, map them back to item ids."
            )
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
