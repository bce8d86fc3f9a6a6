"""How large a release is, and what is known of its users and items."""

import polars as pl

from kion_kit.ids import ITEM, USER
from kion_kit.report.facts import Facts, distinct, percent
from kion_kit.report.page import Section

# Users, items with events, and events. Each of these logs has one event for a user and an item.
PUBLIC_LOGS = {
    "Kion": (962_179, 15_706, 5_476_251),
    "MovieLens-25M": (162_541, 59_047, 25_000_095),
    "Netflix Prize": (480_189, 17_770, 100_480_507),
}
_LISTED_COLUMNS = 40


def size(facts: Facts) -> Section:
    release, manifest = facts.release, facts.release.manifest
    events = release.interactions
    pairs = len(distinct(events[[USER, ITEM]].hash_rows().to_numpy()))
    rows = [_size_row("This release", facts.users.height, facts.items.height, events.height, pairs)]
    rows += [_size_row(name, *counts, pairs=counts[-1]) for name, counts in PUBLIC_LOGS.items()]
    span = ""
    if manifest.columns.time:
        times = events[manifest.columns.time].cast(pl.Date)
        span = f" from {times.min()!s} to {times.max()!s}"
    repeats = percent(1 - pairs / events.height)
    return Section(
        "Size",
        f"Training holds {events.height:,} events{span}. "
        + (f"Of these, {repeats} repeat a user's item. " if pairs < events.height else "")
        + f"A submission lists {manifest.k} items for each of {len(release.targets):,} target "
        f"users, and is scored by {manifest.metric_label}.",
        pl.DataFrame(rows),
        "Density is the share of all user and item pairs that have an event; sparsity is the rest.",
    )


def _size_row(name: str, users: int, items: int, events: int, pairs: int) -> dict[str, object]:
    density = pairs / (users * items)
    return {
        "log": name,
        "users": users,
        "items": items,
        "events": events,
        "events per user": f"{events / users:,.1f}",
        "events per item": f"{events / items:,.1f}",
        "density": f"{density:.4%}",
        "sparsity": f"{1 - density:.4%}",
    }


def features(facts: Facts) -> Section:
    release = facts.release
    everyone = pl.concat([release.users[USER], facts.users[USER], release.targets]).unique()
    catalogue = pl.concat([release.items[ITEM], facts.items[ITEM]]).unique()
    overlaps = [
        _overlap("users", everyone, release.users, facts.users[USER]),
        _overlap("target users", release.targets, release.users, facts.users[USER]),
        _overlap("items", catalogue, release.items, facts.items[ITEM]),
    ]
    columns = [
        {
            "table": name,
            "column": column.name,
            "filled": percent(column.count() / max(1, table.height)),
            "distinct values": column.drop_nulls().n_unique(),
        }
        for name, table, key in (("users", release.users, USER), ("items", release.items, ITEM))
        for column in table.drop(key).get_columns()[:_LISTED_COLUMNS]
    ]
    return Section(
        "Features and events",
        "A user or an item has features if any column of its row in users.csv or items.csv is "
        "filled. One with features alone can be served by content; one with neither, only by "
        "popularity.",
        pl.DataFrame(overlaps),
        pl.DataFrame(columns) if columns else "This release has no user or item features.",
    )


def _overlap(name: str, ids: pl.Series, table: pl.DataFrame, active: pl.Series) -> dict[str, str]:
    key = active.name
    described = table.filter(pl.any_horizontal(False, pl.exclude(key).is_not_null()))[key]
    has_features, has_events = ids.is_in(described.implode()), ids.is_in(active.implode())
    cases = {
        "both": has_features & has_events,
        "events only": ~has_features & has_events,
        "features only": has_features & ~has_events,
        "neither": ~has_features & ~has_events,
    }
    return {"": name} | {
        case: f"{fits.sum():,} ({percent(fits.sum() / max(1, len(ids)))})"
        for case, fits in cases.items()
    }
