"""Statistics of a user's own events, and of the events of an item's audience."""

import numpy as np
import polars as pl

from kion_baselines.blend.features.group import ROLES, Columns, FeatureGroup, mean_by, of_last_event
from kion_baselines.data.arrays import Codes, Floats, Pairs
from kion_baselines.history import History

_DAY_MS = 86_400_000
_WINDOWS = 32
_COUNTED_ITEMS = 20_000


class Activity(FeatureGroup):
    """How many events a user has, and how recent they are."""

    def user_features(self, history: History) -> Columns:
        users, size = history.users, history.n_users
        yield "user_events", history.lengths
        for role in ROLES:
            if (values := history.column(role)) is not None:
                yield f"user_mean_{role}", mean_by(users, values, size)
        if history.timed:
            yield "user_last_age", of_last_event(history, history.ages)
            for span in (1, 2, 8):
                recent = users[history.ages <= span]
                yield f"user_events_in_{span}", np.bincount(recent, minlength=size)


class Audience(FeatureGroup):
    """The mean traits of an item's users, and how well this user's traits match them."""

    def prepare(self, history: History) -> None:
        # An item's audience changes over time, so only recent events are used.
        recent = np.flatnonzero(history.ages <= max(16 * history.half_life, 2) + history.ages.min())
        items, users = history.items[recent], history.users[recent]

        def audience(values: np.ndarray) -> Floats:
            return mean_by(items, values - values.mean(dtype=np.float64), history.n_items, 10)

        self.first_timers = audience(recent == history.starts[users])
        self.traits = {name: trait - trait[users].mean() for name, trait in _traits(history)}
        self.audiences = {name: audience(trait[users]) for name, trait in self.traits.items()}

    def item_features(self, history: History) -> Columns:
        yield "audience_first_timers", self.first_timers
        for name, audience in self.audiences.items():
            yield f"audience_{name}", audience
        for role in ROLES:
            if (values := history.column(role)) is not None:
                yield f"item_mean_{role}", mean_by(history.items, values, history.n_items, 5)

    def user_features(self, history: History) -> Columns:
        for name in self.traits.keys() - {"activity"}:
            yield f"user_{name}", self.traits[name]

    def pair_features(self, history: History, users: Codes, pairs: Pairs) -> Columns:
        for name, trait in self.traits.items():
            own = np.repeat(trait[users], pairs.lengths)
            yield f"match_{name}", own * self.audiences[name].take(pairs.items)


def _traits(history: History) -> Columns:
    """Numbers that describe each user, such as how popular their items are on average."""

    def user_mean(values: np.ndarray) -> Floats:
        return mean_by(history.users, values, history.n_users, smoothing=1)

    yield "activity", np.log1p(history.lengths).astype(np.float32)
    yield "mainstream", user_mean(np.log(history.counts)[history.items])
    if not history.timed:
        return
    typical_age = mean_by(history.items, history.ages, history.n_items)
    yield "earliness", user_mean(np.tanh(history.ages - typical_age[history.items]))
    yield "trendiness", user_mean(_log_share_at_the_time(history))
    times = history.release.interactions[history.release.manifest.columns.time or ""]
    angle = (times.to_physical() % _DAY_MS * (2 * np.pi / _DAY_MS)).cast(pl.Float32).to_numpy()
    if angle.any():
        yield "midnight", user_mean(np.cos(angle))
        yield "morning", user_mean(np.sin(angle))


def _log_share_at_the_time(history: History) -> Floats:
    """For each event, the log of its item's share of that window. Rare items get share 0."""
    window = np.minimum(history.ages, _WINDOWS - 1).astype(np.int32)
    cells = np.minimum(history.items, _COUNTED_ITEMS) * _WINDOWS + window
    counts = np.bincount(cells, minlength=(_COUNTED_ITEMS + 1) * _WINDOWS).reshape(-1, _WINDOWS)
    shares = counts / (counts.sum(axis=0) + 1)
    shares[_COUNTED_ITEMS] = 0
    return np.log(shares + 1e-4, dtype=np.float32).ravel()[cells]
