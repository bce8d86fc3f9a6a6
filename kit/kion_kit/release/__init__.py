"""What participants get, how it is stored, and how a log is cut into it."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Self

from kion_kit.release import partition
from kion_kit.release.folder import read_tables
from kion_kit.release.labels import HiddenEvents, Labels, labels_of
from kion_kit.release.tables import ReleaseTables


class Release(ReleaseTables):
    """A log with its rules. A raw log is one too: it has no targets until it is cut."""

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a release folder, a competition folder's `release/`, or `kion`, the real data."""
        return cls(**vars(read_tables(path)))

    def holdout(self, seed: int = 0, end: datetime | None = None) -> "Holdout":
        """Cut this release as the organiser cut the log, keeping its ids, to score locally."""
        return Holdout.of(*partition.by_manifest(self, seed, end))


@dataclass(frozen=True)
class Holdout:
    release: Release
    labels: Labels
    hidden: HiddenEvents

    @classmethod
    def of(cls, release: Release, hidden: HiddenEvents) -> Self:
        return cls(release, labels_of(hidden, release.manifest), hidden)


def cut_before(log: Release, end: datetime, back: int, windows: int) -> Holdout:
    """Train on all that is more than `back` windows before `end`, and hide the next `windows`."""
    return Holdout.of(*partition.by_windows(log, end, back, windows))
