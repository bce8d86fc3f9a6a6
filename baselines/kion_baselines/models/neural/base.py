"""The base class of the neural models: it holds out events, trains the network and scores.

A model gives its network, its losses, and its user and item vectors. The score is their dot
product. In training, the log-popularity of an item at the time of the event is added to it, so the
vectors learn a user's lift over popularity. With `popularity_prior=0` nothing is added.
"""

from abc import abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
from torch import Tensor, nn

from kion_baselines.data.arrays import Codes, Offsets
from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.models.neural.parts.data import Interactions, TrainingSplit, held_out
from kion_baselines.models.neural.parts.losses import sampled_softmax_loss
from kion_baselines.models.neural.parts.sampling import NegativeSampler
from kion_baselines.models.neural.parts.training import Losses, seeded_on, train
from kion_baselines.ranking.scores import FactorScores, Scores

_REFIT_ABOVE_SHARE = 0.02
_SCALES = np.array([0.25, 0.35, 0.5, 0.7, 1, 1.4])
_SHRINKAGE_IN_TIME = 0.8  # The next window is harder to predict than the one just held out.
_VALIDATION_NEGATIVES = 1024
_VALIDATION_SEEN = 1000


class NeuralModel(Model):
    network: Any
    score_scale: Literal["share", "log_lift", "unknown"] = "log_lift"
    min_batches = 16
    """On a small log, batches shrink until an epoch has this many."""

    @abstractmethod
    def build(self, history: History, data: TrainingSplit) -> nn.Module:
        """A new, untrained network. It becomes `self.network`."""

    @abstractmethod
    def losses(self, data: TrainingSplit) -> Losses:
        """One epoch: the loss of each batch, and how many events it predicts."""

    @abstractmethod
    def user_vectors(self, events: Interactions, users: Codes) -> Tensor:
        """A vector for each user, given their events. An unknown user gets zeros."""

    @abstractmethod
    def item_vectors(self, items: Offsets) -> Tensor: ...

    def fit(self, history: History) -> None:
        config = self.config
        data = self.split(history, config.validation)
        validate = (lambda: min(self.validation_losses(data))) if len(data.held_out) else None
        with seeded_on(config.device, config.seed):
            self.network = self.build(history, data)
            self.report = train(self.network, partial(self.losses, data), validate, config)
            best_scale = _SCALES[np.argmin(self.validation_losses(data))] if validate else 1
            # Where no user has two events, a sequence model has learnt nothing.
            self.scale = float(best_scale) if self.report.targets else 0
            self.scale *= _SHRINKAGE_IN_TIME if history.timed else 1
            # A small log needs its held-out events, and is quick to train on again with them.
            share = len(data.held_out) / len(data.events)
            if share > _REFIT_ABOVE_SHARE and config.seconds is None:
                budget = {"targets": int(self.report.best_targets * (1 + share))}
                data = self.split(history, validation=0)
                self.network = self.build(history, data)
                epoch = partial(self.losses, data)
                train(self.network, epoch, None, config.model_copy(update=budget))
            self.finish(history)

    def score(self, history: History, users: Codes) -> Scores:
        vectors = self.user_vectors(self.interactions(history), users)
        return FactorScores(vectors.numpy(), self.items)

    def similar_items(self, history: History, items: Codes) -> Scores:
        # Any further column of a rating model is there to add the user's bias.
        return FactorScores.cosines(self.items[:, : self.config.factors], items)

    def interactions(self, history: History) -> Interactions:
        return Interactions.of(history, self.config.weighted)

    def split(self, history: History, validation: float) -> TrainingSplit:
        events, random = self.interactions(history), np.random.default_rng(self.config.seed)
        is_held_out = held_out(events, validation, random, history.predicts_next)
        return TrainingSplit(
            events=events.where(~is_held_out),
            held_out=events.where(is_held_out),
            batch_size=min(self.config.batch, max(len(events) // self.min_batches, 1)),
            sampler=NegativeSampler(history, by_popularity=self.config.popularity_prior > 0),
            repeats=self.repeats(history),
            random=random,
        )

    def validation_losses(self, data: TrainingSplit) -> list[float]:
        """The softmax loss of the held-out events, with the scores at each of `_SCALES`.

        A network that learns the next event is overconfident about the whole next window. Scaling
        its scores corrects that, as temperature scaling does for a classifier.
        """
        events, targets = data.held_out, np.arange(len(data.held_out))
        users, rows, sizes = np.unique(events.users, return_inverse=True, return_counts=True)
        vectors = self.user_vectors(data.events, users)
        seen = data.events.last(users, _VALIDATION_SEEN)[0]
        weights = events.hits / sizes[rows] / len(users)  # As in MAP, all users count equally.
        means = []
        for scale in _SCALES:
            fixed = replace(data, events=events, random=np.random.default_rng(0))
            losses = sampled_softmax_loss(
                vectors * scale,
                self.item_vectors,
                fixed,
                targets,
                rows,
                seen,
                _VALIDATION_NEGATIVES,
            )
            means.append(float(losses.cpu().numpy() @ weights))
        return means

    def finish(self, history: History) -> None:
        """Keep what scoring needs, on the CPU."""
        self.items = self.item_vectors(np.arange(history.n_items)).cpu().numpy() * self.scale
        self.network.cpu()
