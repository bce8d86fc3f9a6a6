"""Co-visitation: items that were seen close together in the same user's history.

Paper: the related videos of YouTube (Davidson and others, 2010),
https://doi.org/10.1145/1864708.1864770

C[i, j] counts the pairs of events on items i and j that are at most `span` events apart in one
user's history. Each item keeps its k largest counts, and the scores of user u are X[u] · C.

Our defaults deviate in these ways, which `textbook` switches off:
- A pair counts less if it is old, if its events are far apart, or if j came before i.
- Each item's counts favour rising items, and are divided by their sum plus `shrinkage`.
- A user is scored by their last 20 events, the latest counting most.
"""

import numpy as np
from pydantic import Field
from scipy import sparse

from kion_baselines.data.arrays import Codes, Floats, Offsets, offsets, scaled
from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.models.neighbours.shared import (
    NeighbourConfig,
    nearest_neighbours,
    user_profiles,
)
from kion_baselines.parameters import auto
from kion_baselines.ranking.scores import Scores, SparseScores
from kion_baselines.runtime.jit import njit


class Covisit(Model):
    """Co-visitation: counts pairs of events that are close together in a user's history."""

    class Config(NeighbourConfig):
        as_published = NeighbourConfig.as_published | {
            "closeness": 0,
            "backward": 1,
            "memory": None,
            "shrinkage": None,
        }

        beta: float = auto(0, [0, 0.25, 0.5], ge=0)
        """A count is divided by this power of the neighbour's popularity."""
        span: int = Field(default=20, ge=1)
        """The largest distance, in events, between the two events of a pair."""
        closeness: float = auto(0.5, [0, 0.5, 1, 1.5], ge=0)
        """A pair at distance d has the weight 1 / d to this power."""
        backward: float = Field(default=0.5, ge=0)
        """The weight of a pair in which the neighbour came first."""
        memory: float | None = Field(default=16, gt=0)
        """The half-life of a pair, in half-lives of popularity; none never forgets."""
        shrinkage: float | None = Field(default=50, ge=0)
        """Added to an item's total before its counts are divided by it; none keeps raw counts."""

    config: Config
    score_scale = "share"

    def fit(self, history: History) -> None:
        config, span = self.config, self.config.span
        decay = history.fading(history.half_life * (config.memory or np.inf))
        weights = decay * (history.weights if config.weighted else 1)
        shares = np.bincount(history.items, weights) / weights.sum()
        growth = (history.trend / np.maximum(shares, 1e-12)) ** config.momentum
        growth /= (history.counts / history.counts.mean()) ** config.beta
        weights = (weights * growth[history.items]).astype(np.float32)
        steps = np.arange(-span, span + 1)
        by_step = np.maximum(abs(steps), 1.0) ** -config.closeness
        by_step[steps < 0] *= config.backward
        events_by_item = _events_by_item(history, decay, span)

        def count_pairs(items: Codes) -> Scores:
            """The product of two sparse matrices: items × their events, and events × items."""
            own = events_by_item[items]
            events, users = own.indices, history.users[own.indices]
            first = np.maximum(history.starts[users], events - span)
            starts = offsets(np.minimum(history.starts[users + 1], events + span + 1) - first)
            nearby = _nearby_events(events, first, starts, history.items, weights, by_step)
            return SparseScores(
                sparse.csr_array((own.data, np.arange(own.nnz), own.indptr), (len(items), own.nnz)),
                sparse.csr_array((*nearby, starts), (own.nnz, history.n_items)),
            )

        self.counts = nearest_neighbours(history, count_pairs, config)
        if config.shrinkage is not None:
            totals = self.counts.sum(axis=1) + config.shrinkage + 1e-30
            self.counts = scaled(self.counts, rows=1 / totals)

    def score(self, history: History, users: Codes) -> Scores:
        return SparseScores(user_profiles(history, users, self.config), self.counts)

    def similar_items(self, history: History, items: Codes) -> Scores:
        return SparseScores.rows_of(self.counts, items)


def _events_by_item(history: History, decay: Floats, span: int) -> sparse.csr_array:
    """Items × events. For speed, an event is left out if all of its pairs have decayed away."""
    events = np.arange(len(decay), dtype=np.int32)
    events = events[decay[events + np.minimum(history.events_after, span)] > 1e-3]
    ones = np.ones(len(events), np.float32)
    return sparse.csr_array((ones, (history.items[events], events)), (history.n_items, len(decay)))


@njit()
def _nearby_events(
    events: Codes, first: Offsets, starts: Offsets, items: Codes, weights: Floats, by_step: Floats
) -> tuple[Floats, Codes]:
    """The values and columns of a sparse matrix with a row for the events near each event."""
    values, columns = np.empty(starts[-1], np.float32), np.empty(starts[-1], np.int32)
    for row, event in enumerate(events):
        for cell in range(starts[row], starts[row + 1]):
            other = first[row] + cell - starts[row]
            values[cell] = weights[other] * by_step[other - event + len(by_step) // 2]
            columns[cell] = items[other]
    return values, columns
