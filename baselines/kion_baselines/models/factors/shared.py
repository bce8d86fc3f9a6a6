"""What the matrix factorisation models share: their parameters, and which events they use."""

import numpy as np
from pydantic import Field

from kion_baselines.data.arrays import Mask
from kion_baselines.history import History
from kion_baselines.parameters import ModelConfig, auto, prior_weight


class FactorConfig(ModelConfig):
    as_published = {"weighted": False}

    factors: int = auto(32, [32, 64, 128, 256], ge=1)
    """The embedding dimension."""
    weighted: bool = True
    """Whether repeats, watch share and ratings weight the events, or feedback is binary."""
    events: int | None = Field(default=None, ge=1)
    """Train on about this many of the newest events; none uses all."""
    threads: int = Field(default=0, ge=0)
    """The number of threads; 0 uses every core. BPR and LightFM are reproducible only on 1."""
    popularity_prior: float = prior_weight(1)


def newest_events(history: History, count: int | None) -> Mask | bool:
    """Marks about `count` of the newest events, or all of them if `count` is None."""
    if count is None or count >= len(history.ages):
        return True
    return history.ages <= np.partition(history.ages, count)[count]


def vectors_for_all_users(history: History, vectors: np.ndarray, known: np.ndarray) -> np.ndarray:
    """A row for every user code: the learnt vector where `known` is above 0, and else zeros."""
    rows = np.flatnonzero(known)
    padded = np.zeros((history.n_users, vectors.shape[1]), np.float32)
    padded[rows] = vectors[rows]
    return padded
