"""LightGCN: vectors smoothed over the graph of users and items (He and others, 2020)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field
from scipy import sparse

from kion_baselines.data.arrays import Codes, Floats, Offsets, scaled
from kion_baselines.history import History
from kion_baselines.models.neural.mf import MF
from kion_baselines.models.neural.parts.events import Events
from kion_baselines.models.neural.parts.model import Lesson
from kion_baselines.models.neural.parts.pairs import PairModel

if TYPE_CHECKING:
    from torch import Tensor


class LightGCN(PairModel):
    """Averages each vector with its neighbours', and learns by the BPR loss."""

    class Config(PairModel.Config):
        layers: int = Field(default=3, ge=1, le=10)
        """Rounds of propagation, whose results are averaged with the learnt vectors."""
        events: int = Field(default=400_000, ge=1)
        """About so many of the newest events are learnt from. Each step visits them all."""
        start: Literal["random", "mf"] = "random"
        """With `mf`, that model is fitted first and its vectors are the starting point."""
        regularisation: float = Field(default=0.001, ge=0)
        """The penalty on the squared size of the vectors in each pair."""
        learning_rate: float = Field(default=0.03, gt=0, le=10)
        """The size of AdamW's steps."""

    config: Config
    smoothed: Tensor
    handed_on: Tensor
    fewest_batches = 4

    def fit(self, history: History) -> None:
        self.start = None
        if self.config.start == "mf":
            # Both tables must be for the same users, so both models learn from the same events.
            shared = (self.config.model_fields_set | {"events"}) & set(MF.Config.model_fields)
            self.start = MF(**self.config.model_dump(include=shared))
            self.start.fit(history)
        super().fit(history)

    def build(self, history: History, lesson: Lesson) -> Any:
        from kion_baselines.models.neural.parts.graph import Graph

        network = super().build(history, lesson)
        if self.start is not None:
            network.load_state_dict(self.start.network.state_dict())
        events = lesson.events
        self.degrees = np.bincount(events.items, events.weights, history.n_items)
        # Row 0 of the table has no edges.
        edges = self._edges(events, np.flatnonzero(self.rows).astype(np.int32))
        edges = sparse.vstack([sparse.csr_array((1, history.n_items)), edges], format="csr")
        self.graph = Graph(edges, self.config.layers)
        return network

    def tables(self) -> tuple[Tensor, Tensor]:
        return self.graph(*super().tables())

    def loss(self, seen: Tensor, drawn: Tensor) -> Tensor:
        from torch.nn.functional import softplus

        return softplus(drawn - seen)

    def losses_by_trust(self, lesson: Lesson) -> list[float]:
        self._settle()
        return super().losses_by_trust(lesson)

    def finish(self, history: History) -> None:
        self._settle()
        super().finish(history)
        self.handed_on, self.smoothed = self.handed_on.cpu(), self.smoothed.cpu()
        del self.graph, self.start

    def _settle(self) -> None:
        """Work out the items' vectors, and what each item hands on to its users."""
        self.smoothed = self.tables()[1]
        self.handed_on = self.graph.sums(*super().tables(), self.config.layers - 1)[1]

    def user_vectors(self, events: Events, users: Codes) -> Tensor:
        """The last round runs on all of a user's events, also those that training left out."""
        from kion_baselines.models.neural.parts.embeddings import product, rows_of

        received = product(rows_of(self._edges(events, users)), self.handed_on)
        return (super().user_vectors(events, users) + received) / (self.config.layers + 1)

    def item_vectors(self, items: Offsets) -> Tensor:
        return self.smoothed[items]

    def _edges(self, events: Events, users: Codes) -> sparse.csr_array:
        """Users × items, each edge divided by the roots of its two ends' degrees."""
        seen, indices = events.last(users, len(events))
        weights = events.weights[indices] * (self.degrees[seen.items] > 0)
        edges = sparse.csr_array(
            (weights, seen.items, seen.starts), (len(users), len(self.degrees))
        )
        return scaled(edges, _inverse_root(edges.sum(axis=1)), _inverse_root(self.degrees))


def _inverse_root(degrees: np.ndarray) -> Floats:
    return (np.maximum(degrees, 1e-9) ** -0.5).astype(np.float32)
