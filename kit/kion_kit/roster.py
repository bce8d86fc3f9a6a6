"""The little of a release that checking and scoring need."""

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
    """Beside `targets`: whether each has a training event."""
    item_counts: pl.DataFrame
    """Every published item, sorted, with its number of training events in `count`."""

    @classmethod
    def of(
        cls, manifest: Manifest, targets: pl.Series, events: pl.LazyFrame, items: pl.DataFrame
    ) -> Self:
        """Stream through `events`, which may be larger than memory."""
        seen = events.select(USER).join(targets.to_frame(USER).lazy(), on=USER, how="semi").unique()
        hot, counts = pl.collect_all([seen, count_items(events, items)], engine="streaming")
        return cls(manifest, targets, targets.is_in(hot[USER].implode()).to_numpy(), counts)


def count_items(events: pl.LazyFrame, items: pl.DataFrame) -> pl.LazyFrame:
    counts = events.group_by(ITEM).agg(count=pl.len())
    catalogue = counts.join(items.lazy().select(ITEM), on=ITEM, how="full", coalesce=True)
    return catalogue.with_columns(pl.col("count").fill_null(0)).sort(ITEM)
