"""What of a cut log is published: which columns, under which ids, in which order."""

from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from kion_kit.columns import listed, plain_name
from kion_kit.cutting import TITLE
from kion_kit.errors import KionError
from kion_kit.ids import ITEM, USER, IdIndex
from kion_kit.options import SplitOptions
from kion_kit.pseudonyms import renamed
from kion_kit.release import Release
from kion_kit.source import Log

KION_USER_COLUMNS = ("age", "income", "sex", "kids_flg")


def public_columns(log: Log, options: SplitOptions) -> tuple[dict[str, str], dict[str, str]]:
    """For the log and for the user table: each column to publish, and its name there."""
    release = log.release
    events, users = release.interactions.columns, release.users.columns
    usual = [USER, ITEM, *release.manifest.columns.types()]
    profile = [USER, *KION_USER_COLUMNS, *([TITLE] if release.manifest.holdout else [])]
    asked = {plain_name(name): name.strip() for name in options.publish if name.strip()}
    for name in asked:
        if name in source_id_columns(log):
            raise KionError(f"--publish: {name!r} holds real ids. To show them, use --keep-ids.")
        if name not in events + users + release.items.columns:
            raise KionError(
                f"--publish: there is no column {name!r}. There are {listed(events + users[1:])}."
            )
    return (
        {
            name: name if name in usual else asked[name]
            for name in events
            if name in [*usual, *asked]
        },
        {
            name: name if name in profile else asked[name]
            for name in users
            if name in [*profile, *asked]
        },
    )


def source_id_columns(log: Log) -> set[str]:
    return {log.roles.get("user", USER), log.roles.get("item", ITEM)} - {USER, ITEM}


def under_published_ids(
    release: Release, users: pl.DataFrame, items: pl.DataFrame, items_hidden: bool
) -> Release:
    """Every table sorted by published id, because the order of a log can follow its real ids.

    A user's events are in order of time or position, and then as the log had them.
    """
    events = renamed(renamed(release.interactions, users), items)
    user_table = renamed(release.users, users).sort(USER)
    columns = release.manifest.columns
    within = [name for name in (columns.time, columns.position) if name]
    keys = [
        events[name].to_physical().fill_null(strategy="max").fill_null(0).to_numpy()
        for name in within
    ]
    if items_hidden:
        keys.append(events[ITEM].to_numpy())
    order = _stable_order([IdIndex(user_table[USER]).exact_codes(events[USER]), *keys])
    return replace(
        release,
        interactions=events[order],
        users=user_table,
        items=renamed(release.items, items).sort(ITEM),
        targets=renamed(release.targets.to_frame(USER), users)[USER].sort(),
    )


def _stable_order(keys: list[NDArray[np.integer]]) -> NDArray[np.integer]:
    """As `np.lexsort(keys[::-1])`, several times as fast: NumPy sorts plain integers with SIMD."""
    rows = len(keys[0])
    bits = rows.bit_length()
    order = np.arange(rows, dtype=np.uint32)
    for key in reversed(keys):
        low = int(key.min())
        packed = key[order].astype(np.int64, copy=False)
        if (int(key.max()) - low).bit_length() + bits > 63:
            order = order[packed.argsort(kind="stable")]
            continue
        packed -= low
        packed <<= bits
        packed |= np.arange(rows, dtype=np.uint32)
        packed.sort()
        packed &= (1 << bits) - 1
        order = order[packed]
    return order
