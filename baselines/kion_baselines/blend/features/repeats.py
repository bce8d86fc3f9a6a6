"""A user's own past with a candidate, in logs where users come back to items."""

import numpy as np

from kion_baselines.blend.features.group import Columns, FeatureGroup, mean_by
from kion_baselines.data.arrays import Codes, Floats, Pairs
from kion_baselines.history import History
from kion_baselines.ranking.scores import SparseScores


class Repeats(FeatureGroup):
    def prepare(self, history: History) -> None:
        if not history.repeats:
            return
        # A visit is a user's events within a seventh of a window of one another.
        gaps = -np.diff(history.ages, prepend=np.inf)
        gaps[history.starts[: history.n_hot]] = np.inf
        self.opens_visit = (gaps > 1 / 14).astype(np.float32)
        visit = np.cumsum(self.opens_visit, dtype=np.int64)
        self.visits_ago = (visit[history.starts[1:][history.users] - 1] - visit).astype(np.float32)
        self.visits = np.bincount(history.users, self.opens_visit, history.n_users).astype(
            np.float32
        )

        pair = history.users.astype(np.int64) * history.n_items + history.items
        order = np.argsort(pair, kind="stable")
        same_pair = pair[order][1:] == pair[order][:-1]
        self.is_first, self.is_last, self.counts_once = np.ones((3, len(pair)), np.float32)
        self.is_first[order[1:]] = ~same_pair
        self.is_last[order[:-1]] = ~same_pair
        self.counts_once[order[1:]] = ~same_pair | (visit[order][1:] != visit[order][:-1])
        self.is_return = self.counts_once - self.is_first

    def of_items(self, history: History) -> Columns:
        if history.repeats:
            yield "item_repeat_share", mean_by(history.items, self.is_return, history.n_items, 10)

    def of_users(self, history: History) -> Columns:
        if history.repeats:
            yield "user_repeat_share", mean_by(history.users, self.is_return, history.n_users)
            yield "user_visits", self.visits

    def of_pairs(self, history: History, users: Codes, pairs: Pairs) -> Columns:
        if not history.repeats:
            return
        own, events = history.events_of(users)
        zeros = np.zeros(history.n_items, np.float32)

        def total(values: np.ndarray) -> Floats:
            return SparseScores.listed(own, values, zeros).at(pairs)

        once, ages, visits_ago = (
            self.counts_once[events],
            history.ages[events],
            self.visits_ago[events],
        )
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
            fading = np.exp2(-visits_ago / half_life)
            visits = own.totals(fading * self.opens_visit[events])[pairs.rows]
            yield f"pair_share_of_{half_life}_visits", total(once * fading) / (visits + 0.5)
