"""Features of a user's earlier events with the candidate, in logs with repeats."""

import numpy as np

from kion_baselines.blend.features.group import Columns, FeatureGroup, mean_by
from kion_baselines.data.arrays import Codes, Floats, Pairs
from kion_baselines.history import History
from kion_baselines.ranking.scores import SparseScores


class RepeatFeatures(FeatureGroup):
    def prepare(self, history: History) -> None:
        if not history.ever_repeats:
            return
        # A new visit starts after a gap of 1/14 of a window, which is 12 hours of a week.
        gaps = -np.diff(history.ages, prepend=np.inf)
        gaps[history.starts[: history.n_hot]] = np.inf
        self.opens_visit = (gaps > 1 / 14).astype(np.float32)
        visit = np.cumsum(self.opens_visit, dtype=np.int64)
        self.visits_ago = (visit[history.starts[1:][history.users] - 1] - visit).astype(np.float32)
        self.visits = np.bincount(history.users, self.opens_visit, history.n_users)

        # Mark each (user, item) pair's first event, its last event, and its first in each visit.
        pair = history.users.astype(np.int64) * history.n_items + history.items
        order = np.argsort(pair, kind="stable")
        same_pair = pair[order][1:] == pair[order][:-1]
        self.is_first, self.is_last, self.first_in_visit = np.ones((3, len(pair)), np.float32)
        self.is_first[order[1:]] = ~same_pair
        self.is_last[order[:-1]] = ~same_pair
        self.first_in_visit[order[1:]] = ~same_pair | (np.diff(visit[order]) != 0)
        self.is_return = self.first_in_visit - self.is_first

    def item_features(self, history: History) -> Columns:
        if history.ever_repeats:
            yield "item_repeat_share", mean_by(history.items, self.is_return, history.n_items, 10)

    def user_features(self, history: History) -> Columns:
        if history.ever_repeats:
            yield "user_repeat_share", mean_by(history.users, self.is_return, history.n_users)
            yield "user_visits", self.visits

    def pair_features(self, history: History, users: Codes, pairs: Pairs) -> Columns:
        if not history.ever_repeats:
            return
        own, events = history.events_of(users)
        zeros = np.zeros(history.n_items, np.float32)

        def total(values: np.ndarray) -> Floats:
            return SparseScores.listed(own, values, zeros).at(pairs)

        once, ages = self.first_in_visit[events], history.ages[events]
        visits_ago = self.visits_ago[events]
        times = total(once)
        unseen = np.where(times > 0, 0, np.nan)
        last, first = (
            total(ages * marks[events]) + unseen for marks in (self.is_last, self.is_first)
        )
        yield "pair_visits", times
        yield "pair_weight", total(history.weights[events] * history.hits[events])
        yield "pair_last_age", last
        yield "pair_first_age", first
        yield "pair_visits_ago", total(visits_ago * self.is_last[events]) + unseen
        yield "pair_overdue", last * (times - 1) / np.maximum(first - last, 1e-3)
        yield "pair_share_since_first", times / (total(visits_ago * self.is_first[events]) + 2)
        for half_life in (2, 8, 32):
            yield f"pair_at_half_life_{half_life}", total(once * np.exp2(-ages / half_life))
        for half_life in (1, 4, 16):
            decay = np.exp2(-visits_ago / half_life)
            visits = own.totals(decay * self.opens_visit[events])[pairs.rows]
            yield f"pair_share_of_{half_life}_visits", total(once * decay) / (visits + 0.5)
