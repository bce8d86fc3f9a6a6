"""Popularity: the plain count of the last window, and a forecast for the user's segment.

`Popular` scores an item by its forecast share of the next window, times its lift in each of the
user's segments (their age band, their sex and so on). The textbook model counts all events.
"""

import numpy as np
from pydantic import Field
from scipy import sparse

from kion_baselines.data.arrays import Codes, Floats
from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.parameters import ModelConfig
from kion_baselines.ranking.scores import Scores, SparseScores
from kion_kit.errors import KionError


class PlainPopular(Model):
    """The last window's most popular items, the same for everybody. Others are compared to it."""

    class Config(ModelConfig):
        repeats: bool | None = True
        """Whether items that a user has seen may be recommended."""

    def fit(self, history: History) -> None:
        viewers = history.matrix(history.hits * (history.ages <= 1))
        self.viewers = np.bincount(viewers.indices, minlength=history.n_items).astype(np.float32)

    def score(self, history: History, users: Codes) -> Scores:
        return SparseScores.shared(self.viewers, len(users))


class Popular(Model):
    """The popularity forecast, adjusted to what users of the same age, sex and so on like."""

    class Config(ModelConfig):
        as_published = {"half_life": 1e9, "segments": []}

        half_life: float | None = Field(default=None, gt=0)
        """Count events with this half-life, in windows, instead of using the forecast."""
        segments: list[str] | None = None
        """The user columns that define segments; by default every one with few values."""
        smoothing: float = Field(default=200, gt=0)
        """Additive smoothing of a segment's lifts: more pulls them towards 1."""

    config: Config

    def fit(self, history: History) -> None:
        half_life = self.config.half_life
        self.shares = history.trend
        if half_life is not None:
            counts = np.bincount(history.items, history.fading(half_life) * history.hits)
            self.shares = (counts / max(counts.sum(), 1e-30)).astype(np.float32)
        self.segments, self.adjustments = self._fit_segments(history)

    def _fit_segments(self, history: History) -> tuple[np.ndarray, sparse.csr_array]:
        """Each user's segment, and what to add to the shares of the top items in each segment."""
        columns = history.user_attributes.categories
        top = min(history.n_items, 200)
        segments, lifts = np.zeros(history.n_users, np.int64), np.ones((1, top))
        names = list(columns) if self.config.segments is None else self.config.segments
        if unknown := [name for name in names if name not in columns]:
            known = ", ".join(columns) or "none"
            raise KionError(
                f"{unknown[0]} is not a user column with few values. Those are: {known}."
            )
        for name, lift in segment_lifts(history, names, top, self.config.smoothing).items():
            crossed, segments = np.unique(segments * len(lift) + columns[name], return_inverse=True)
            lifts = lifts[crossed // len(lift)] * lift[crossed % len(lift)]
        adjustments = sparse.csr_array((lifts - 1) * self.shares[:top], dtype=np.float32)
        adjustments.resize(len(lifts), history.n_items)
        return segments, adjustments

    def score(self, history: History, users: Codes) -> Scores:
        membership = sparse.eye_array(self.adjustments.shape[0], format="csr")[self.segments[users]]
        return SparseScores(membership, self.adjustments, self.shares)


def segment_lifts(
    history: History, names: list[str], top: int, smoothing: float
) -> dict[str, Floats]:
    """For each named user column, a matrix of its segments × the `top` items.

    A cell is the segment's recent hits, over those expected if the segments did not differ.
    """
    if not names:
        return {}
    weights = history.fading(8 * history.half_life) * history.hits
    shape = (history.n_users, history.n_items)
    recent_hits = sparse.csr_array((weights, history.items, history.starts), shape)
    lifts = {}
    for name in names:
        segments: Codes = history.user_attributes.categories[name]
        membership = sparse.eye_array(segments.max() + 1, format="csr")[segments]
        observed = (membership.T.tocsr() @ recent_hits)[:, :top].toarray()
        expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / max(observed.sum(), 1e-30)
        lifts[name] = ((observed + smoothing / 10) / (expected + smoothing / 10)).astype(np.float32)
    return lifts
