"""A release in memory: training events, side tables, target users and the rules."""

from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from kion_kit.ids import USER, distinct_ids
from kion_kit.manifest import Manifest
from kion_kit.release.roster import Roster

if TYPE_CHECKING:
    import pandas as pd

TITLE = "title"


class PandasTables(NamedTuple):
    interactions: "pd.DataFrame"
    users: "pd.DataFrame"
    items: "pd.DataFrame"
    targets: "pd.Series"


@dataclass(frozen=True)
class ReleaseTables:
    """Ids are Int64 or text, alike in every table. The time column is Datetime("ms"), in UTC with
    no zone. `users` and `items` have one row per id, and may have the id column alone.
    """

    manifest: Manifest
    interactions: pl.DataFrame
    users: pl.DataFrame
    items: pl.DataFrame
    targets: pl.Series
    """The users that a submission must list, sorted."""

    @property
    def end(self) -> datetime:
        """When training ends: the first board's start, or the midnight after the last event."""
        if self.manifest.periods:
            return min(period.start for period in self.manifest.periods.values())
        assert self.manifest.columns.time is not None
        last: datetime = self.interactions.select(pl.max(self.manifest.columns.time)).item()
        return datetime.combine(last.date() + timedelta(days=1), time())

    def roster(self) -> Roster:
        """What checking and scoring need of this release."""
        return Roster.of(self.manifest, self.targets, self.interactions.lazy(), self.items)

    def to_pandas(self) -> PandasTables:
        """The same tables as pandas frames: `interactions, users, items, targets = ...`."""
        return PandasTables(
            self.interactions.to_pandas(),
            self.users.to_pandas(),
            self.items.to_pandas(),
            self.targets.to_pandas(),
        )

    def hot_users(self) -> pl.Series:
        """The users with at least one training event, sorted."""
        return distinct_ids(self.interactions[USER])
