"""The counts that several sections share, and the ways in which they all write numbers."""

from dataclasses import dataclass
from typing import Self, SupportsFloat

import polars as pl
from matplotlib.ticker import EngFormatter

from kion_kit.cutting import TITLE
from kion_kit.ids import ITEM, USER
from kion_kit.release import Release

EVENTS, NAME = "events", "name"


@dataclass(frozen=True)
class Facts:
    release: Release
    users: pl.DataFrame
    """`user_id` and `events`, for the users with events."""
    items: pl.DataFrame
    """`item_id`, `events` and a `name` to show, most events first."""

    @classmethod
    def of(cls, release: Release) -> Self:
        users, items = (
            release.interactions.group_by(key).agg(pl.len().cast(pl.Int64).alias(EVENTS))
            for key in (USER, ITEM)
        )
        title = pl.col(TITLE) if TITLE in release.items.columns else pl.lit(None)
        titles = release.items.select(ITEM, title.cast(pl.String).alias(NAME))
        items = (
            items.join(titles, on=ITEM, how="left")
            .with_columns(pl.col(NAME).fill_null(pl.format("item {}", ITEM)))
            .sort(EVENTS, ITEM, descending=[True, False])
        )
        return cls(release, users, items)


def percent(share: SupportsFloat) -> str:
    return f"{share:.2%}" if 0 < float(share) < 0.01 else f"{share:.1%}"


def short_counts() -> EngFormatter:
    """Axis ticks such as 500, 20k and 1.5M."""
    return EngFormatter(sep="")
