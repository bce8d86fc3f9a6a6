"""A competition's labels, rebuilt from a corrected log."""

from pathlib import Path

import polars as pl

from kion_kit import hidden
from kion_kit.cutting import Labels, labels_of
from kion_kit.hidden import BOARD
from kion_kit.ids import ITEM, UNKNOWN, USER, IdIndex
from kion_kit.manifest import BOARDS
from kion_kit.options import SplitOptions
from kion_kit.pseudonyms import SOURCE, renamed, with_unpublished
from kion_kit.publishing import published_labels, refuse_empty, with_label_items
from kion_kit.release import Release
from kion_kit.release_folder import read_release
from kion_kit.source import read_log


def relabel(competition: str | Path, source: str | Path) -> Labels:
    """The labels that a corrected log gives under the same secret, ids and options.

    The release stays as it is, so its targets and their boards do too: users whom nobody was
    asked about get no labels. Nothing is written.
    """
    key = hidden.read_key(competition)
    options = SplitOptions.model_validate_json(key.options)
    release = read_release(competition)
    manifest = release.manifest
    log = read_log(source, options).release
    events = _respelled(_respelled(log.interactions, USER, key.users), ITEM, key.items)
    users = key.users.drop(BOARD)
    targets = key.users.filter(IdIndex(release.targets).has(users[USER]))
    events = events.filter(IdIndex(targets[SOURCE]).has(events[USER]))
    item_secret = key.secret if options.hide_item_ids else None
    if manifest.holdout is not None:
        items = with_unpublished(key.items, events[ITEM], item_secret)
        events = events.filter(_beyond_training(renamed(renamed(events, users), items), release))
    boards = {}
    for board in BOARDS:
        inside = events
        if manifest.boards == "users":
            dealt = IdIndex(targets.filter(pl.col(BOARD) == board)[SOURCE])
            inside = inside.filter(dealt.has(inside[USER]))
        if period := manifest.periods.get(board):
            time = pl.col(str(log.manifest.columns.time))
            inside = inside.filter(time >= period.start, time < period.end)
        boards[board] = inside
    labels = labels_of(boards, log.manifest)
    refuse_empty(labels)
    return published_labels(labels, users, with_label_items(key.items, labels, item_secret))


def _respelled(events: pl.DataFrame, column: str, mapping: pl.DataFrame) -> pl.DataFrame:
    """Ids as the first log spelled them, where a spreadsheet has dropped their zeros since."""
    ids, first = events[column], mapping[SOURCE]
    if first.dtype != pl.String or ids.dtype == pl.String:
        return events
    codes = IdIndex(first).codes(ids)
    spelled = first.gather(codes.clip(0)).zip_with(pl.Series(codes != UNKNOWN), ids.cast(pl.String))
    return events.with_columns(spelled.alias(column))


def _beyond_training(events: pl.DataFrame, release: Release) -> pl.Series:
    """Which events the release does not hold. A pair's first occurrences are the ones it does."""
    held = release.interactions.cast({ITEM: events[ITEM].dtype}).group_by(USER, ITEM).len("held")
    counted = events.select(USER, ITEM).join(held, [USER, ITEM], "left", maintain_order="left")
    occurrence = pl.int_range(pl.len()).over(USER, ITEM)
    return counted.select(occurrence >= pl.col("held").fill_null(0)).to_series()
