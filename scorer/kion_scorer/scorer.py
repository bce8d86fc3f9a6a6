"""The evaluator of a competition folder, and the only module here that reads `hidden/`."""

from pathlib import Path
from typing import Self

import polars as pl

from kion_kit.hidden import read_labels
from kion_kit.ids import ITEM
from kion_kit.release.folder import RELEASE, read_roster
from kion_scorer.artists import ARTIST
from kion_scorer.evaluation import Evaluator


class Scorer(Evaluator):
    @classmethod
    def load(cls, competition: str | Path) -> Self:
        labels = read_labels(Path(competition))
        roster = read_roster(competition)
        items = pl.scan_csv(Path(competition, RELEASE, "items.csv"), infer_schema=False, glob=False)
        has_artists = ARTIST in items.collect_schema()
        return cls(roster, labels, items.select(ITEM, ARTIST).collect() if has_artists else None)
