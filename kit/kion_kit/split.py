"""Turn a log into a competition folder, and rebuild its labels from a corrected log."""

import secrets
from dataclasses import replace
from pathlib import Path

import polars as pl

from kion_kit import conditions, hidden
from kion_kit.cutting import Holdout, Labels, cut, labels_of
from kion_kit.download import NAME
from kion_kit.errors import KionError
from kion_kit.files import refuse_existing, staged
from kion_kit.hidden import BOARD
from kion_kit.ids import ITEM, UNKNOWN, USER, IdIndex, typed_ids
from kion_kit.manifest import BOARDS
from kion_kit.options import SplitOptions
from kion_kit.progress import progress
from kion_kit.pseudonyms import SOURCE, id_map, renamed, seed_of, with_unpublished
from kion_kit.publishing import public_columns, source_id_columns, under_published_ids
from kion_kit.release import Release
from kion_kit.release_folder import MANIFEST, RELEASE, find_release, read_release, write_release
from kion_kit.side_tables import with_every_id
from kion_kit.source import Log, amended_release, read_log
from kion_kit.summary import Summary, describe_parts
from kion_kit.window_check import check_windows

__all__ = ["SplitOptions", "Summary", "relabel", "split"]


def split(source: str | Path, out: str | Path, options: SplitOptions | None = None) -> Summary:
    """Write `release/` and `hidden/` into `out`, which appears whole or not at all."""
    out, options = Path(out), options or SplitOptions()
    refuse_existing(out)
    secret = (
        hidden.read_secret(options.secret_from) if options.secret_from else secrets.token_bytes(32)
    )
    with staged(out) as draft:
        # A folder that cannot be written fails here, before the long work.
        draft.mkdir()
        holdout, summary = _cut_source(source, options, secret, out.resolve().name)
        with progress("Writing the competition"):
            release, labels, key = _with_published_ids(holdout, options, secret)
            del holdout
            write_release(release, draft / RELEASE)
            hidden.write_key(draft, key)
            hidden.write_labels(draft, labels)
    return summary


def _read(source: str | Path, options: SplitOptions) -> Log:
    folder = find_release(source)
    if options.rereads or not (folder and (folder / MANIFEST).exists()):
        return read_log(source, options)
    release = amended_release(source, options)
    users = with_every_id(release.users, release.interactions[USER].unique())
    items = with_every_id(release.items, release.interactions[ITEM].unique())
    return Log(replace(release, users=users, items=items), catalogue=release.items[ITEM])


def _cut_source(
    source: str | Path, options: SplitOptions, secret: bytes, folder_name: str
) -> tuple[Holdout, Summary]:
    """The cut with the log's own ids, and with only the columns that are to be published."""
    log = _read(source, options)
    whole = log.release
    if options.full_catalogue and log.catalogue is None:
        raise KionError("--full-catalogue needs an item table. Name one with --items.")
    event_columns, user_columns = public_columns(log, options)
    withheld = [
        *(name for name in whole.interactions.columns if name not in event_columns),
        *(name for name in whole.users.columns if name not in user_columns),
    ]
    rule = whole.manifest.label_where
    needed = {*event_columns, *(map(str.lower, conditions.columns_in(rule)) if rule else ())}
    manifest = whole.manifest.model_copy(update={"name": options.name or folder_name})
    events = whole.interactions.select(
        name for name in whole.interactions.columns if name in {*needed}
    )
    with progress("Cutting the log"):
        check_windows(whole, options.end)
        holdout = cut(
            replace(whole, manifest=manifest, interactions=events),
            seed=seed_of(secret),
            end=options.end,
        )
    _refuse_empty(holdout.labels)
    parts = describe_parts(holdout)
    release = holdout.release
    items = release.items
    if options.full_catalogue and log.catalogue is not None:
        items = whole.items.filter(
            pl.col(ITEM).is_in(pl.concat([log.catalogue, items[ITEM]]).implode())
        )
    release = replace(
        release,
        interactions=release.interactions.select(*event_columns).rename(event_columns),
        users=release.users.select(*user_columns).rename(user_columns),
        items=items,
    )
    late = {"from --end on": events.height - sum(part.events for part in parts)}
    summary = Summary(
        release.manifest,
        parts,
        log.roles,
        {why: count for why, count in (log.dropped | late).items() if count},
        [name for name in withheld if name not in source_id_columns(log)],
        [*log.notices, *_cautions(source, options, manifest.simulated)],
    )
    return replace(holdout, release=release), summary


