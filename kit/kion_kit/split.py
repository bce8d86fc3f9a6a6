"""Turn a log into a competition folder, and rebuild its labels from a corrected log."""

import operator
import secrets
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from kion_kit import conditions, hidden
from kion_kit.cutting import Holdout, Labels, cut, labels_of
from kion_kit.errors import KionError
from kion_kit.files import refuse_existing, staged
from kion_kit.hidden import BOARD
from kion_kit.ids import ITEM, UNKNOWN, USER, IdIndex
from kion_kit.manifest import BOARDS
from kion_kit.options import SplitOptions
from kion_kit.progress import progress
from kion_kit.pseudonyms import SOURCE, id_map, renamed, seed_of, with_unpublished
from kion_kit.publishing import public_columns, source_id_columns, under_published_ids
from kion_kit.release import Release
from kion_kit.release_folder import RELEASE, read_release, write_release
from kion_kit.source import Log, read_log
from kion_kit.summary import Summary, describe_parts
from kion_kit.threads import in_parallel
from kion_kit.window_check import check_windows

__all__ = ["SplitOptions", "Summary", "relabel", "split"]

_SIMULATED = "This data is simulated: scores on it say nothing about real users."
_PUBLIC = (
    "If this log is public, answers can still be looked up in it, whatever the ids. "
    "Scores are not comparable with Kion's published 0.1221, whose week is secret."
)
_REAL_IDS = "--keep-ids publishes real user ids, whose order can tell a user's board."


def split(source: str | Path, out: str | Path, options: SplitOptions | None = None) -> Summary:
    """Write `release/` and `hidden/` into `out`, which appears whole or not at all."""
    out, options = Path(out), options or SplitOptions()
    refuse_existing(out)
    origin = options.secret_from
    secret = hidden.read_secret(origin) if origin else secrets.token_bytes(32)
    with staged(out) as draft:
        # A folder that cannot be written fails here, before the long work.
        draft.mkdir()
        holdout, summary = _cut_source(source, options, secret, out.resolve().name)
        with progress("Writing the competition"):
            users = id_map(holdout.release.users[USER], None if options.keep_ids else secret)
            items = id_map(holdout.release.items[ITEM], secret if options.hide_item_ids else None)
            jobs = [
                partial(_write_release, holdout.release, users, items, options, draft),
                partial(_write_hidden, holdout, users, items, options, secret, draft),
            ]
            in_parallel(operator.call, jobs)
    return summary


def _cut_source(
    source: str | Path, options: SplitOptions, secret: bytes, folder_name: str
) -> tuple[Holdout, Summary]:
    """The cut with the log's own ids, and with only the columns that are to be published."""
    log = read_log(source, options)
    whole = log.release
    if options.full_catalogue and log.catalogue is None:
        raise KionError("--full-catalogue needs an item table. Name one with --items.")
    event_columns, user_columns = public_columns(log, options)
    rule = whole.manifest.label_where
    needed = {*event_columns, *(conditions.columns_of(whole.interactions, rule) if rule else ())}
    narrowed = replace(
        whole,
        manifest=whole.manifest.model_copy(update={"name": options.name or folder_name}),
        interactions=whole.interactions.drop(set(whole.interactions.columns) - needed),
    )
    with progress("Cutting the log"):
        check_windows(whole, options.end)
        holdout = cut(narrowed, seed=seed_of(secret), end=options.end)
    _refuse_empty(holdout.labels)
    summary = _summary(log, holdout, options, {*event_columns}, {*user_columns})
    release, items = holdout.release, holdout.release.items
    if options.full_catalogue and log.catalogue is not None:
        listed = pl.concat([log.catalogue, items[ITEM]])
        items = whole.items.filter(pl.col(ITEM).is_in(listed.implode()))
    release = replace(
        release,
        interactions=release.interactions[list(event_columns)].rename(event_columns),
        users=release.users[list(user_columns)].rename(user_columns),
        items=items,
    )
    return replace(holdout, release=release), summary


def _summary(
    log: Log, holdout: Holdout, options: SplitOptions, of_events: set[str], of_users: set[str]
) -> Summary:
    whole, parts = log.release, describe_parts(holdout)
    late = whole.interactions.height - sum(part.events for part in parts)
    shown = of_events | source_id_columns(log)
    withheld = [name for name in whole.interactions.columns if name not in shown]
    withheld += [name for name in whole.users.columns if name not in of_users]
    notices = [*log.notices, _SIMULATED if whole.manifest.simulated else _PUBLIC]
    return Summary(
        holdout.release.manifest,
        parts,
        log.roles,
        log.dropped | ({"from --end on": late} if late else {}),
        withheld,
        [*notices, _REAL_IDS] if options.keep_ids else notices,
    )


def _refuse_empty(labels: Labels) -> None:
    for board, pairs in labels.items():
        if pairs.is_empty():
            raise KionError(
                f"The {board} board would have no labels: no hidden event of its users counts as "
                "a hit. Check the log, --label-where and --relevant-from."
            )


def _write_release(
    release: Release, users: pl.DataFrame, items: pl.DataFrame, options: SplitOptions, out: Path
) -> None:
    write_release(under_published_ids(release, users, items, options.hide_item_ids), out / RELEASE)


def _write_hidden(
    holdout: Holdout,
    users: pl.DataFrame,
    items: pl.DataFrame,
    options: SplitOptions,
    secret: bytes,
    out: Path,
) -> None:
    items = _with_label_items(items, holdout.labels, secret if options.hide_item_ids else None)
    hidden.write_labels(out, _published_labels(holdout.labels, users, items))
    board = pl.lit(None, pl.String)
    if holdout.release.manifest.boards == "users":
        for name, events in holdout.hidden.items():
            dealt = pl.col(SOURCE).is_in(events[USER].unique().implode())
            board = pl.when(dealt).then(pl.lit(name)).otherwise(board)
    # Labels need no side table, and those files may be gone by the time of a correction.
    stored = options.model_dump_json(exclude={"users", "items", "secret_from"}, exclude_none=True)
    hidden.write_key(out, hidden.Key(secret, stored, users.with_columns(board.alias(BOARD)), items))


def _with_label_items(items: pl.DataFrame, labels: Labels, secret: bytes | None) -> pl.DataFrame:
    return with_unpublished(items, pl.concat([pairs[ITEM] for pairs in labels.values()]), secret)


def _published_labels(labels: Labels, users: pl.DataFrame, items: pl.DataFrame) -> Labels:
    return {
        board: renamed(renamed(pairs, users), items).sort(USER, ITEM)
        for board, pairs in labels.items()
    }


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
    _refuse_empty(labels)
    return _published_labels(labels, users, _with_label_items(key.items, labels, item_secret))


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
