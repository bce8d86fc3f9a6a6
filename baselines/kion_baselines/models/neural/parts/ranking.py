"""Networks that rank by a user's vector times an item's, on top of what is popular now."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator
from pydantic import Field

from kion_baselines.data.arrays import Codes, Offsets
from kion_baselines.history import History
from kion_baselines.models.neural.parts.events import Events
from kion_baselines.models.neural.parts.model import Lesson, NeuralModel
from kion_baselines.models.neural.parts.popularity import Popularity
from kion_baselines.ranking.scores import FactorScores, Scores

if TYPE_CHECKING:
    from torch import Tensor

    from kion_baselines.models.neural.parts.losses import SampledSoftmax

_TRUSTS = np.array([0.25, 0.35, 0.5, 0.7, 1, 1.4])
_VALIDATION_NEGATIVES = 1024
_VALIDATION_SEEN = 1000


class RankingModel(NeuralModel):
    """A subclass also reads vectors off its network."""

    class Config(NeuralModel.Config):
        as_published = {"events": 10**9, "targets": 10**9}

        popularity_prior: float = Field(default=1, ge=0)
        events: int = Field(default=1_500_000, ge=1)
        """About so many of the newest events are learnt from."""

    config: Config
    score_scale = "log_lift"

    @abstractmethod
    def user_vectors(self, events: Events, users: Codes) -> Tensor:
        """From these users' events. A user of whom nothing is known gets zeros."""

    @abstractmethod
    def item_vectors(self, items: Offsets) -> Tensor: ...

    def fit(self, history: History) -> None:
        self.seen_again = self.repeats(history)
        self.popularity = Popularity(history, used=self.config.popularity_prior > 0)
        super().fit(history)
        del self.popularity

    def softmax(self, negatives: int, random: Generator) -> SampledSoftmax:
        from kion_baselines.models.neural.parts.losses import SampledSoftmax

        return SampledSoftmax(
            self.popularity, self.item_vectors, negatives, self.seen_again, random
        )

    def validation_loss(self, lesson: Lesson) -> float:
        return min(self.losses_by_trust(lesson))

    def calibrate(self, lesson: Lesson) -> None:
        trust = _TRUSTS[np.argmin(self.losses_by_trust(lesson))] if len(lesson.held) else 1
        # Where no user has two events, a sequence model has learnt nothing.
        self.trust = float(trust) * 0.8 if self.effort.targets else 0

    def finish(self, history: History) -> None:
        self.items = self.item_vectors(np.arange(history.n_items)).cpu().numpy() * self.trust
        self.network.cpu()

    def score(self, history: History, users: Codes) -> Scores:
        vectors = self.user_vectors(Events.of(history), users).numpy()
        return FactorScores(vectors, self.items)

    def losses_by_trust(self, lesson: Lesson) -> list[float]:
        """A network is surer of the next event than it should be of the next window.

        So the held-out events are foretold with its vectors at several scales.
        """
        held = lesson.held
        users, rows, sizes = np.unique(held.users, return_inverse=True, return_counts=True)
        vectors = self.user_vectors(lesson.events, users)
        seen = lesson.events.last(users, _VALIDATION_SEEN)[0]
        # As in MAP, each user has one vote.
        votes = held.hits / sizes[rows] / len(users)
        found = []
        for trust in _TRUSTS:
            softmax = self.softmax(_VALIDATION_NEGATIVES, np.random.default_rng(0))
            losses = softmax(vectors * trust, seen, held, np.arange(len(held)), rows)
            found.append(float(losses.cpu().numpy() @ votes))
        return found


class SoftmaxModel(RankingModel):
    """Reads a user's items, and learns by a sampled softmax over the catalogue."""

    class Config(RankingModel.Config):
        negatives: int = Field(default=128, ge=2)
        """About so many items stand for the whole catalogue in each step."""
        features: bool = True
        """Whether an item's genres and other tags add to its vector."""

    config: Config

    def item_vectors(self, items: Offsets) -> Tensor:
        import torch

        return self.network.item_embedding(torch.as_tensor(items + 1))
