"""A metric's value for a group of users, with its 95% confidence interval."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from kion_scorer.significance import paired

ROUNDING_ERROR = 1e-12
"""Two users' values that are closer than this are equal."""


@dataclass(frozen=True)
class Score:
    """A metric's value, its 95% interval, and the number of users that it was measured on.

    >>> Score(0.25, 0.2, 0.3, users=1500).describe(decimals=2)
    '0.25 (95% interval 0.20 to 0.30, 1,500 users)'
    >>> Score(0.25, 0.2, 0.3, users=1500).with_interval(decimals=2)
    '0.25 (0.20 to 0.30)'
    """

    value: float | None
    """None for a group with no users."""
    low: float | None
    high: float | None
    """`low` and `high` lie between 0 and 1. They are None for fewer than two users."""
    users: int

    def interval(self, decimals: int = 4) -> str:
        return "-" if self.low is None else f"{self.low:.{decimals}f} to {self.high:.{decimals}f}"

    def with_interval(self, decimals: int = 4) -> str:
        """For a cell of a table, whose heading gives the number of users."""
        if self.value is None:
            return "-"
        interval = "" if self.low is None else f" ({self.interval(decimals)})"
        return f"{self.value:.{decimals}f}{interval}"

    def describe(self, decimals: int = 4) -> str:
        """For a sentence."""
        if self.value is None:
            return "no users"
        interval = "no interval" if self.low is None else f"95% interval {self.interval(decimals)}"
        return f"{self.value:.{decimals}f} ({interval}, {count_users(self.users)})"


@dataclass(frozen=True)
class Estimate(Score):
    """A score together with the users' values that it comes from."""

    totals: np.ndarray = field(repr=False, compare=False)
    weights: np.ndarray = field(repr=False, compare=False)
    """The score is the sum of the users' totals, divided by the sum of their weights."""

    @cached_property
    def per_user(self) -> np.ndarray:
        """One value for each user in the group. Their mean is `value`."""
        return self.totals / self.weights.mean() if self.users else self.totals

    @cached_property
    def user_scores(self) -> np.ndarray:
        """The score that each user would have alone. It equals `per_user`, unless it is pooled."""
        return self.totals / self.weights

    def among(self, members: np.ndarray) -> "Estimate":
        """The same metric for some of these users."""
        return estimate_mean(self.totals[members], self.weights[members])

    def summary(self) -> Score:
        """The same without the users' values, which take memory."""
        return Score(self.value, self.low, self.high, self.users)


def count_users(users: int) -> str:
    return "1 user" if users == 1 else f"{users:,} users"


def estimate_mean(values: np.ndarray, weights: np.ndarray | None = None) -> Estimate:
    """The mean of `values` over users or, with `weights`, their sum over the sum of the weights.

    A pooled metric's weights are the users' numbers of labels. The interval is Student's t
    interval, clipped to the range of every metric, 0 to 1.

    >>> estimate_mean(np.array([0.0, 1.0]))
    Estimate(value=0.5, low=0.0, high=1.0, users=2)
    >>> estimate_mean(np.array([1.0]), weights=np.array([4]))
    Estimate(value=0.25, low=None, high=None, users=1)
    """
    users = len(values)
    weights = np.ones(users) if weights is None else weights
    if not users:
        return Estimate(None, None, None, users, values, weights)
    value = float(values.sum() / weights.sum())
    if users == 1:
        return Estimate(value, None, None, users, values, weights)
    if np.ptp(values / weights) < ROUNDING_ERROR:
        # Equal values would give an interval of zero width. The Clopper-Pearson bound says what
        # share of other users could still score differently.
        others = 1 - 0.025 ** (1 / users)
        low, high = value * (1 - others), value + (1 - value) * others
    else:
        # The delta method for a ratio: compare each user with what their weight predicts.
        error = paired(values / weights.mean(), value * weights / weights.mean())
        low, high = max(0.0, value + error.low), min(1.0, value + error.high)
    return Estimate(value, low, high, users, values, weights)


def mean_of_folds(folds: Iterable[tuple[pl.Series, Estimate]]) -> Score:
    """The mean of several folds' scores. Each fold is its users' ids and its estimate.

    A user who is in several folds counts once in the interval, because their results in
    different folds are not independent.
    """
    parts = [
        pl.DataFrame(
            {
                "user": user_ids,
                "total": fold.totals / fold.weights.sum(),
                "weight": fold.weights / fold.weights.sum(),
            }
        )
        for user_ids, fold in folds
        if fold.users
    ]
    if not parts:
        return Score(None, None, None, users=0)
    users = pl.concat(parts).group_by("user", maintain_order=True).sum()
    return estimate_mean(users["total"].to_numpy(), users["weight"].to_numpy()).summary()
