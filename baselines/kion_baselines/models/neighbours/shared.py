"""What the item-to-item models share: their parameters, pruning, and a user's profile."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pydantic import Field
from scipy import sparse

from kion_baselines.data.arrays import Codes, Pairs, offsets
from kion_baselines.history import History
from kion_baselines.parameters import Choices, ModelConfig, auto, prior_weight
from kion_baselines.ranking.scores import Scores
from kion_baselines.runtime.workers import in_threads

_EVENTS_PER_JOB = 100_000


def _if_next(choices: list[Any]) -> Choices:
    return lambda history: choices if history.predicts_next else []


class ProfileConfig(ModelConfig):
    as_published = {"last": None, "fade": 1, "weighted": False}

    last: int | None = auto(20, _if_next([5, 20, None]), refit=False, ge=1)
    """The number of a user's latest events that form their profile; none uses all."""
    fade: float = auto(0.9, _if_next([0.3, 0.5, 0.7, 0.9, 1]), refit=False, gt=0, le=1)
    """The decay of the profile: each event weighs this much of the one after it."""
    weighted: bool = True
    """Whether repeats, watch share and ratings weight the events, or feedback is binary."""
    popularity_prior: float = prior_weight(1)


class NeighbourConfig(ProfileConfig):
    as_published = ProfileConfig.as_published | {"momentum": 0}

    neighbours: int = auto(100, [100, 400], ge=1)
    """The number of most similar items that are kept for each item."""
    momentum: float = Field(default=1.0, ge=0)
    """Similarities are multiplied by this power of the item's growth in popularity."""


def user_profiles(history: History, users: Codes, config: ProfileConfig) -> sparse.csr_array:
    """Users × items: the weight of each item in each user's profile."""
    # In a random holdout the last events are not special, so recency applies only on request.
    last = config.last if history.predicts_next or "last" in config.model_fields_set else None
    fade = config.fade if history.predicts_next or "fade" in config.model_fields_set else 1
    profiles = history.profile(users, last, fade)
    if config.weighted:
        return profiles
    profiles.sum_duplicates()
    return profiles.sign()


def nearest_neighbours(
    history: History, similarities: Callable[[Codes], Scores], config: NeighbourConfig
) -> sparse.csr_array:
    """Items × items: each item's largest positive `similarities` to other items.

    Outside the textbook model, an item with a single event gets no neighbours. They would be
    the other items of its one user, and such items can be most of a large catalogue.
    """

    def prune(items: Codes) -> sparse.csr_array:
        itself = Pairs.one_each(items)
        return similarities(items).strongest(config.neighbours, itself, history.n_items)

    has_neighbours = history.counts > (0 if config.textbook else 1)
    items = np.flatnonzero(has_neighbours).astype(np.int32)
    job = np.cumsum(history.counts[items] + 25, dtype=np.float64) // _EVENTS_PER_JOB
    jobs = np.split(items, np.flatnonzero(np.diff(job)) + 1)
    rows = sparse.vstack(list(in_threads(prune, jobs)), format="csr")
    starts = rows.indptr[offsets(has_neighbours)]
    return sparse.csr_array((rows.data, rows.indices, starts), (history.n_items,) * 2)
