"""What the sections of a report share: a board's users, their segments, and the scored lists."""

from dataclasses import dataclass

import numpy as np

from kion_kit.errors import KionError
from kion_kit.ids import USER
from kion_kit.release import Release
from kion_scorer.beyond_accuracy import BeyondAccuracy
from kion_scorer.checking import Submission
from kion_scorer.evaluation import Evaluator, Groups, Predictions
from kion_scorer.intervals import Estimate

_HISTORY_LENGTHS = {
    "cold": (0, 0),
    "1": (1, 1),
    "2–4": (2, 4),
    "5–19": (5, 19),
    "20–99": (20, 99),
    "100+": (100, np.inf),
}

Segments = dict[str, np.ndarray]
"""By name, which of the board's users belong to the segment. No segment is empty."""


@dataclass(frozen=True)
class ScoredLists:
    submission: Submission
    lead: Estimate
    """The leading metric, over all the board's users."""
    estimates: dict[str, Estimate]
    """Every metric that has an interval."""
    means: Groups
    """Every metric, including coverage and those beyond accuracy."""


class ReportedBoard:
    """One board of an evaluator, with the training events of its release."""

    def __init__(self, evaluator: Evaluator, release: Release, name: str) -> None:
        self.evaluator, self.release, self.name = evaluator, release, name
        self.metric = evaluator.manifest.metric_label
        self.labels = evaluator.board_labels(name)
        self.users = evaluator.users(name)
        if self.users.is_empty():
            raise KionError(f"The {name} board has no users, so there is nothing to report.")
        lengths = release.interactions.group_by(USER).len()
        lengths = self.users.join(lengths, on=USER, how="left", maintain_order="left")
        self.history_lengths = lengths["len"].fill_null(0).to_numpy()
        self._beyond_accuracy = BeyondAccuracy(evaluator, release)

    def score(self, predictions: Predictions) -> ScoredLists:
        submission = self.evaluator.checked(predictions)
        estimates = self.evaluator.estimates(submission, self.name)
        accuracy = self.evaluator.score_board(submission, self.name)
        means = self._beyond_accuracy.added_to(accuracy, submission, self.name)
        return ScoredLists(submission, estimates[self.metric], estimates, means)

    def by_history_length(self) -> Segments:
        lengths = self.history_lengths
        segments = {
            name: (shortest <= lengths) & (lengths <= longest)
            for name, (shortest, longest) in _HISTORY_LENGTHS.items()
        }
        return {name: members for name, members in segments.items() if members.any()}

    def segments(self) -> Segments:
        """All users, hot and cold ones, and then the hot ones by the length of their history."""
        return self.labels.distinct_groups() | self.by_history_length()
