"""The counts that several sections share, and the ways in which they all write numbers."""

from dataclasses import dataclass
from typing import Self, SupportsFloat

import numpy as np
import polars as pl
from matplotlib.ticker import EngFormatter

from kion_kit.ids import ITEM, USER
from kion_kit.release import Release
from kion_kit.release.tables import TITLE

EVENTS, NAME = "events", "name"


@dataclass(frozen=True)
class Facts:
    release: Release
    users: pl.DataFrame
    """`user_id` and `events`, for the users with events."""
    items: pl.DataFrame
    """`item_id` and `events`, for the items with events."""

    @classmethod
    def of(cls, release: Release) -> Self:
        users, items = (
            release.interactions.group_by(key).agg(pl.len().cast(pl.Int64).alias(EVENTS))
            for key in (USER, ITEM)
        )
        return cls(release, users, items)

    def top_items(self, count: int) -> pl.DataFrame:
        """Those with most events, in order, and with a `name` to show."""
        top = self.items.lazy().sort(EVENTS, ITEM, descending=[True, False]).head(count).collect()
        items = self.release.items.filter(pl.col(ITEM).is_in(top[ITEM].implode()))
        title = pl.col(TITLE) if TITLE in items.columns else pl.lit(None)
        titles = items.select(ITEM, title.cast(pl.String).alias(NAME))
        named = top.join(titles, on=ITEM, how="left", maintain_order="left")
        return named.with_columns(pl.col(NAME).fill_null(pl.format("item {}", ITEM)))


def distinct(keys: np.ndarray) -> np.ndarray:
    """As `np.unique`, whose hashing is many times slower than a sort on millions of integers."""
    keys = np.sort(keys)
    return keys[np.append(True, keys[1:] != keys[:-1])]


def percent(share: SupportsFloat) -> str:
    return f"{share:.2%}" if 0 < float(share) < 0.01 else f"{share:.1%}"


def short_counts() -> EngFormatter:
    """Axis ticks such as 500, 20k and 1.5M."""
    return EngFormatter(sep="")
