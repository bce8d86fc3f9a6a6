"""Co-visitation: what people went on to see, lately, around the time they saw an item."""

import numba
import numpy as np
from pydantic import Field
from scipy import sparse

from kion_baselines.data.arrays import Codes, Floats, Offsets, offsets
from kion_baselines.history import History
from kion_baselines.models.neighbours import NeighbourModel, scaled, strongest
from kion_baselines.ranking.scores import Scores, SparseScores


class Covisit(NeighbourModel):
    """Counts pairs of events that are close in a user's history, and recent."""

    class Config(NeighbourModel.Config):
        span: int = Field(default=20, ge=1)
        """How many events apart a pair may be."""
        closeness: float = Field(default=0.5, ge=0)
        """A pair that is n events apart counts n to the minus this power."""
        backward: float = Field(default=0.5, ge=0)
        """What a pair counts for against the order of time."""
        memory: float = Field(default=16, gt=0)
        """The pairs' half-life, as a multiple of the half-life of popularity."""
        momentum: float = Field(default=1.0, ge=0)
        """The power of an item's share now over its share of the pairs, by which it is favoured."""
        shrinkage: float = Field(default=50, ge=0)
        """The weight of pairs at which an item's neighbours are half trusted."""

    config: Config
    textbook = {"trend": 0, "momentum": 0, "memory": 1e9, "fade": 1}

    def fit(self, history: History) -> None:
        config = self.config
        weights = history.weights * history.fading(history.half_life * config.memory)
        shares = np.bincount(history.items, weights) / weights.sum()
        favour = (history.trend / np.maximum(shares, 1e-12)) ** config.momentum
        worth = (weights * favour[history.items]).astype(np.float32)
        steps = np.arange(-config.span, config.span + 1)
        by_step = np.maximum(abs(steps), 1.0) ** -config.closeness * np.where(
            steps < 0, config.backward, 1
        )
        by_item = _events_by_item(history, weights, config.span)

        def rows_of(items: Codes) -> Scores:
            events = by_item[items]
            first = np.maximum(
                history.starts[history.users[events.indices]], events.indices - config.span
            )
            stop = np.minimum(
                history.starts[history.users[events.indices] + 1], events.indices + config.span + 1
            )
            starts = offsets(stop - first)
            around = _around(events.indices, first, starts, history.items, worth, by_step)
            owners = sparse.csr_array(
                (events.data, np.arange(events.nnz), events.indptr), (len(items), events.nnz)
            )
            return SparseScores(
                owners, sparse.csr_array((*around, starts), (events.nnz, history.n_items))
            )

        table = strongest(history, rows_of, config.neighbours)
        self.table = scaled(table, rows=1 / (table.sum(axis=1) + config.shrinkage + 1e-30))


def _events_by_item(history: History, weights: Floats, span: int) -> sparse.csr_array:
    """Items × events, with a 1 at each event that has one near it which has not faded away."""
    events = np.arange(len(weights), dtype=np.int32)
    newest = events + np.minimum(history.later_events, span)
    events = events[weights[newest] > 1e-3 * history.weights[newest]]
    places = (history.items[events], events)
    return sparse.csr_array(
        (np.ones(len(events), np.float32), places), (history.n_items, len(weights))
    )


@numba.njit(cache=True, nogil=True)
def _around(
    events: Codes, first: Offsets, starts: Offsets, items: Codes, worth: Floats, by_step: np.ndarray
) -> tuple[Floats, Codes]:
    """The weights and the items of the events around each of `events`, end to end."""
    values, neighbours = np.empty(starts[-1], np.float32), np.empty(starts[-1], np.int32)
    for row, event in enumerate(events):
        for slot in range(starts[row], starts[row + 1]):
            other = first[row] + slot - starts[row]
            values[slot] = worth[other] * by_step[other - event + len(by_step) // 2]
            neighbours[slot] = items[other]
    return values, neighbours
