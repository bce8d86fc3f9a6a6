"""Score submissions against labels that the caller holds. Nothing here reads `hidden/`."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from kion_kit.errors import KionError
from kion_kit.ids import USER
from kion_kit.release import Release
from kion_kit.roster import Roster
from kion_kit.threads import in_parallel
from kion_scorer.artists import ARTIST, ArtistPrecision
from kion_scorer.board import Board
from kion_scorer.checking import Checker, Submission
from kion_scorer.intervals import Estimate
from kion_scorer.metrics import Metrics
from kion_scorer.reading import Source

Predictions: TypeAlias = "Source | Submission"
Groups: TypeAlias = dict[str, dict[str, float | None]]
"""By `all`, `hot` and `cold`, then by metric. A group with no user has None for each metric."""

DEPTHS = (5, 10, 20, 50, 100, 200, 500)


class Evaluator:
    """Checks and scores. No call changes it, so threads may share one."""

    def __init__(
        self,
        release: Release | Roster,
        labels: Mapping[str, pl.DataFrame],
        items: pl.DataFrame | None = None,
    ) -> None:
        """An `artist` column in `items`, by default the release's, adds artist precision."""
        if isinstance(release, Release):
            items = release.items if items is None else items
            release = release.roster()
        self.checker = Checker(release)
        self.manifest = manifest = release.manifest
        boards = in_parallel(lambda pairs: Board(pairs, self.checker), labels.values())
        self._boards = dict(zip(labels, boards, strict=True))
        self.board_users = {name: len(board) for name, board in self._boards.items()}
        self._metrics = {
            name: Metrics(board, manifest.k, manifest.denominator)
            for name, board in self._boards.items()
        }
        self._artists = {
            name: ArtistPrecision(board, self.checker.items.ids, items)
            for name, board in self._boards.items()
            if items is not None and ARTIST in items.columns
        }

    @cached_property
    def fingerprint(self) -> str:
        """Changes when a label, a rating or the metric does, and so when a score could."""
        rules = self.manifest
        digest = hashlib.sha256(f"{rules.metric_label} {rules.denominator}".encode())
        for name, board in sorted(self._boards.items()):
            digest.update(name.encode() + board.digest())
        return digest.hexdigest()

    def check(self, source: Source, lenient: bool = False, *, stored: bool = False) -> Submission:
        return self.checker.check(source, lenient, stored=stored)

    def score(self, predictions: Predictions, lenient: bool = False) -> dict[str, Groups]:
        """Every metric, by board and group: `score(...)["public"]["all"]["map@10"]`."""
        submission = self._checked(predictions, lenient)
        scores = in_parallel(lambda name: self._score_board(submission, name), self._boards)
        return dict(zip(self._boards, scores, strict=True))

    def _score_board(self, submission: Submission, name: str) -> Groups:
        board = self._boards[name]
        lists = board.lists(submission)
        groups = self._metrics[name].means(board.hits(lists))
        members = {"all": np.ones_like(board.hot), "hot": board.hot, "cold": ~board.hot}
        hot, cold = self._listed(lists, board.hot), self._listed(lists, ~board.hot)
        listed = {"all": hot | cold, "hot": hot, "cold": cold}
        artists = self._artists[name].per_user(lists) if self._artists else None
        for group, scores in groups.items():
            anyone = members[group].any()
            scores["coverage"] = int(listed[group].sum()) / max(1, len(hot)) if anyone else None
            if artists is not None:
                scores["artist_precision"] = (
                    float(artists[members[group]].mean()) if anyone else None
                )
        return {group: self._labelled(scores) for group, scores in groups.items()}

    def _listed(self, lists: NDArray[np.int32], users: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Which of the release's items are in these users' lists."""
        known = len(self.checker.items)
        codes = lists.compress(users, axis=0).ravel()
        # The spare last slot takes the empty places.
        is_listed = np.zeros(max(known, codes.max(initial=0) + 1) + 1, dtype=bool)
        is_listed[codes] = True
        return is_listed[:known]

    def per_user(self, predictions: Predictions, board: str = "public") -> pl.DataFrame:
        """`user_id`, `hot` and a column for each metric, sorted by user."""
        labels = self._board(board)
        lists = labels.lists(self._checked(predictions))
        values = self._metrics[board].per_user(labels.hits(lists))
        if self._artists:
            values["artist_precision"] = self._artists[board].per_user(lists)
        users = self.checker.users.ids.gather(labels.targets)
        return pl.DataFrame({USER: users, "hot": labels.hot, **self._labelled(values)})

    def lead_values(self, predictions: Predictions, board: str = "public") -> NDArray[np.float64]:
        """A value for each of the board's users, in a fixed order; their mean leads the board."""
        labels, metric = self._board(board), self.manifest.metric
        hits = labels.hits(labels.lists(self._checked(predictions)))
        return self._metrics[board].per_user(hits, only=metric)[metric]

    def estimate(
        self,
        predictions: Predictions,
        board: str = "public",
        users: Iterable[int | str] | None = None,
        metric: str | None = None,
    ) -> Estimate:
        """A metric, by default the leading one, with its 95% interval for any group of users.

        `users` are ids, by default all. Those with no label on this board are left out.
        """
        labels = self._board(board)
        hits = labels.hits(labels.lists(self._checked(predictions)))
        group: np.ndarray | slice = slice(None)
        if users is not None:
            ids = users if isinstance(users, pl.Series) else pl.Series(list(users), strict=False)
            group = np.isin(labels.targets, self.checker.users.index.codes(ids))
        name = (metric or self.manifest.metric).removesuffix(f"@{self.manifest.k}")
        return self._metrics[board].estimate(hits, name, group)

    def by_depth(
        self, source: Source, board: str = "public", depths: Sequence[int] = DEPTHS
    ) -> pl.DataFrame:
        """A row of metrics over all users for each `depth`, from lists as long as the deepest."""
        labels = self._board(board)
        hits = labels.hits(labels.lists(self.checker.check(source, k=max(depths))))
        denominator = self.manifest.denominator
        return pl.DataFrame(
            {
                "depth": depth,
                **Metrics(labels, depth, denominator).means(hits.down_to(depth))["all"],
            }
            for depth in depths
        )

    def _board(self, name: str) -> Board:
        if name not in self._boards:
            raise KionError(f"There is no {name!r} board. Choose from: {', '.join(self._boards)}.")
        return self._boards[name]

    def _checked(self, predictions: Predictions, lenient: bool = False) -> Submission:
        if not isinstance(predictions, Submission):
            return self.check(predictions, lenient)
        theirs, ours = predictions.checker, self.checker
        same_ids = theirs is ours or (
            theirs.users.ids.equals(ours.users.ids) and theirs.items.ids.equals(ours.items.ids)
        )
        if not same_ids or predictions.items.shape[1] != self.manifest.k:
            raise KionError("This submission was checked against another release.")
        return predictions

    def _labelled(self, values: dict) -> dict:
        return {f"{name}@{self.manifest.k}": value for name, value in values.items()}
