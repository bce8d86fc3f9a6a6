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
from kion_kit.release.roster import Roster
from kion_kit.submission.frames import SubmissionSource
from kion_kit.support.threads import in_parallel
from kion_scorer.artists import ARTIST, ArtistPrecision
from kion_scorer.board_metrics import BoardMetrics
from kion_scorer.checking import Checker, Submission
from kion_scorer.intervals import Estimate, estimate_mean
from kion_scorer.labels import BoardLabels, Hits
from kion_scorer.metrics import coverage

Predictions: TypeAlias = "SubmissionSource | Submission"
Groups: TypeAlias = dict[str, dict[str, float | None]]
"""By `all`, `hot` and `cold`, then by metric. A group with no user has None for each metric."""

DEPTHS = (5, 10, 20, 50, 100, 200, 500)


class Evaluator:
    """Checks and scores submissions. It is immutable, so threads may share one.

    Here user 1 finds their only label at rank 1, and user 2 finds one of three at rank 2:

    >>> from kion_kit.manifest import Manifest
    >>> items = pl.DataFrame({"item_id": [7, 8, 9], "artist": ["Abba", "Abba", "Kino"], "count": 1})
    >>> roster = Roster(Manifest(k=2), pl.Series([1, 2]), np.array([True, True]), items)
    >>> labels = pl.DataFrame({"user_id": [1, 2, 2, 2], "item_id": [7, 5, 6, 9]})
    >>> lists = pl.DataFrame({"user_id": [1, 2], "item_id": [[7, 8], [8, 9]]})
    >>> scores = Evaluator(roster, {"public": labels}, items).score(lists)["public"]["all"]
    >>> scores["pooled_recall@2"], scores["pair_mrr@2"]  # 2 / 4 and (1 + 1/2) / 4
    (0.5, 0.375)
    >>> scores["artist_precision@2"]  # the mean of 2/2 and 1/2
    0.75
    """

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
        boards = in_parallel(lambda pairs: BoardLabels(pairs, self.checker), labels.values())
        self._boards = dict(zip(labels, boards, strict=True))
        self.board_users = {name: len(board) for name, board in self._boards.items()}
        self._metrics = {
            name: BoardMetrics(board, manifest.k, manifest.denominator)
            for name, board in self._boards.items()
        }
        self._artists = {
            name: ArtistPrecision(board, self.checker.items.ids, items)
            for name, board in self._boards.items()
            if items is not None and ARTIST in items.columns
        }

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the labels, their ratings and the metric: all that a score depends on."""
        metric = f"{self.manifest.metric_label} {self.manifest.denominator}"
        digest = hashlib.sha256(metric.encode())
        for name, board in sorted(self._boards.items()):
            digest.update(name.encode() + board.digest())
        return digest.hexdigest()

    def check(
        self, source: SubmissionSource, lenient: bool = False, *, stored: bool = False
    ) -> Submission:
        return self.checker.check(source, lenient, stored=stored)

    def score(self, predictions: Predictions, lenient: bool = False) -> dict[str, Groups]:
        """Every metric, by board and group: `score(...)["public"]["all"]["map@10"]`."""
        submission = self.checked(predictions, lenient)
        scores = in_parallel(lambda name: self.score_board(submission, name), self._boards)
        return dict(zip(self._boards, scores, strict=True))

    def score_board(self, submission: Submission, name: str) -> Groups:
        labels = self.board_labels(name)
        lists = labels.recommendations(submission)
        groups = self._metrics[name].means(labels.pairs.find(lists))
        hot, cold = self._recommended(lists, labels.hot), self._recommended(lists, ~labels.hot)
        artists = self._artists[name].per_user(lists) if self._artists else None
        for group, items in {"all": hot | cold, "hot": hot, "cold": cold}.items():
            scores, users = groups[group], labels.groups[group]
            scores["coverage"] = coverage(items) if users.any() else None
            if artists is not None:
                scores["artist_precision"] = float(artists[users].mean()) if users.any() else None
        return {group: self._with_k(scores) for group, scores in groups.items()}

    def _recommended(self, lists: NDArray[np.int32], users: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Which of the release's items are in these users' lists."""
        known = len(self.checker.items)
        codes = lists.compress(users, axis=0).ravel()
        # An empty rank has the code -1, which indexes the spare last element.
        is_listed = np.zeros(max(known, codes.max(initial=0) + 1) + 1, dtype=bool)
        is_listed[codes] = True
        return is_listed[:known]

    def per_user(self, predictions: Predictions, board: str = "public") -> pl.DataFrame:
        """`user_id`, `hot` and a column for each metric, sorted by user."""
        labels = self.board_labels(board)
        lists = labels.recommendations(self.checked(predictions))
        values = self._metrics[board].per_user(labels.pairs.find(lists))
        if self._artists:
            values["artist_precision"] = self._artists[board].per_user(lists)
        return self.users(board).with_columns(pl.DataFrame(self._with_k(values)))

    def users(self, board: str = "public") -> pl.DataFrame:
        """`user_id` and `hot` for each of the board's users, sorted by user."""
        labels = self.board_labels(board)
        return pl.DataFrame(
            {USER: self.checker.users.ids.gather(labels.targets), "hot": labels.hot}
        )

    def lead_values(self, predictions: Predictions, board: str = "public") -> NDArray[np.float64]:
        """The leading metric for each of the board's users, sorted by user."""
        metric, hits = (
            self.manifest.metric,
            self.board_labels(board).hits(self.checked(predictions)),
        )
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
        labels = self.board_labels(board)
        hits = labels.hits(self.checked(predictions))
        name = (metric or self.manifest.metric).removesuffix(f"@{self.manifest.k}")
        estimate = self._metrics[board].estimates(hits, only=name)[name]
        if users is None:
            return estimate
        ids = users if isinstance(users, pl.Series) else pl.Series(list(users), strict=False)
        return estimate.among(np.isin(labels.targets, self.checker.users.index.codes(ids)))

    def estimates(self, predictions: Predictions, board: str = "public") -> dict[str, Estimate]:
        """Every metric but coverage, with its 95% interval over all the board's users."""
        labels = self.board_labels(board)
        lists = labels.recommendations(self.checked(predictions))
        estimates = self._metrics[board].estimates(labels.pairs.find(lists))
        if self._artists:
            estimates["artist_precision"] = estimate_mean(self._artists[board].per_user(lists))
        return self._with_k(estimates)

    def by_depth(
        self, source: SubmissionSource, board: str = "public", depths: Sequence[int] = DEPTHS
    ) -> pl.DataFrame:
        """A row of metrics over all users for each `depth`, from lists as long as the deepest."""
        labels = self.board_labels(board)
        hits, rows = labels.hits(self.checker.check(source, k=max(depths))), []
        for depth in depths:
            top_hits = Hits(*(values[hits.ranks <= depth] for values in hits))
            means = BoardMetrics(labels, depth, self.manifest.denominator).means(top_hits)
            rows.append({"depth": depth, **means["all"]})
        return pl.DataFrame(rows)

    def board_labels(self, name: str) -> BoardLabels:
        if name not in self._boards:
            raise KionError(f"There is no {name!r} board. Choose from: {', '.join(self._boards)}.")
        return self._boards[name]

    def checked(self, predictions: Predictions, lenient: bool = False) -> Submission:
        """As `check`, but a `Submission` for this release is returned as it is."""
        if not isinstance(predictions, Submission):
            return self.check(predictions, lenient)
        theirs, ours = predictions.checker, self.checker
        same_ids = theirs is ours or (
            theirs.users.ids.equals(ours.users.ids) and theirs.items.ids.equals(ours.items.ids)
        )
        if not same_ids or predictions.items.shape[1] != self.manifest.k:
            raise KionError("This submission was checked against another release.")
        return predictions

    def _with_k(self, values: dict) -> dict:
        return {f"{name}@{self.manifest.k}": value for name, value in values.items()}
