"""What validation needs to cut a release at earlier times."""

from datetime import datetime

from kion_kit.release import Holdout, Release, partition
from kion_kit.release.labels import RATING, Labels, counts_as_hit, labels_of

__all__ = ["RATING", "Holdout", "Labels", "counts_as_hit", "cut_before", "labels_of"]


def cut_before(log: Release, end: datetime, back: int, windows: int) -> Holdout:
    """Train on all that is more than `back` windows before `end`, and hide the next `windows`."""
    return Holdout.of(*partition.by_windows(log, end, back, windows))
