"""The evaluator of a competition folder, and the only module here that reads `hidden/`."""

from pathlib import Path
from typing import Self

from kion_kit.hidden import read_labels
from kion_kit.release_folder import read_roster
from kion_scorer.evaluation import Evaluator


class Scorer(Evaluator):
    @classmethod
    def load(cls, competition: str | Path) -> Self:
        labels = read_labels(Path(competition))
        return cls(read_roster(competition), labels)
