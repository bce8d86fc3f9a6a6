"""Turn a log into a competition folder."""

import operator
import secrets
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from kion_kit import hidden
from kion_kit.errors import KionError
from kion_kit.hidden import BOARD
from kion_kit.ids import ITEM, USER
from kion_kit.options import SplitOptions
from kion_kit.reading.log_source import PathOrFrame, as_path
from kion_kit.reading.own_split import for_test
from kion_kit.reading.source import Log, read_log
from kion_kit.release import Holdout, partition
from kion_kit.release.folder import KION_COLUMNS, RELEASE, write_release
from kion_kit.splitting.board_size import SMALL_BOARD, small_board_notice
from kion_kit.splitting.pseudonyms import SOURCE, IdMap, id_map, seed_of
from kion_kit.splitting.public_columns import (
    PublicColumns,
    check_publish,
    public_columns,
    with_needed_event_columns,
)
from kion_kit.splitting.publishing import (
    published_labels,
    refuse_empty,
    under_published_ids,
    with_label_items,
)
from kion_kit.splitting.summary import Summary, describe_parts
from kion_kit.splitting.window_check import check_windows
from kion_kit.support.files import refuse_existing, staged
from kion_kit.support.progress import progress
from kion_kit.support.threads import in_parallel

__all__ = ["SplitOptions", "Summary", "split"]

_SIMULATED = "This data is simulated: scores on it say nothing about real users."
_PUBLIC = "If this log is public, answers can still be looked up in it, whatever the ids."
_KION = "Scores are not comparable with Kion's published 0.1221, whose week is secret."
_REAL_USER_IDS = "--keep-ids publishes real user ids, whose order can tell a user's board."
_REAL_ITEM_IDS = (
    "Real item ids are published. If they are numbered by first appearance, the gaps between them "
    "tell which items are hidden. --hide-item-ids prevents that."
)


def split(source: PathOrFrame, out: str | Path, options: SplitOptions | None = None) -> Summary:
    """Write `release/` and `hidden/` into `out`, which appears whole or not at all."""
    out, options = Path(out), options or SplitOptions()
    refuse_existing(out)
    origin = options.secret_from
    secret = hidden.read_secret(origin) if origin else secrets.token_bytes(32)
    with staged(out) as draft:
        # A folder that cannot be written fails here, before the long work.
        draft.mkdir()
        holdout, summary, options = _cut_source(source, options, secret, out.resolve().name)
        with progress("Writing the competition"):
            users = id_map(holdout.release.users[USER], None if options.keep_ids else secret)
            items = id_map(holdout.release.items[ITEM], secret if options.hide_item_ids else None)
            hidden_ids = {USER: not options.keep_ids, ITEM: options.hide_item_ids}
            publish = partial(under_published_ids, holdout.release, users, items, hidden_ids)
            jobs = [
                lambda: write_release(publish(), draft / RELEASE),
                lambda: _write_hidden(holdout, users, items, options, secret, draft),
            ]
            in_parallel(operator.call, jobs)
    return summary


def _cut_source(
    source: PathOrFrame, options: SplitOptions, secret: bytes, folder_name: str
) -> tuple[Holdout, Summary, SplitOptions]:
    """The cut with the log's ids and the public columns, its summary, and the options to store."""
    with as_path(source) as path:
        log = read_log(path, options)
    whole = log.release
    if options.full_catalogue and log.catalogue is None:
        raise KionError("--full-catalogue needs an item table. Name one with --items.")
    check_publish(whole, log.roles, options.publish)
    narrowed = replace(
        with_needed_event_columns(whole, options.publish),
        manifest=whole.manifest.model_copy(update={"name": options.name or folder_name}),
    )
    with progress("Cutting the log"):
        if log.test is not None:
            boards = partition.divide_users(log.test, np.random.default_rng(seed_of(secret)))
            holdout = Holdout.of(*partition.by_events(narrowed, narrowed.interactions, boards))
        else:
            check_windows(whole, options.end)
            holdout = narrowed.holdout(seed_of(secret), options.end)
    refuse_empty(holdout.labels)
    release = holdout.release
    if options.full_catalogue and log.catalogue is not None:
        listed = pl.concat([log.catalogue, release.items[ITEM]])
        release = replace(release, items=whole.items.filter(pl.col(ITEM).is_in(listed.implode())))
    public = public_columns(whole, release, log.roles, options.publish)
    summary = _summary(log, holdout, options, public)
    return (
        replace(holdout, release=public.select(release)),
        summary,
        for_test(options, log.item_lists),
    )


def _summary(log: Log, holdout: Holdout, options: SplitOptions, public: PublicColumns) -> Summary:
    whole, parts = log.release, describe_parts(holdout)
    total = whole.interactions.height + (0 if log.test is None else log.test.height)
    time = whole.manifest.columns.time
    late = int((whole.interactions[time] >= options.end).sum()) if time and options.end else 0
    rare = total - late - sum(part.events for part in parts)
    dropped = {"from --end on": late, "of users or items with too few events": rare}
    notices = [*log.notices]
    if whole.manifest.simulated:
        notices.append(_SIMULATED)
    elif not log.is_release:
        notices.append(_PUBLIC)
    if whole.manifest.columns == KION_COLUMNS and not whole.manifest.simulated:
        notices.append(_KION)
    if (fewest := min(part.users for part in parts[1:])) < SMALL_BOARD:
        # A local holdout should keep the contest's rules, so no other split is suggested for it.
        may_differ = log.test is None and not log.is_release
        notices.append(small_board_notice(fewest, whole if may_differ else None, options.end))
    if options.keep_ids:
        notices.append(_REAL_USER_IDS)
    if not options.hide_item_ids:
        notices.append(_REAL_ITEM_IDS)
    return Summary(
        holdout.release.manifest,
        parts,
        log.roles,
        log.dropped | {why: count for why, count in dropped.items() if count},
        public.withheld,
        notices,
        item_columns=list(public.items.values())[1:],
        role_columns=log.role_columns,
        from_release=log.is_release,
    )


def _write_hidden(
    holdout: Holdout, users: IdMap, items: IdMap, options: SplitOptions, secret: bytes, out: Path
) -> None:
    items = with_label_items(items, holdout.labels, secret if options.hide_item_ids else None)
    hidden.write_labels(out, published_labels(holdout.labels, users, items))
    board = pl.lit(None, pl.String)
    if holdout.release.manifest.boards == "users":
        for name, events in holdout.hidden.items():
            on_board = pl.col(SOURCE).is_in(events[USER].unique().implode())
            board = pl.when(on_board).then(pl.lit(name)).otherwise(board)
    # Labels need no side table, and those files may be gone by the time of a correction.
    stored = options.model_dump_json(exclude={"users", "items", "secret_from"}, exclude_none=True)
    hidden.write_key(out, hidden.Key(secret, stored, users.with_columns(board.alias(BOARD)), items))
