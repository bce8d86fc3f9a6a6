"""The parts of a release that checking and scoring need."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from kion_kit.ids import ITEM, USER
from kion_kit.manifest import Manifest


@dataclass(frozen=True)
class Roster:
    manifest: Manifest
    targets: pl.Series
    """The users that a submission must list, sorted."""
    hot: NDArray[np.bool_]
    """For each target: whether they have a training event."""
    item_counts: pl.DataFrame
    """Every published item, sorted, with its number of training events in `count`."""

    @classmethod
    def of(
        cls, manifest: Manifest, targets: pl.Series, events: pl.LazyFrame, items: pl.DataFrame
    ) -> Self:
        """Stream through `events`, which may be larger than memory."""
        seen = events.select(USER).join(targets.to_frame(USER).lazy(), on=USER, how="semi").unique()
        listed = items.lazy().select(ITEM, count=pl.lit(0, pl.UInt32))
        occurrences = pl.concat([listed, events.select(ITEM, count=pl.lit(1, pl.UInt32))])
        hot, counts = pl.collect_all(
            [seen, occurrences.group_by(ITEM).sum().sort(ITEM)], engine="streaming"
        )
        return cls(manifest, targets, targets.is_in(hot[USER].implode()).to_numpy(), counts)
