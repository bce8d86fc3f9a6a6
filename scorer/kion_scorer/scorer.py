"""The evaluator of a competition folder, and the only module here that reads `hidden/`."""

from pathlib import Path
from typing import Self

import polars as pl

from kion_kit.errors import KionError
from kion_kit.hidden import read_labels
from kion_kit.ids import ITEM
from kion_kit.release.folder import RELEASE, SAMPLE, read_roster
from kion_scorer.artists import ARTIST
from kion_scorer.evaluation import Evaluator


class Scorer(Evaluator):
    @classmethod
    def load(cls, competition: str | Path) -> Self:
        if Path(competition, SAMPLE).is_file():
            raise KionError(
                f"{competition} is a release, and a release has no labels. Name the folder that "
                "`kion split` made. If you are a participant, cut a local holdout with "
                f"`kion split {competition} --out local`, make your lists from local/release, "
                "and score them against `local`."
            )
        labels = read_labels(Path(competition))
        roster = read_roster(competition)
        items = pl.scan_csv(Path(competition, RELEASE, "items.csv"), infer_schema=False, glob=False)
        has_artists = ARTIST in items.collect_schema()
        return cls(roster, labels, items.select(ITEM, ARTIST).collect() if has_artists else None)
