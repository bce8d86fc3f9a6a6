"""What the neighbourhood models share: pruning an item × item table, and making it current."""

from collections.abc import Callable

import numpy as np
from pydantic import Field
from scipy import sparse

from kion_baselines.data.arrays import Codes, Pairs, offsets
from kion_baselines.history import History
from kion_baselines.model import Model, ModelConfig
from kion_baselines.ranking.scores import Scores, SparseScores
from kion_baselines.runtime.workers import in_threads

_EVENTS_PER_JOB = 100_000


def strongest(history: History, rows_of: Callable[[Codes], Scores], k: int) -> sparse.csr_array:
    """Items × items: the k largest positive scores of each item's row, itself left out.

    An item with one event gets none: its neighbours are its one user's own items.
    """

    def prune(items: Codes) -> sparse.csr_array:
        itself = Pairs(np.arange(len(items) + 1), items)
        return rows_of(items).strongest(k, itself, history.n_items)

    items = np.flatnonzero(history.counts > 1).astype(np.int32)
    job = np.cumsum(history.counts[items] + 25, dtype=np.float64) // _EVENTS_PER_JOB
    jobs = np.split(items, np.flatnonzero(np.diff(job)) + 1)
    rows = sparse.vstack(list(in_threads(prune, jobs)), format="csr")
    starts = rows.indptr[offsets(history.counts > 1)]
    return sparse.csr_array((rows.data, rows.indices, starts), (history.n_items,) * 2)


def scaled(
    table: sparse.csr_array, rows: np.ndarray | None = None, columns: np.ndarray | None = None
) -> sparse.csr_array:
    values = table.data.astype(np.float32)
    if rows is not None:
        values *= np.repeat(rows, np.diff(table.indptr))
    if columns is not None:
        values *= columns[table.indices]
    parts = (values, table.indices.astype(np.int32), table.indptr.astype(np.int64))
    return sparse.csr_array(parts, shape=table.shape)


class NeighbourModel(Model):
    """Scores an item by its similarity to the user's last events."""

    class Config(ModelConfig):
        neighbours: int = Field(default=100, ge=1)
        """Similar items kept for each item."""
        last: int | None = Field(default=20, ge=1)
        """How many of a user's latest events count."""
        fade: float = Field(default=0.9, gt=0, le=1)
        """What each of those counts for, beside the one after it, where they have an order."""
        trend: float = Field(default=1.0, ge=0)
        """The weight of what is popular now, beside the neighbours' 1; a tenth of it in a log with
        no times, which has no "now". At 0, time is ignored."""

    config: Config
    table: sparse.csr_array

    def keep(self, history: History, table: sparse.csr_array) -> None:
        """Store the table; with `trend`, each row as shares, to mix with those of popularity."""
        if self.config.trend:
            table = scaled(table, rows=1 / np.maximum(abs(table).sum(axis=1), 1e-30))
        self.table = table

    def score(self, history: History, users: Codes) -> Scores:
        config = self.config
        if history.timed:
            profile, trend = history.profile(users, config.last, config.fade), config.trend
        else:
            profile, trend = history.profile(users, last=None), config.trend / 10
        return SparseScores(profile, self.table, trend * history.trend)
