"""Read, check, score and merge submissions."""

import importlib
from typing import TYPE_CHECKING

from kion_scorer.checking import Checker, Submission
from kion_scorer.errors import SubmissionError, TooLargeError
from kion_scorer.evaluation import Evaluator
from kion_scorer.merging import merge_submissions

if TYPE_CHECKING:
    from kion_scorer.scorer import Scorer

__all__ = [
    "Checker",
    "Evaluator",
    "Scorer",
    "Submission",
    "SubmissionError",
    "TooLargeError",
    "merge_submissions",
]


def __getattr__(name: str) -> type:
    # Imported by name and on demand, so that baselines never load the reader of `hidden/`.
    if name == "Scorer":
        scorer: type = importlib.import_module("kion_scorer.scorer").Scorer
        return scorer
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
