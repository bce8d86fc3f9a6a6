"""The paired t-test that compares two submissions over the same users."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

_Z = NormalDist().inv_cdf(0.975)
# From here on, Student's t is within 0.1% of the normal distribution, so not worth SciPy's import.
_MANY_USERS = 2000


@dataclass(frozen=True)
class Difference:
    """A mean difference over the same users, its 95% interval and its two-sided p-value."""

    mean: float
    low: float
    high: float
    p_value: float


def format_p_value(p_value: float) -> str:
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def paired(values: ArrayLike, baseline: ArrayLike) -> Difference:
    """The paired t-test of `values` minus `baseline`, which list the same users in one order."""
    differences = np.subtract(values, baseline, dtype=np.float64)
    users = len(differences)
    mean = float(differences.mean()) if users else 0.0
    if users < 2:
        return Difference(mean, mean, mean, 1.0)
    error = float(differences.std(ddof=1)) / math.sqrt(users)
    if error == 0:
        return Difference(mean, mean, mean, float(mean == 0))
    t = abs(mean) / error
    if users >= _MANY_USERS:
        margin, p_value = _Z * error, math.erfc(t / math.sqrt(2))
    else:
        from scipy.special import stdtr, stdtrit

        margin, p_value = float(stdtrit(users - 1, 0.975)) * error, 2 * float(stdtr(users - 1, -t))
    return Difference(mean, mean - margin, mean + margin, p_value)
