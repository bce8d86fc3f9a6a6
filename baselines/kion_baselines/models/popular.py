"""Popularity: plain, decayed, and within a user's demographic segment."""

import numpy as np
from pydantic import Field
from scipy import sparse

from kion_baselines.data.arrays import Codes
from kion_baselines.history import History
from kion_baselines.model import Model, ModelConfig
from kion_baselines.ranking.scores import Scores, SparseScores
from kion_kit.errors import KionError


class PlainPopular(Model):
    """The last window's most seen items, the same for everybody: the yardstick."""

    class Config(ModelConfig):
        repeats: bool | None = True
        """Whether items that a user has seen may be recommended."""

    def fit(self, history: History) -> None:
        viewers = history.matrix(history.hits * (history.ages <= 1))
        self.viewers = np.bincount(viewers.indices, minlength=history.n_items).astype(np.float32)

    def score(self, history: History, users: Codes) -> Scores:
        return SparseScores.shared(self.viewers, len(users))


class Popular(Model):
    """What is popular now, tilted to what users of the same age, sex and so on like."""

    class Config(ModelConfig):
        half_life: float | None = Field(default=None, gt=0)
        """In windows; by default the one that foretold the last training windows best."""
        segments: list[str] | None = None
        """User columns to tilt by; by default every one with few values."""
        smoothing: float = Field(default=200, gt=0)
        """The number of events at which a segment's own taste counts for half."""

    config: Config
    textbook = {"half_life": 1e9, "segments": []}

    def fit(self, history: History) -> None:
        half_life = self.config.half_life
        self.shares = history.trend
        if half_life is not None:
            counts = np.bincount(history.items, history.fading(half_life) * history.hits)
            self.shares = (counts / max(counts.sum(), 1e-30)).astype(np.float32)
        self.segments, self.tilts = self._fit_segments(history)

    def _fit_segments(self, history: History) -> tuple[np.ndarray, sparse.csr_array]:
        """Each user's segment, and what to add to the shares of the top items in each segment."""
        columns = history.user_attributes.categories
        top = min(history.n_items, 200)
        segments, lifts = np.zeros(history.n_users, np.int64), np.ones((1, top))
        for name in columns if self.config.segments is None else self.config.segments:
            if name not in columns:
                known = ", ".join(columns) or "none"
                raise KionError(f"{name} is not a user column with few values. Those are: {known}.")
            lift = history.lift_by(columns[name], top, self.config.smoothing)
            crossed, segments = np.unique(segments * len(lift) + columns[name], return_inverse=True)
            lifts = lifts[crossed // len(lift)] * lift[crossed % len(lift)]
        tilts = sparse.csr_array((lifts - 1) * self.shares[:top], dtype=np.float32)
        tilts.resize(len(lifts), history.n_items)
        return segments, tilts

    def score(self, history: History, users: Codes) -> Scores:
        membership = sparse.eye_array(self.tilts.shape[0], format="csr")[self.segments[users]]
        return SparseScores(membership, self.tilts, self.shares)
