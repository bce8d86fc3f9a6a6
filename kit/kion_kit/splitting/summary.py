"""What a split did, for the organiser."""

from dataclasses import dataclass

import polars as pl

from kion_kit.ids import ITEM, USER, IdIndex, distinct_ids
from kion_kit.manifest import Manifest, Period
from kion_kit.reading.roles import RoleColumn
from kion_kit.release import Holdout


@dataclass(frozen=True)
class Part:
    """Training, or one board. What training has no use for is None."""

    name: str
    period: Period | None
    events: int
    users: int
    items: int
    labels: int | None = None
    cold_share: float | None = None
    """Of its users, those with no training event."""
    new_item_share: float | None = None
    """Of its distinct items, those with no training event."""


@dataclass(frozen=True)
class Summary:
    manifest: Manifest
    parts: list[Part]
    roles: dict[str, str]
    """The source's column for each role."""
    dropped: dict[str, int]
    """How many rows were left out, by reason."""
    withheld: list[str]
    """Columns of the log and its side tables that are not in the release."""
    notices: list[str]
    item_columns: list[str]
    """Columns of the item table that are in the release."""
    role_columns: list[RoleColumn]
    """Each role's column, with its position and sample values."""
    from_release: bool
    """Whether a contest's release was split again, as participants do to validate their models."""


def describe_parts(holdout: Holdout) -> list[Part]:
    release, train = holdout.release, holdout.release.interactions
    periods, time = release.manifest.periods, release.manifest.columns.time
    hot = release.hot_users()
    seen = release.items[ITEM]
    span = None
    if periods and time:
        span = Period(start=train.select(pl.min(time)).item(), end=release.end)
    parts = [Part("train", span, train.height, len(hot), len(seen))]
    for board, events in holdout.hidden.items():
        users, items = distinct_ids(events[USER]), distinct_ids(events[ITEM])
        sizes = (events.height, len(users), len(items), holdout.labels[board].height)
        shares = (_share_outside(users, hot), _share_outside(items, seen))
        parts.append(Part(board, periods.get(board), *sizes, *shares))
    return parts


def _share_outside(ids: pl.Series, known: pl.Series) -> float:
    return 1 - int(IdIndex(known).has(ids).sum()) / max(1, len(ids))
