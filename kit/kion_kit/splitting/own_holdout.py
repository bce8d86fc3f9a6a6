"""The organiser's own split as one holdout, on which a backtest scores models."""

from dataclasses import replace

import polars as pl

from kion_kit.ids import ITEM, USER
from kion_kit.reading.source import Log
from kion_kit.release import Holdout, partition
from kion_kit.splitting.pseudonyms import id_map, renamed, with_unpublished
from kion_kit.splitting.public_columns import check_publish, public_columns
from kion_kit.splitting.publishing import published_labels, refuse_empty, under_published_ids


def own_holdout(
    log: Log, publish: tuple[str, ...] = (), seed: int = 0, board: str = "public"
) -> tuple[Holdout, list[str]]:
    """A log that was read with `--test`, as participants would get it, and the withheld columns.

    All test users are on the one `board`. Users and items have pseudonyms, which `seed` decides.
    """
    assert log.test is not None
    check_publish(log.release, log.roles, publish)
    holdout = Holdout.of(
        *partition.by_events(log.release, log.release.interactions, {board: log.test})
    )
    refuse_empty(holdout.labels)
    public = public_columns(log.release, holdout.release, log.roles, publish)
    release, secret = public.select(holdout.release), str(seed).encode()
    users, items = id_map(release.users[USER], secret), id_map(release.items[ITEM], secret)
    items = with_unpublished(items, log.test[ITEM], secret)
    published = under_published_ids(release, users, items, hidden_ids={USER: True, ITEM: True})
    # For writing, the columns were narrowed. A release in memory has the types of a loaded one.
    types = pl.Schema({USER: pl.Int64(), ITEM: pl.Int64(), **release.manifest.columns.types()})
    return Holdout(
        replace(published, interactions=published.interactions.cast(types)),
        published_labels(holdout.labels, users, items),
        {board: renamed(renamed(holdout.hidden[board], users), items)},
    ), public.withheld