def _cautions(source: str | Path, options: SplitOptions, simulated: bool) -> list[str]:
    if simulated:
        return ["This data is simulated: scores on it say nothing about real users."]
    cautions = [
        "If this log is public, answers can still be looked up in it, whatever the ids. Scores "
        "are not comparable with Kion's published 0.1221, whose week is secret."
    ]
    if str(source) == NAME:
        cautions[0] = cautions[0].replace("If this log is public,", "This log is public, so")
    if options.keep_ids:
        cautions.append("--keep-ids publishes real user ids, whose order can tell a user's board.")
    return cautions


def _refuse_empty(labels: Labels) -> None:
    for board, pairs in labels.items():
        if pairs.is_empty():
            raise KionError(
                f"The {board} board would have no labels: no hidden event of its users counts as "
                "a hit. Check the log, --label-where and --relevant-from."
            )


def _with_published_ids(
    holdout: Holdout, options: SplitOptions, secret: bytes
) -> tuple[Release, Labels, hidden.Key]:
    users = id_map(holdout.release.users[USER], None if options.keep_ids else secret)
    item_secret = secret if options.hide_item_ids else None
    items = id_map(holdout.release.items[ITEM], item_secret)
    release = under_published_ids(holdout.release, users, items, options.hide_item_ids)
    wanted = pl.concat([pairs[ITEM] for pairs in holdout.labels.values()])
    items = with_unpublished(items, wanted, item_secret)
    labels = _published_labels(holdout.labels, users, items)
    board = pl.lit(None, pl.String)
    if release.manifest.boards == "users":
        dealt = {name: events[USER].unique().implode() for name, events in holdout.hidden.items()}
        board = pl.coalesce(
            pl.when(pl.col(SOURCE).is_in(dealt[name])).then(pl.lit(name)) for name in dealt
        )
    stored = options.model_dump_json(
        exclude={"users", "items", "secret_from"}, exclude_defaults=True
    )
    return (
        release,
        labels,
        hidden.Key(secret, stored, users.with_columns(board.alias(BOARD)), items),
    )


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
    log = _read(source, options).release
    events = _respelled(_respelled(log.interactions, USER, key.users), ITEM, key.items)
    users = key.users.drop(BOARD)
    targets = key.users.filter(pl.col(USER).is_in(release.targets.implode()))
    events = events.filter(IdIndex(targets[SOURCE]).exact_codes(events[USER]) != UNKNOWN)
    items = with_unpublished(key.items, events[ITEM], key.secret if options.hide_item_ids else None)
    if manifest.holdout is not None:
        events = events.filter(_beyond_training(renamed(renamed(events, users), items), release))
    boards = {}
    for board in BOARDS:
        inside = events
        if manifest.boards == "users":
            dealt = IdIndex(targets.filter(pl.col(BOARD) == board)[SOURCE])
            inside = inside.filter(dealt.exact_codes(inside[USER]) != UNKNOWN)
        if period := manifest.periods.get(board):
            time = pl.col(str(log.manifest.columns.time))
            inside = inside.filter(time >= period.start, time < period.end)
        boards[board] = inside
    labels = labels_of(boards, log.manifest)
    _refuse_empty(labels)
    return _published_labels(labels, users, items)


def _respelled(events: pl.DataFrame, column: str, mapping: pl.DataFrame) -> pl.DataFrame:
    """Ids as the first log spelled them, where a spreadsheet has retyped them since."""
    ids, first = events[column], mapping[SOURCE]
    if ids.dtype == first.dtype == pl.Int64 or not ids.dtype.is_integer():
        return events
    codes = IdIndex(first).codes(ids)
    spelled = first.gather(codes.clip(0)).zip_with(pl.Series(codes != UNKNOWN), ids.cast(pl.String))
    return events.with_columns(typed_ids(spelled).alias(column))


def _beyond_training(events: pl.DataFrame, release: Release) -> pl.Series:
    """Which events the release does not hold. A pair's first occurrences are the ones it does."""
    pair = {ITEM: events[ITEM].dtype}
    held = release.interactions.cast(pair).group_by(USER, ITEM).agg(held=pl.len())
    counted = events.select(USER, ITEM).join(
        held, on=[USER, ITEM], how="left", maintain_order="left"
    )
    return counted.select(
        pl.int_range(pl.len()).over(USER, ITEM) >= pl.col("held").fill_null(0)
    ).to_series()
