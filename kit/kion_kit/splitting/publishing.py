"""How a cut log is published: under which ids, and in which order."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from kion_kit.errors import KionError
from kion_kit.ids import ITEM, USER, IdIndex, distinct_ids
from kion_kit.parsing import conditions
from kion_kit.parsing.times import are_dates
from kion_kit.parsing.values import typed
from kion_kit.release import Release
from kion_kit.release.labels import Labels
from kion_kit.splitting.pseudonyms import IdMap, renamed, with_unpublished
from kion_kit.support.threads import in_parallel


def under_published_ids(
    release: Release, users: IdMap, items: IdMap, hidden_ids: dict[str, bool]
) -> Release:
    """Every table sorted by published id, because the order of a log can follow its real ids."""
    manifest, rule = release.manifest, release.manifest.label_where
    # A `--label-where` on real ids would name them, and would pick wrong rows by pseudonym.
    if rule and any(hidden_ids.get(name.lower()) for name in conditions.columns_in(rule)):
        manifest = manifest.model_copy(update={"label_where": None})
    return Release(
        manifest,
        interactions=_published_events(release, users, items, hidden_ids[ITEM]),
        users=renamed(release.users, users).sort(USER),
        items=renamed(release.items, items).sort(ITEM),
        targets=renamed(release.targets.to_frame(USER), users)[USER].sort(),
    )


def refuse_empty(labels: Labels) -> None:
    for board, pairs in labels.items():
        if pairs.is_empty():
            raise KionError(
                f"The {board} board would have no labels: no hidden event of its users counts as "
                "a hit. Check the log and the filters, such as --label-where and --relevant-from."
            )


def with_label_items(items: IdMap, labels: Labels, secret: bytes | None) -> IdMap:
    return with_unpublished(items, pl.concat([pairs[ITEM] for pairs in labels.values()]), secret)


def published_labels(labels: Labels, users: IdMap, items: IdMap) -> Labels:
    return {
        board: renamed(renamed(pairs, users), items).sort(USER, ITEM)
        for board, pairs in labels.items()
    }


def _published_events(
    release: Release, users: IdMap, items: IdMap, items_hidden: bool
) -> pl.DataFrame:
    """A user's events are in order of time and position, and then as the log had them."""
    maps, roles = {USER: users, ITEM: items}, release.manifest.columns

    def published(column: pl.Series) -> pl.Series:
        if column.name in maps:
            column = renamed(column.to_frame(), maps[column.name]).to_series()
        elif column.dtype.is_float():
            column = typed(column)
        # A split's memory peaks here, with two more copies of the log, so they are kept narrow.
        return (column.shrink_dtype() if column.dtype.is_integer() else column).rechunk()

    events = pl.DataFrame(in_parallel(published, release.interactions))
    keys = (USER, roles.time, roles.position, ITEM if items_hidden else None)
    order = pl.Series(_stable_order([_sortable(events[key]) for key in keys if key]))
    return pl.DataFrame([events.drop_in_place(name).gather(order) for name in events.columns])


def _sortable(column: pl.Series) -> NDArray[np.integer]:
    if column.dtype == pl.String:
        return IdIndex(distinct_ids(column)).exact_codes(column)
    if column.dtype == pl.Datetime and are_dates(column):
        column = column.cast(pl.Date)
    return column.to_physical().fill_null(strategy="max").fill_null(0).to_numpy()


def _stable_order(keys: list[NDArray[np.integer]]) -> NDArray[np.uint32]:
    """As `np.lexsort(keys[::-1])`, several times as fast: NumPy sorts plain integers with SIMD.

    Each pass sorts as many keys as fit into one integer above the row number, last keys first.
    """
    rows = np.arange(len(keys[0]), dtype=np.uint32)
    order, keys = rows, list(keys)
    while keys:
        packed, used = rows.astype(np.int64), len(rows).bit_length()
        if used + _bits(keys[-1]) > 63:
            order = order[keys.pop()[order].argsort(kind="stable")]
            continue
        while keys and used + (bits := _bits(keys[-1])) <= 63:
            key = keys.pop()
            shifted = np.subtract(key if order is rows else key[order], key.min(), dtype=np.int64)
            packed |= np.left_shift(shifted, used, out=shifted)
            used += bits
        packed.sort()
        packed &= (1 << len(rows).bit_length()) - 1
        order = packed.astype(np.uint32) if order is rows else order[packed]
    return order


def _bits(key: NDArray[np.integer]) -> int:
    return (int(key.max()) - int(key.min())).bit_length()
