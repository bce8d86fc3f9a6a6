"""What the overview and the data page say of a release. Nothing here reads `hidden/`."""

import threading
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import polars as pl

from kion_kit.errors import KionError
from kion_kit.release.folder import SAMPLE, read_roster
from kion_kit.support.translation import _
from kion_server.errors import Unavailable

TABLES = ("interactions.csv", "users.csv", "items.csv", SAMPLE)
PREVIEW_ROWS = 3

_reading = threading.Lock()


@dataclass(frozen=True)
class ReleaseFacts:
    targets: int
    cold_targets: int
    """Target users who have no training event."""
    items: int
    previews: dict[str, pl.DataFrame]
    """By file name, the first rows of each table as text."""


def release_facts(release: Path, stamp: str) -> ReleaseFacts:
    """`stamp` changes when the release does. Counting reads the whole log, so it is done once."""
    with _reading:
        try:
            return _read(release, stamp)
        except (KionError, pl.exceptions.PolarsError) as error:
            # The cause names a path on the server.
            raise Unavailable(_("The data cannot be read. Tell the organiser.")) from error


@lru_cache(maxsize=256)
def _read(release: Path, stamp: str) -> ReleaseFacts:
    roster = read_roster(release)
    previews = {
        name: pl.scan_csv(path, infer_schema=False, glob=False).head(PREVIEW_ROWS).collect()
        for name in TABLES
        if (path := release / name).is_file() and not path.is_symlink()
    }
    cold = int((~roster.hot).sum())
    return ReleaseFacts(len(roster.targets), cold, roster.item_counts.height, previews)
