"""Divide a log's events between training and the boards, by time or by holding items out."""

from dataclasses import replace
from datetime import datetime
from typing import TypeVar

import numpy as np
import polars as pl

from kion_kit.errors import KionError
from kion_kit.ids import ITEM, USER, among, distinct_ids
from kion_kit.manifest import BOARDS, HoldoutRule, Manifest, Period
from kion_kit.release.labels import HiddenEvents, with_eligibility
from kion_kit.release.tables import TITLE, ReleaseTables

T = TypeVar("T", bound=ReleaseTables)


def by_manifest(log: T, seed: int, end: datetime | None) -> tuple[T, HiddenEvents]:
    """Cut as the manifest says. `seed` decides every random choice, so a contest's is secret."""
    manifest = log.manifest
    random = np.random.default_rng(seed)
    if manifest.holdout is not None:
        train, events, users = _hold_items_out(log, manifest.holdout, random)
        return by_events(replace(log, users=users), train, divide_users(events, random))
    release, hidden = by_windows(log, end or log.end, manifest.horizons, manifest.horizons)
    if manifest.boards == "weeks":
        return release, hidden
    periods = dict.fromkeys(BOARDS, release.manifest.periods["public"])
    rules = manifest.model_copy(update={"periods": periods})
    return replace(release, manifest=rules), divide_users(hidden["public"], random)


def by_windows(log: T, end: datetime, back: int, windows: int) -> tuple[T, HiddenEvents]:
    """The first hidden window starts `back` windows before `end`. A second one is `private`.

    Every edge is counted from `end`, since a month back from 31 March and forward again is the
    28th or 29th.
    """
    manifest = log.manifest
    edges = [manifest.length.shift(end, window - back) for window in range(windows + 1)]
    assert manifest.columns.time is not None
    time = pl.col(manifest.columns.time)
    periods = {
        board: Period(start=opens, end=closes)
        for board, opens, closes in zip(BOARDS, edges, edges[1:], strict=False)
    }
    hidden = {
        board: log.interactions.filter(time >= period.start, time < period.end)
        for board, period in periods.items()
    }
    dated = replace(log, manifest=manifest.model_copy(update={"periods": periods}))
    return by_events(dated, log.interactions.filter(time < edges[0]), hidden)


def by_events(log: T, train: pl.DataFrame, hidden: HiddenEvents) -> tuple[T, HiddenEvents]:
    """The release for these training events, whose targets are the users of the hidden ones."""
    train = _without_rare_ids(train, log.manifest)
    if log.manifest.min_user_events:
        hidden = {
            board: events.filter(among(events[USER], train[USER]))
            for board, events in hidden.items()
        }
    hidden = {board: with_eligibility(hidden[board], train, log.manifest) for board in hidden}
    targets = distinct_ids(pl.concat([events[USER] for events in hidden.values()]))
    if position := log.manifest.columns.position:
        train = train.with_columns(_without_gaps(pl.col(position)))
    release = replace(
        log,
        interactions=train,
        users=log.users.filter(among(log.users[USER], pl.concat([train[USER], targets]))),
        items=log.items.filter(among(log.items[ITEM], train[ITEM])),
        targets=targets,
    )
    return release, hidden


def _without_rare_ids(train: pl.DataFrame, manifest: Manifest) -> pl.DataFrame:
    """k-core filtering. Dropping items can leave a user with too few events, so it is repeated."""
    minimums = {USER: manifest.min_user_events, ITEM: manifest.min_item_events}
    rules = [pl.len().over(key) >= least for key, least in minimums.items() if least]
    while rules and not (is_kept := train.select(pl.all_horizontal(rules)).to_series()).all():
        train = train.filter(is_kept)
        if train.is_empty():
            raise KionError(
                "No training event is left. Lower --min-user-events or --min-item-events."
            )
    return train


def _without_gaps(position: pl.Expr) -> pl.Expr:
    """Each user's positions renumbered, since a gap would show where an event was hidden."""
    first = position.min().clip(0, 1)
    return position.rank("dense").over(USER).cast(pl.Int64) - 1 + first


def divide_users(events: pl.DataFrame, random: np.random.Generator) -> HiddenEvents:
    users = distinct_ids(events[USER])
    public = users.gather(random.permutation(len(users))[::2])
    is_public = events[USER].is_in(public.implode())
    return {"public": events.filter(is_public), "private": events.filter(~is_public)}


def _hold_items_out(
    log: ReleaseTables, rule: HoldoutRule, random: np.random.Generator
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """The training events, the hidden events, and the user table with some titles removed."""
    events = log.interactions
    position = log.manifest.columns.position or log.manifest.columns.time
    if rule.is_random:
        order = pl.Series(random.random(events.height))
    else:
        order = events[position] if position else pl.int_range(events.height, eager=True)
    ordered = events.select(USER, place=order.to_physical().fill_null(strategy="max").fill_null(0))
    place = ordered.select(pl.col("place").rank("ordinal").over(USER)).to_series()
    sizes = events.group_by(USER).agg(size=pl.len()).sort(USER)
    size = pl.col("size")
    if rule.keep is not None:
        kept, too_few = pl.lit(rule.keep), rule.keep
    elif rule.leave_last is not None:
        kept, too_few = size - rule.leave_last, rule.leave_last
    else:
        kept, too_few = size - (size * rule.hide_share).round().clip(1, size - 1), 1
    eligible = sizes.filter(size > too_few)
    if eligible.is_empty():
        raise KionError("No user has enough items to hide any. Lower --keep or --leave-last.")
    sampled = random.permutation(eligible.height)[
        : max(1, round(eligible.height * rule.target_share))
    ]
    empty = round(len(sampled) * rule.empty_share)
    targets = eligible[sampled].select(
        USER, kept=pl.when(pl.int_range(pl.len()) < empty).then(0).otherwise(kept)
    )
    limit = events.select(USER).join(targets, on=USER, how="left", maintain_order="left")["kept"]
    is_hidden = (place > limit).fill_null(False)
    if is_hidden.all():
        raise KionError("Every event would be hidden. Lower --target-share or --empty-share.")
    users = log.users
    if TITLE in users.columns:
        untitled = targets[USER].slice(empty, round(len(sampled) * rule.untitled_share))
        users = users.with_columns(pl.when(~pl.col(USER).is_in(untitled.implode())).then(TITLE))
    return events.filter(~is_hidden), events.filter(is_hidden), users
