"""Statistics of a user's own events, and of the events of an item's audience."""

import numpy as np

from kion_baselines.arrays import Codes, Pairs
from kion_baselines.blend.features.group import (
    MEASURES,
    Columns,
    FeatureGroup,
    mean_by,
    of_last_event,
)
from kion_baselines.history import History


class Activity(FeatureGroup):
    """How much a user does, how lately, and how mainstream it is."""

    def of_users(self, history: History) -> Columns:
        users, size = history.users, history.n_users
        yield "user_events", history.lengths
        yield (
            "user_mainstream",
            mean_by(users, np.log(history.counts / history.counts.max())[history.items], size),
        )
        for role in MEASURES:
            if (values := history.column(role)) is not None:
                yield f"user_mean_{role}", mean_by(users, values, size)
        if history.timed:
            yield "user_last_age", of_last_event(history, history.ages)
            for span in (1, 2, 8):
                yield (
                    f"user_events_in_{span}",
                    np.bincount(users[history.ages <= span], minlength=size),
                )


class Audience(FeatureGroup):
    """What sort of user sees an item, how much of it, and whether this user is of that sort."""

    def prepare(self, history: History) -> None:
        # Only an item's later events tell who sees it now.
        recent = np.flatnonzero(history.ages <= max(16 * history.half_life, 2) + history.ages.min())
        self.recent_items, self.recent_users = history.items[recent], history.users[recent]
        self.first_timers = self._audience(history, recent == history.starts[self.recent_users])
        popularity = np.log(history.counts)[history.items]
        typical_age = mean_by(history.items, history.ages, history.n_items)[history.items]
        self.traits = {
            "activity": np.log1p(history.lengths).astype(np.float32),
            "mainstream": mean_by(history.users, popularity, history.n_users, smoothing=1),
        }
        if history.timed:
            earliness = np.tanh(history.ages - typical_age)
            self.traits["earliness"] = mean_by(
                history.users, earliness, history.n_users, smoothing=1
            )
        self.audiences = {
            name: self._audience(history, trait[self.recent_users])
            for name, trait in self.traits.items()
        }
        self.usual = {name: trait[self.recent_users].mean() for name, trait in self.traits.items()}
        del self.recent_items, self.recent_users

    def _audience(self, history: History, values: np.ndarray) -> np.ndarray:
        """Each item's mean of one value per recent event, less the mean of all."""
        centred = values - values.mean(dtype=np.float64)
        return mean_by(self.recent_items, centred, history.n_items, smoothing=10)

    def of_items(self, history: History) -> Columns:
        yield "audience_first_timers", self.first_timers
        for name, audience in self.audiences.items():
            yield f"audience_{name}", audience
        for role in MEASURES:
            if (values := history.column(role)) is not None:
                yield (
                    f"item_mean_{role}",
                    mean_by(history.items, values, history.n_items, smoothing=5),
                )

    def of_pairs(self, history: History, users: Codes, pairs: Pairs) -> Columns:
        for name, trait in self.traits.items():
            yield (
                f"match_{name}",
                (trait[users] - self.usual[name])[pairs.rows] * self.audiences[name][pairs.items],
            )
