"""A metric's value for a group of users, with its 95% confidence interval."""

from dataclasses import dataclass, field

import numpy as np

from kion_scorer.significance import paired


@dataclass(frozen=True)
class Estimate:
    value: float | None
    """None for a group with no users."""
    low: float | None
    high: float | None
    """`low` and `high` lie between 0 and 1. They are None for fewer than two users."""
    per_user: np.ndarray = field(repr=False, compare=False)
    """One value for each user in the group. Their mean is `value`."""


def estimate_mean(values: np.ndarray, label_counts: np.ndarray | None = None) -> Estimate:
    """The mean of `values` over users or, with `label_counts`, their sum over all labels.

    The interval is Student's t interval, clipped to the range of every metric, 0 to 1.

    >>> estimate_mean(np.array([0.0, 1.0]))
    Estimate(value=0.5, low=0.0, high=1.0)
    >>> estimate_mean(np.array([1.0]), label_counts=np.array([4]))
    Estimate(value=0.25, low=None, high=None)
    """
    users = len(values)
    if not users:
        return Estimate(None, None, None, values)
    counts = np.ones(users) if label_counts is None else label_counts
    value, per_user = float(values.sum() / counts.sum()), values / counts.mean()
    if users == 1:
        return Estimate(value, None, None, per_user)
    if np.ptp(values / counts) == 0:
        # Equal values would give an interval of zero width. The Clopper-Pearson bound says what
        # share of other users could still score differently.
        others = 1 - 0.025 ** (1 / users)
        return Estimate(value, value * (1 - others), value + (1 - value) * others, per_user)
    # The delta method for a ratio: compare each user with what their number of labels predicts.
    error = paired(per_user, value * counts / counts.mean())
    return Estimate(value, max(0.0, value + error.low), min(1.0, value + error.high), per_user)
