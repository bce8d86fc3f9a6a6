"""The one check that every spelling of a submission goes through. It sees the release alone."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from kion_kit.ids import ITEM
from kion_kit.release_folder import read_roster
from kion_kit.roster import Roster
from kion_scorer.errors import SubmissionError, counted, first_few, shown
from kion_scorer.matrix import EMPTY, Lists, later_repeats, rows_with_repeats
from kion_scorer.reading import Reader, Source
from kion_scorer.vocabulary import Vocabulary

_REMEDY_FOR_LONG = "If this is a long table, with one item a row, add a rank or a score column."


@dataclass(frozen=True, eq=False)
class Submission:
    """Checked predictions."""

    items: NDArray[np.int32]
    """Target users × k item codes, best first, with EMPTY where a place holds nothing."""
    unknown_items: pl.Series
    """The ids that the release lacks, whose codes follow those of its items."""
    checker: "Checker" = field(repr=False)
    notices: list[str]
    looks_like_indices: bool

    @cached_property
    def fingerprint(self) -> str:
        """The same for the same predictions, whatever their spelling or row order."""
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
        self.reader = Reader(self.users, self.items, self.manifest.k)
        # Each item's place by training events, as a standard score: chance gives a mean of 0.
        places = roster.item_counts["count"].rank().cast(pl.Float64).to_numpy()
        spread = places.std() if len(places) else 0.0
        self._popularity = (places - places.mean()) / spread if spread else None

    @classmethod
    def load(cls, release: str | Path) -> Self:
        return cls(read_roster(release))

    @property
    def max_bytes(self) -> int:
        """The size of the largest file that is read, packed or unpacked."""
        return self.reader.limits.file_bytes

    def check(
        self, source: Source, lenient: bool = False, *, k: int | None = None, stored: bool = False
    ) -> Submission:
        """Accept or raise SubmissionError. `k` allows another list length than the manifest's.

        When `lenient`, a missing user gets an empty list and a repeated item wastes its place.
        A `stored` file was accepted earlier, so it is read even if it has no known item.
        """
        k = k or self.manifest.k
        reader = self.reader if k == self.manifest.k else Reader(self.users, self.items, k)
        lists = Lists(reader.read(source), self.users, self.items)
        lists.refuse_if_cut_off()
        matrix, tied = lists.matrix(k)
        repeats = rows_with_repeats(matrix)
        is_listed = np.zeros(len(self.users) + len(lists.unknown_users), dtype=bool)
        is_listed[lists.users] = True
        missing = np.flatnonzero(~is_listed[: len(self.users)])
        problems = self._problems(lists, k, listed=int(is_listed.sum()))
        notices = [lists.rows.notice] if lists.rows.notice else []
        uses = lists.item_uses()
        if not stored and not uses[: len(self.items)].any():
            problems.append(self._no_known_item(lists.unknown_items))
        if len(repeats):
            first = later_repeats(matrix[repeats[:10]])
            where = first_few(
                np.arange(len(repeats)),
                lambda case: lists.place(repeats[case], matrix[repeats[case]][first[case]][0]),
            )
            fault = f"{counted(len(repeats), 'list')} with an item twice: {where}."
            (notices if lenient else problems).append(
                f"{fault} {'Repeats get no credit.' if lenient else 'Keep each item once.'}"
            )
        if len(missing) and not lists.rows.stopped:
            who = first_few(missing, lambda user: shown(self.users.ids[user]))
            fault = f"{counted(len(missing), 'target user')} missing: {who}."
            remedy = "List every user in sample_submission.csv, those with no history too."
            (notices if lenient else problems).append(
                f"{fault} {'They score zero.' if lenient else remedy}"
            )
        if lists.rows.stopped:
            problems.append(f"Reading stopped at {lists.rows.unit} {lists.rows.lines[-1]:,}.")
        if problems:
            guess = [lists.rows.notice] if lists.rows.notice else []
            raise SubmissionError("\n".join(problems + guess))
        if len(repeats):
            matrix = np.where(later_repeats(matrix), EMPTY, matrix)
        if tied:
            notices.append(f"{counted(tied, 'list')} with equal ranks, ordered by item id.")
        return self._accept(lists, matrix, uses, notices)

    def _no_known_item(self, unknown: pl.Series) -> str:
        def examples(ids: pl.Series) -> str:
            return first_few(np.arange(len(ids)), lambda row: shown(ids[row]))

        found = f"it lists only {examples(unknown)}" if len(unknown) else "every list is empty"
        return (
            f"The submission has no known item: {found}. "
            f"List item ids as items.csv has them, such as {examples(self.items.ids[:3])}."
        )

    def _problems(self, lists: Lists, k: int, listed: int) -> list[str]:
        problems = []

        def note(rows: np.ndarray, noun: str, fault: str, remedy: str) -> None:
            if len(rows):
                where = first_few(rows, lists.place)
                problems.append(f"{counted(len(rows), noun)} {fault}: {where}. {remedy}")

        note(
            np.flatnonzero(lists.users >= len(self.users)),
            "row",
            "for a user who is not a target",
            "Keep only the users in sample_submission.csv, with their ids as published.",
        )
        if listed < len(lists.users):
            again = ~pl.Series(lists.users).is_first_distinct()
            remedy = _REMEDY_FOR_LONG if lists.lengths.max() == 1 else "Keep one row for each user."
            note(np.flatnonzero(again.to_numpy()), "row", "for a user listed before", remedy)
        note(
            np.flatnonzero(lists.lengths > k),
            "list",
            f"with more than {counted(k, 'item')}",
            f"Keep each user's best {k}.",
        )
        return problems

    def _accept(
        self, lists: Lists, matrix: NDArray[np.int32], uses: np.ndarray, notices: list[str]
    ) -> Submission:
        k, known = matrix.shape[1], len(self.items)
        if len(short := np.flatnonzero(lists.lengths < k)):
            notices.append(
                f"{counted(len(short), 'list')} with fewer than {counted(k, 'item')}: "
                f"{first_few(short, lists.place)}. Filling them can only help."
            )
        if len(lists.unknown_items):
            most_used = np.argsort(-uses[known:], kind="stable")
            notices.append(
                f"{counted(len(most_used), 'item')} not in the release, in "
                f"{counted(uses[known:].sum(), 'place')}: "
                f"{first_few(most_used, lambda code: shown(lists.unknown_items[code]))}. "
                "They are scored as they are."
            )
        if suspect := self._no_better_than_chance(uses):
            notices.append(
                "These items are no more popular in training than chance, so they look like a "
                "model's internal indices. If they are, map them back to item ids."
            )
        if not np.array_equal(lists.users, np.arange(len(self.users))):
            rows = np.full(len(self.users), len(matrix))
            rows[lists.users] = np.arange(len(matrix))
            matrix = np.vstack([matrix, np.full((1, k), EMPTY, dtype=np.int32)]).take(rows, axis=0)
        return Submission(matrix, lists.unknown_items, self, notices, suspect)

    def _no_better_than_chance(self, uses: np.ndarray) -> bool:
        known = len(self.items)
        # Where lists hold much of the catalogue, no model can stand out from chance.
        if self._popularity is None or known <= 3 * self.manifest.k or not uses.any():
            return False
        shares = uses / uses.sum()
        mean = (shares[:known] * self._popularity).sum()
        mean += shares[known:].sum() * self._popularity.min()
        # The fewer distinct items a file uses, the further chance can stray from 0.
        chance = np.clip(2.5 * np.sqrt((shares**2).sum()), 0.1, 0.8)
        return bool(mean < chance)
