"""The read-only view of a log up to a cut-off. It is all that models and features see."""

import hashlib
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl
from scipy import sparse

from kion_baselines.data.arrays import Codes, Floats, Mask, Offsets, Pairs, offsets
from kion_baselines.data.attributes import Attributes
from kion_baselines.popularity.forecast import PopularityForecast, forecast_popularity
from kion_kit.errors import KionError
from kion_kit.ids import ITEM, USER, IdIndex, distinct_ids
from kion_kit.release import Release
from kion_kit.release.labels import counts_as_hit

_RARE_REPEATS = 0.005
_COMMON_REPEATS = 0.05


def in_order(release: Release) -> Release:
    """The release with each user's events together, oldest first. Its cuts stay in that order."""
    columns = release.manifest.columns
    events = release.interactions
    within = columns.time or columns.position
    user = pl.col(USER)
    follows = user > user.shift()
    if within is None:
        ordered = events[USER].is_sorted()
    else:
        follows |= (user == user.shift()) & (pl.col(within) >= pl.col(within).shift())
        ordered = events.select(follows.all()).item()
    if ordered:
        return release
    return replace(
        release, interactions=events.sort(USER, *filter(None, [within]), maintain_order=True)
    )


class History:
    """A release's training events as arrays, each user's together and oldest first.

    Users are coded hot first, then the cold targets, then any `other_users`. Items are those with
    an event, coded by their hits in the last window and then by all their hits, most first. A tie
    in scores goes to the lower code, so a model that knows nothing of a user recommends what is
    popular. Time is counted in the release's windows.
    """

    def __init__(self, release: Release, other_users: pl.Series | None = None) -> None:
        if release.interactions.is_empty():
            raise KionError("There are no training events before the cut-off.")
        self.release = release = in_order(release)
        events, columns = release.interactions, release.manifest.columns
        holdout = release.manifest.holdout
        self.timed = columns.time is not None and holdout is None
        """Whether the hidden events are those of a later window of time."""
        self.ordered = columns.time is not None or columns.position is not None
        """Whether each user's events have an order."""
        self.predicts_next = self.ordered and (holdout is None or not holdout.is_random)
        """Whether a user's hidden events follow their known ones, unlike in a random holdout."""

        runs = events[USER].rle().struct.unnest()
        hot = runs["value"].alias(USER)
        wanted = pl.concat([release.targets, *([] if other_users is None else [other_users])])
        cold = wanted.filter(~wanted.is_in(hot.implode())).unique(maintain_order=True)
        self.user_ids = IdIndex(pl.concat([hot, cold.alias(USER)]))
        self.n_hot, self.n_users = len(hot), len(self.user_ids)
        self.lengths: Offsets = np.pad(runs["len"].to_numpy().astype(np.int64), (0, len(cold)))
        self.starts: Offsets = offsets(self.lengths)
        self.targets: Codes = self.user_ids.exact_codes(release.targets)

        self.users: Codes = np.repeat(np.arange(self.n_users, dtype=np.int32), self.lengths)
        self.ages: Floats = _ages(release) if self.timed else np.ones(events.height, np.float32)
        """Windows from each event to the cut-off, the last being (0, 1]. All 1 with no times."""
        self.hits: Floats = counts_as_hit(events, release.manifest).cast(pl.Float32).to_numpy()
        """1 where the event would have been a label, else 0."""
        self.weights: Floats = _weights(release)
        """How strong a sign of interest each event is; 1 on average."""

        by_id = IdIndex(distinct_ids(events[ITEM]))
        items, self.n_items = by_id.exact_codes(events[ITEM]), len(by_id)
        recent_hits = np.bincount(items, self.hits * (self.ages <= 1))
        order = np.lexsort((-np.bincount(items, self.hits), -recent_hits))
        self.item_ids = IdIndex(by_id.ids.gather(order))
        self.items: Codes = np.argsort(order).astype(np.int32)[items]
        self.counts: Floats = np.bincount(self.items).astype(np.float32)
        for array in vars(self).values():
            if isinstance(array, np.ndarray):
                array.flags.writeable = False

    @cached_property
    def popularity(self) -> PopularityForecast:
        """The forecast of popularity from these events, made when it is first asked for."""
        return forecast_popularity(self.starts, self.items, self.ages, self.hits, self.n_items)

    @property
    def trend(self) -> Floats:
        """Each item's forecast share of the next window's hits."""
        return self.popularity.shares

    @property
    def half_life(self) -> float:
        return self.popularity.half_life

    @cached_property
    def user_attributes(self) -> Attributes:
        return Attributes(_rows_for(self.release.users, self.user_ids.ids), self.n_hot)

    @cached_property
    def item_attributes(self) -> Attributes:
        return Attributes(_rows_for(self.release.items, self.item_ids.ids), self.n_items)

    def column(self, role: str) -> Floats | None:
        """Each event's `rating`, `watched`, `duration`, `weight` or `position`, if there is one."""
        return _column(self.release, role)

    @cached_property
    def repeat_share(self) -> float:
        """Of the last window's (user, item) pairs, the share that were there before it.

        Users with no earlier event are left out. With no windows, it is the share of all events
        that repeat a pair.
        """
        if not self.timed:
            return 1 - self.matrix(self.weights).nnz / len(self.items)
        recent = self.ages <= 1
        is_active, is_hot = np.zeros((2, self.n_users), bool)
        is_active[self.users[recent]] = is_hot[self.users[~recent]] = True
        returning = (is_active & is_hot)[self.users]
        now, before = (
            pl.Series(self.users[events].astype(np.int64) * self.n_items + self.items[events])
            for events in (recent & returning & (self.hits > 0), ~recent & returning)
        )
        now = now.unique()
        return int(now.is_in(before.implode()).sum()) / max(len(now), 1)

    @property
    def repeats(self) -> bool:
        """Whether repeats are common. Seen items are recommended unless validation says not to."""
        return self.ever_repeats and self.repeat_share >= _COMMON_REPEATS

    @property
    def ever_repeats(self) -> bool:
        """Whether a seen item can be a hit often enough to be worth trying."""
        return not self.release.manifest.new_items_only and self.repeat_share >= _RARE_REPEATS

    @cached_property
    def momentum(self) -> Floats:
        """Each item's forecast share over its share of all events: above 1 it is on the rise."""
        return self.trend * self.counts.sum() / self.counts

    @cached_property
    def past_windows(self) -> int:
        """How many whole windows can be cut off, leaving a twentieth of the events to train on."""
        return int(np.quantile(self.ages[::7], 0.95))

    def leading_items(self, count: int) -> Offsets:
        """The codes of the items that are most popular, now or over the whole log, in order."""
        importance = self.trend + self.counts / self.counts.sum()
        return np.sort(np.argsort(-importance, kind="stable")[:count])

    @cached_property
    def events_after(self) -> Codes:
        """For each event, how many more its user had after it."""
        return (self.starts[1:][self.users] - 1 - np.arange(len(self.users))).astype(np.int32)

    @cached_property
    def recency(self) -> Floats:
        """For each user, the decay of their last event at a half-life of two windows; 0 if cold."""
        last = self.starts[1 : self.n_hot + 1] - 1
        return np.pad(self.fading(2)[last], (0, self.n_users - self.n_hot))

    def recent_users(self, count: int) -> Codes:
        """About `count` users, spread evenly over those who were active lately."""
        users = np.argsort(-self.recency, kind="stable")[: self.n_hot].astype(np.int32)
        active = users[: max(count, int((self.recency > 0.5).sum()))]
        return active[:: max(1, len(active) // count)]

    def fading(self, half_life: float) -> Floats:
        """Each event's decay under a half-life in windows. The newest gets 1."""
        return np.exp2(np.maximum((self.ages.min() - self.ages) / half_life, -60))

    def matrix(self, values: Floats) -> sparse.csr_array:
        """Hot users × items, summing one value per event. Zeros are left out."""
        starts = self.starts[: self.n_hot + 1].astype(np.int32)
        shape = (self.n_hot, self.n_items)
        matrix = sparse.csr_array((values, self.items, starts), shape, np.float32, copy=True)
        matrix.eliminate_zeros()
        matrix.sum_duplicates()
        return matrix

    def feedback(self, weighted: bool, events: Mask | bool = True) -> sparse.csr_array:
        """Hot users × items, with a 1 for each pair among the chosen `events`.

        With `weighted` it is the square root of the sum of the pair's event weights instead, so
        that repeats and finished films count more, but not much more.
        """
        matrix = self.matrix(self.weights * events)
        matrix.data = np.sqrt(matrix.data) if weighted else np.ones_like(matrix.data)
        return matrix

    def events_of(self, users: Codes, last: int | None = None) -> tuple[Pairs, Offsets]:
        """The items of these users' (last) events, oldest first, and those events' indices."""
        lengths = self.lengths[users] if last is None else np.minimum(self.lengths[users], last)
        starts = offsets(lengths)
        events = np.arange(starts[-1]) + np.repeat(self.starts[users + 1] - starts[1:], lengths)
        return Pairs(starts, self.items[events]), events

    def excluded_items(self, users: Codes, repeats: bool) -> Pairs:
        """The items not to recommend to these users: those they have seen, unless `repeats`."""
        return Pairs.none(len(users)) if repeats else self.events_of(users)[0]

    def profile(self, users: Codes, last: int | None, fade: float = 1) -> sparse.csr_array:
        """Users × items, each row summing to 1: each event counts `fade` times the next one.

        In a log with neither times nor positions no event is the last, so all count alike.
        """
        pairs, events = self.events_of(users, last if self.ordered else None)
        events_after = self.starts[users + 1][pairs.rows] - 1 - events
        weights = self.weights[events] * fade ** (events_after * self.ordered)
        weights /= np.bincount(pairs.rows, weights)[pairs.rows]
        parts = (weights.astype(np.float32), pairs.items, pairs.starts.astype(np.int32))
        return sparse.csr_array(parts, shape=(len(users), self.n_items))

    @cached_property
    def coding(self) -> str:
        """A digest of which id has which code, and of how many events each user has."""
        ids = (index.ids.hash().to_numpy() for index in (self.user_ids, self.item_ids))
        return hashlib.sha256(np.concatenate([*ids, self.starts.view(np.uint64)]).data).hexdigest()

    @cached_property
    def fingerprint(self) -> str:
        """Changes with anything that a model can see."""
        release = self.release
        rules = release.manifest.model_dump_json(exclude={"periods"})
        digest = hashlib.sha256(f"{rules}{self.timed and release.end}{self.coding}".encode())
        for table in (
            release.interactions,
            release.users,
            release.items,
            release.targets.to_frame(),
        ):
            digest.update(f"{table.schema}{table.height}".encode())
            digest.update(table.hash_rows().to_numpy().data)
        return digest.hexdigest()[:32]


def _rows_for(table: pl.DataFrame, ids: pl.Series) -> pl.DataFrame:
    rows = ids.to_frame().join(table, on=ids.name, how="left", maintain_order="left")
    # A frame with no columns would lose its height.
    return rows.with_columns(pl.lit(None).alias(ids.name))


def _column(release: Release, role: str) -> Floats | None:
    name = getattr(release.manifest.columns, role)
    if name not in release.interactions.columns:
        return None
    return release.interactions[name].cast(pl.Float32, strict=False).to_numpy()


def _ages(release: Release) -> Floats:
    time, end = str(release.manifest.columns.time), release.end
    window = (end - release.manifest.length.shift(end, -1)).total_seconds() * 1000
    ages = (end - pl.col(time)).dt.total_milliseconds() / window
    return release.interactions.select(ages.cast(pl.Float32)).to_series().to_numpy()


def _weights(release: Release) -> Floats:
    """A finished film counts more than a minute of one, but every event counts for something."""
    weights = np.ones(release.interactions.height, np.float32)
    for role in ("watched", "duration", "weight", "rating"):
        values = _column(release, role)
        if values is None:
            continue
        values = np.clip(values, 0, 100 if role == "watched" else np.finfo(np.float32).max)
        if role in ("duration", "weight"):
            values = np.log1p(values)
        if (largest := np.fmax.reduce(values)) > 0:
            weights *= 0.3 + np.nan_to_num(values / largest, nan=0.5)
    return weights / weights.mean()
