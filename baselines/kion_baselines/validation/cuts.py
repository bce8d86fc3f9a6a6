"""A model's lists for a sample of users in the last training window, with what they really saw."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from kion_baselines.data.arrays import Codes
from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.prediction import as_frame, top_items
from kion_kit.ids import USER
from kion_kit.release import Holdout, Release, cut_before
from kion_scorer.evaluation import Evaluator

SOURCE_DEPTH = 100
_MOST_USERS = 5000
_MOST_CUTS = 3
_EVENTS_IN_ALL_CUTS = 2_000_000


def past_holdout(release: Release, back: int, seed: int) -> Holdout:
    """The release cut as the organiser cut the log, so many windows before its end."""
    manifest = release.manifest
    if manifest.holdout is not None:
        return release.holdout(seed + back)
    return cut_before(release, release.end, back, min(back, manifest.horizons))


@dataclass
class Validation:
    release: Release
    """What was known before the window, of the sampled users alone."""
    labels: pl.DataFrame
    method: str
    lists: pl.DataFrame = field(init=False)
    sources: dict[str, pl.DataFrame] = field(default_factory=dict)
    """A blend's sources' own lists, to SOURCE_DEPTH."""
    candidates: pl.DataFrame | None = None

    @classmethod
    def of(cls, holdout: Holdout, history: History, users: Codes, method: str) -> "Validation":
        ids = history.user_ids.ids.gather(users).sort()
        sampled = pl.col(USER).is_in(ids.implode())
        release = holdout.release
        known = replace(
            release,
            targets=ids,
            interactions=release.interactions.filter(sampled),
            users=release.users.filter(sampled),
        )
        labels = pl.concat(holdout.labels.values()).filter(sampled)
        return cls(known, labels, method)

    def evaluator(self) -> Evaluator:
        return Evaluator(self.release, {"public": self.labels})


def labelled_users(holdout: Holdout, history: History, seed: int) -> Codes:
    """The users with a label, in a random order."""
    ids = pl.concat(board[USER] for board in holdout.labels.values()).unique().sort()
    return np.random.default_rng(seed).permutation(history.user_ids.exact_codes(ids))


class ValidationCut:
    """A release cut as the contest is, with a sample of its labelled users to score models on."""

    def __init__(self, release: Release, back: int, seed: int) -> None:
        self._release, self._back, self._seed = release, back, seed

    @cached_property
    def holdout(self) -> Holdout:
        return past_holdout(self._release, self._back, self._seed)

    @cached_property
    def history(self) -> History:
        return History(self.holdout.release)

    @cached_property
    def labelled_users(self) -> Codes:
        """In a random order. There are none if nothing is left to train on."""
        if self.holdout.release.interactions.is_empty():
            return np.empty(0, np.int32)
        return labelled_users(self.holdout, self.history, self._seed)

    @cached_property
    def users(self) -> Codes:
        """The users that choices are made on. A report takes its users from the other end."""
        return np.sort(self.labelled_users[:_MOST_USERS])

    def fit(self, model: Model) -> Model:
        model.fit(self.history)
        return model

    def lists(self, model: Model, users: Codes) -> pl.DataFrame:
        history = self.history
        top = top_items(model, history, users, history.release.manifest.k)
        return as_frame(history.user_ids.ids.gather(users), history.item_ids.ids, top)

    def per_user(self, model: Model) -> np.ndarray:
        """The leading metric of a model that was fitted on this cut, for each of `users`."""
        return self._evaluator.estimate(self.lists(model, self.users)).per_user

    @cached_property
    def _evaluator(self) -> Evaluator:
        return Validation.of(self.holdout, self.history, self.users, method="").evaluator()


def validation_cuts(history: History, seed: int) -> list[ValidationCut]:
    """The last few windows, the latest first, or one holdout. Each is cut when it is first used."""
    count = 1
    if history.timed:
        affordable = 1 + _EVENTS_IN_ALL_CUTS // len(history.items)
        count = max(1, min(_MOST_CUTS, history.past_windows, affordable))
    return [ValidationCut(history.release, back, seed) for back in range(1, count + 1)]


def validate(model: Model, cut: ValidationCut) -> Validation | None:
    """Fit the model on the cut, and list its users' items. None if it has no labels."""
    users = np.sort(cut.labelled_users[-_MOST_USERS:])
    if not len(users):
        return None
    method = "A copy of the model was fitted without it."
    validation = Validation.of(cut.holdout, cut.history, users, method)
    validation.lists = cut.lists(cut.fit(model), users)
    return validation
