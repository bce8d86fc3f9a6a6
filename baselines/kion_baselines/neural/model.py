"""What every neural model is: a network that gives a vector to each user and each item.

This module and the models' own load without PyTorch, so that `kion models` can list them.
"""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.random import Generator
from pydantic import Field

from kion_baselines.arrays import Codes, Offsets, Pairs
from kion_baselines.history import History
from kion_baselines.model import Model, ModelConfig
from kion_baselines.neural.events import Events, held_out
from kion_baselines.neural.popularity import Popularity
from kion_baselines.scores import FactorScores, Scores
from kion_kit.errors import import_extra

if TYPE_CHECKING:
    from torch import Tensor

    from kion_baselines.neural.training import Losses

_FEWEST_BATCHES = 16


@dataclass(frozen=True)
class Lesson:
    """What a network learns from."""

    events: Events
    popularity: Popularity
    repeats: bool
    batch: int
    random: Generator


class NeuralModel(Model):
    """A subclass builds `self.network`, gives its losses, and reads vectors off it."""

    class Config(ModelConfig):
        factors: int = Field(default=64, ge=1)
        """The length of the vectors."""
        taste: float | None = Field(default=0.7, gt=0)
        """The network learns a user's lift over what was popular at the time, and this much of it
        is added to an item's log-popularity now. With None it learns popularity as well, and
        ranks alone."""
        events: int = Field(default=1_500_000, ge=1)
        """About so many of the newest events are learnt from."""
        epochs: int = Field(default=30, ge=1)
        """The most passes over those events."""
        targets: int = Field(default=3_000_000, ge=1)
        """Training stops after predicting so many events, over all passes."""
        seconds: float | None = Field(default=None, gt=0)
        """Training stops after so long. A fit that this cuts short does not repeat exactly."""
        validation: float = Field(default=0.1, ge=0, le=1)
        """The share of returning users whose last window is held out for early stopping."""
        patience: int = Field(default=2, ge=1)
        """Training stops after so many checks with no gain on those users."""
        batch: int = Field(default=2048, ge=1)
        """The most events in a step."""
        learning_rate: float = Field(default=0.003, gt=0, le=10)
        """The size of AdamW's steps."""
        weight_decay: float = Field(default=0.1, ge=0)
        """AdamW's pull of the weights towards zero."""
        device: Literal["auto", "cpu", "cuda"] = "auto"
        """Where to train; `auto` takes a GPU if there is one."""

    config: Config
    textbook: Any = {"taste": None, "events": 10**9, "targets": 10**9}
    network: Any

    @abstractmethod
    def build(self, history: History, lesson: Lesson) -> Any:
        """A fresh `torch.nn.Module`."""

    @abstractmethod
    def losses(self, lesson: Lesson) -> Losses:
        """One pass over the lesson."""

    @abstractmethod
    def validation_loss(self, lesson: Lesson, held: Events) -> float:
        """How badly the network foretells the held-out events."""

    @abstractmethod
    def user_vectors(self, events: Events, users: Codes) -> Tensor:
        """From these users' events. A user of whom nothing is known gets zeros."""

    @abstractmethod
    def item_vectors(self, items: Offsets) -> Tensor: ...

    def fit(self, history: History) -> None:
        import_extra("torch", "neural")
        from kion_baselines.neural.training import seeded_on, train

        config = self.config
        random = np.random.default_rng(config.seed)
        events = self.events_in(history)
        is_held = held_out(history, config.validation, random)
        lesson = Lesson(
            self.choose(events.where(~is_held)),
            Popularity(history, used=config.taste is not None),
            history.repeats if config.repeats is None else config.repeats,
            min(config.batch, max(len(events) // _FEWEST_BATCHES, 1)),
            random,
        )
        check = partial(self.validation_loss, lesson, events.where(is_held))
        with seeded_on(config.device, config.seed):
            self.network = self.build(history, lesson)
            one_pass = partial(self.losses, lesson)
            self.effort = train(self.network, one_pass, check if is_held.any() else None, config)
            self.finish(history)

    def events_in(self, history: History) -> Events:
        return Events.of(history)

    def choose(self, events: Events) -> Events:
        """The events to keep for the lesson."""
        return events

    def finish(self, history: History) -> None:
        """Keep what scoring needs."""
        taste = self.config.taste
        self.items = self.item_vectors(np.arange(history.n_items)).cpu().numpy() * (taste or 1)
        self.network.cpu()
        self.prior = None if taste is None else np.log(history.trend)

    def score(self, history: History, users: Codes) -> Scores:
        vectors = self.user_vectors(Events.of(history), users).numpy()
        return FactorScores(vectors, self.items, self.prior)


class SoftmaxModel(NeuralModel):
    """Reads a user's items, and learns by a sampled softmax over the catalogue."""

    class Config(NeuralModel.Config):
        negatives: int = Field(default=256, ge=2)
        """About so many items stand for the whole catalogue in each step."""
        features: bool = True
        """Whether an item's genres and other tags add to its vector."""

    config: Config

    def item_vectors(self, items: Offsets) -> Tensor:
        import torch

        return self.network.item_embedding(torch.as_tensor(items + 1))

    def softmax(self, lesson: Lesson, negatives: int | None = None) -> Any:
        from kion_baselines.neural.losses import SampledSoftmax

        size = negatives or self.config.negatives
        return SampledSoftmax(lesson.popularity, self.item_vectors, size, lesson.repeats)

    def validation_loss(self, lesson: Lesson, held: Events) -> float:
        users, rows, sizes = np.unique(held.users, return_inverse=True, return_counts=True)
        vectors = self.user_vectors(lesson.events, users) * (self.config.taste or 1)
        seen: Pairs = lesson.events.last(users, 1000)[0]
        losses = self.softmax(lesson, 2048)(
            vectors,
            seen,
            held,
            np.arange(len(held)),
            rows,
            np.random.default_rng(0),
        )
        # As in MAP, each user has one vote.
        return float((losses.cpu().numpy() * held.hits / sizes[rows]).sum() / len(users))
