"""What every neural model is: a network, its losses, and one way to train it.

This module and the models' own load without PyTorch, so that `kion models` can list them.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.random import Generator
from pydantic import Field

from kion_baselines.data.arrays import Offsets
from kion_baselines.history import History
from kion_baselines.model import Model, ModelConfig
from kion_baselines.models.neural.parts.events import Events, held_out
from kion_kit.errors import import_extra

if TYPE_CHECKING:
    from kion_baselines.models.neural.parts.training import Losses

_MOST_SPARED = 0.02


@dataclass(frozen=True)
class Lesson:
    """What a network learns from."""

    events: Events
    held: Events
    batch: int
    random: Generator

    def shuffled(self, indices: Offsets) -> Iterator[Offsets]:
        """These events in random batches."""
        order = self.random.permutation(indices)
        for first in range(0, len(order), self.batch):
            yield np.sort(order[first : first + self.batch])


class NeuralModel(Model):
    """A subclass builds `self.network`, gives its losses, and reads vectors off it."""

    class Config(ModelConfig):
        factors: int = Field(default=64, ge=1)
        """The length of the vectors."""
        epochs: int = Field(default=30, ge=1)
        """The most passes over the events."""
        targets: int = Field(default=3_000_000, ge=1)
        """Training stops after predicting so many events, over all passes."""
        seconds: float | None = Field(default=None, gt=0)
        """Training stops after so long. A fit that this cuts short does not repeat exactly."""
        validation: float = Field(default=0.2, ge=0, lt=1)
        """The share of returning users, up to 2,000, whose last window is held out to check on."""
        patience: int = Field(default=2, ge=1)
        """Training stops after so many checks that gain under 0.2% on the held-out users."""
        batch: int = Field(default=1024, ge=1)
        """The most events in a step."""
        learning_rate: float = Field(default=0.003, gt=0, le=10)
        """The size of AdamW's steps."""
        weight_decay: float = Field(default=0.1, ge=0)
        """AdamW's pull of the weights towards zero."""
        device: Literal["auto", "cpu", "cuda"] = "auto"
        """Where to train; `auto` takes a GPU if there is one."""

    config: Config
    network: Any
    fewest_batches = 16
    """A pass over a small log still takes so many steps."""

    def fit(self, history: History) -> None:
        import_extra("torch", "neural")
        from kion_baselines.models.neural.parts.training import seeded_on, train

        config = self.config
        lesson = self.lesson(history, config.validation)
        check = partial(self.validation_loss, lesson) if len(lesson.held) else None
        with seeded_on(config.device, config.seed):
            self.network = self.build(history, lesson)
            self.effort = train(self.network, partial(self.losses, lesson), check, config)
            self.calibrate(lesson)
            # A small log cannot spare what was held out, and is quick to learn again in full.
            spared = len(lesson.held) / len(lesson.events)
            if spared > _MOST_SPARED and config.seconds is None:
                as_long = {"targets": int(self.effort.best_targets * (1 + spared))}
                lesson = self.lesson(history, validation=0)
                self.network = self.build(history, lesson)
                one_pass = partial(self.losses, lesson)
                train(self.network, one_pass, None, config.model_copy(update=as_long))
            self.finish(history)

    def events_in(self, history: History) -> Events:
        return Events.of(history)

    def lesson(self, history: History, validation: float) -> Lesson:
        events, random = self.events_in(history), np.random.default_rng(self.config.seed)
        is_held = held_out(events, validation, random)
        batch = min(self.config.batch, max(len(events) // self.fewest_batches, 1))
        return Lesson(events.where(~is_held), events.where(is_held), batch, random)

    def calibrate(self, lesson: Lesson) -> None:
        """Learn what else the held-out events can tell, while the network has not seen them."""

    @abstractmethod
    def build(self, history: History, lesson: Lesson) -> Any:
        """A fresh `torch.nn.Module`."""

    @abstractmethod
    def losses(self, lesson: Lesson) -> Losses:
        """One pass over the lesson's events."""

    @abstractmethod
    def validation_loss(self, lesson: Lesson) -> float:
        """How badly the network foretells the held-out events."""

    @abstractmethod
    def finish(self, history: History) -> None:
        """Keep what scoring needs, off the GPU."""
