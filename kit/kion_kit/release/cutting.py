"""Cut a log into a release and its boards' labels, by time or by holding items out."""

from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
import polars as pl

from kion_kit.errors import KionError
from kion_kit.ids import ITEM, USER, among, distinct_ids
from kion_kit.manifest import BOARDS, HoldoutRule, Manifest, Period
from kion_kit.parsing import conditions
from kion_kit.release import Release

RATING = "rating"
TITLE = "title"

Labels = dict[str, pl.DataFrame]
"""By board: distinct `user_id`, `item_id` pairs, and their `rating` where the log has ratings."""


@dataclass(frozen=True)
class Holdout:
    release: Release
    labels: Labels
    hidden: dict[str, pl.DataFrame]
    """By board: every hidden event, whether or not it counts as a hit."""


def cut(log: Release, *, seed: int, end: datetime | None = None) -> Holdout:
    """Cut as the manifest says. `seed` decides every random choice, so a contest's is secret."""
    manifest = log.manifest
    random = np.random.default_rng(seed)
    if manifest.holdout is not None:
        train, events, users = _hold_items_out(log, manifest.holdout, random)
        hidden = _divide_users(events, random)
        return _publish(replace(log, users=users), train, hidden)
    by_time = cut_before(log, end or log.end, manifest.horizons, manifest.horizons)
    if manifest.boards == "weeks":
        return by_time
    period = by_time.release.manifest.periods["public"]
    rules = manifest.model_copy(update={"periods": dict.fromkeys(BOARDS, period)})
    hidden = _divide_users(by_time.hidden["public"], random)
    return Holdout(replace(by_time.release, manifest=rules), labels_of(hidden, manifest), hidden)


def cut_at_test(log: Release, test: pl.DataFrame, *, seed: int) -> Holdout:
    """Train on all of `log`, and divide the users of the `test` events between the boards."""
    return with_test_events(log, _divide_users(test, np.random.default_rng(seed)))


def with_test_events(log: Release, hidden: dict[str, pl.DataFrame]) -> Holdout:
    return _publish(log, log.interactions, hidden)


def cut_before(log: Release, end: datetime, back: int, windows: int) -> Holdout:
    """Train on all that is more than `back` windows before `end`, and hide the next `windows`.

    The first of those is `public` and a second is `private`. Every edge is counted from `end`,
    since a month back from 31 March and forward again is the 28th or 29th.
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
    return _publish(dated, log.interactions.filter(time < edges[0]), hidden)


def counts_as_hit(events: pl.DataFrame, manifest: Manifest) -> pl.Series:
    """Which events would be labels. A rule on a column that `events` lacks is passed over."""
    rules = [pl.repeat(True, pl.len())]
    if manifest.label_where is not None and conditions.can_answer(events, manifest.label_where):
        rules.append(pl.lit(conditions.matches(events, manifest.label_where)))
    if manifest.relevant_from is not None and manifest.columns.rating is not None:
        rules.append(pl.col(manifest.columns.rating) >= manifest.relevant_from)
    return events.select(pl.all_horizontal(rules).fill_null(False)).to_series()


def labels_of(hidden: dict[str, pl.DataFrame], manifest: Manifest) -> Labels:
    rating = manifest.columns.rating
    grade = [pl.max(rating).alias(RATING)] if rating else []
    return {
        board: events.filter(counts_as_hit(events, manifest))
        .group_by(USER, ITEM)
        .agg(grade)
        .sort(USER, ITEM)
        for board, events in hidden.items()
    }


def _publish(log: Release, train: pl.DataFrame, hidden: dict[str, pl.DataFrame]) -> Holdout:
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
    return Holdout(release, labels_of(hidden, log.manifest), hidden)


def _without_gaps(position: pl.Expr) -> pl.Expr:
    """Each user's positions renumbered, since a gap would show where an event was hidden."""
    first = position.min().clip(0, 1)
    return position.rank("dense").over(USER).cast(pl.Int64) - 1 + first


def _divide_users(events: pl.DataFrame, random: np.random.Generator) -> dict[str, pl.DataFrame]:
    users = distinct_ids(events[USER])
    public = users.gather(random.permutation(len(users))[::2])
    is_public = events[USER].is_in(public.implode())
    return {"public": events.filter(is_public), "private": events.filter(~is_public)}


def _hold_items_out(
    log: Release, rule: HoldoutRule, random: np.random.Generator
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
    drawn = random.permutation(eligible.height)[
        : max(1, round(eligible.height * rule.target_share))
    ]
    empty = round(len(drawn) * rule.empty_share)
    targets = eligible[drawn].select(
        USER, kept=pl.when(pl.int_range(pl.len()) < empty).then(0).otherwise(kept)
    )
    limit = events.select(USER).join(targets, on=USER, how="left", maintain_order="left")["kept"]
    is_hidden = (place > limit).fill_null(False)
    if is_hidden.all():
        raise KionError("Every event would be hidden. Lower --target-share or --empty-share.")
    users = log.users
    if TITLE in users.columns:
        untitled = targets[USER].slice(empty, round(len(drawn) * rule.untitled_share))
        users = users.with_columns(pl.when(~pl.col(USER).is_in(untitled.implode())).then(TITLE))
    return events.filter(~is_hidden), events.filter(is_hidden), users
