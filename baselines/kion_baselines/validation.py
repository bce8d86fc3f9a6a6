"""A model's lists for a sample of users in the last training window, with what they really saw."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from kion_baselines.data.arrays import Codes
from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.prediction import as_frame, top_items
from kion_baselines.registry import create
from kion_kit.ids import USER
from kion_kit.release import Release
from kion_kit.release.cutting import Holdout, cut_before

SOURCE_DEPTH = 100
_MOST_USERS = 5000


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


def labelled_users(holdout: Holdout, history: History, seed: int) -> Codes:
    """The users with a label, in a random order."""
    ids = pl.concat(board[USER] for board in holdout.labels.values()).unique().sort()
    return np.random.default_rng(seed).permutation(history.user_ids.exact_codes(ids))


def validate(model: Model, release: Release) -> Validation | None:
    """Fit a copy of the model without the last window. None if that leaves nothing to score."""
    holdout = past_holdout(release, 1, model.config.seed)
    if holdout.release.interactions.is_empty():
        return None
    history = History(holdout.release)
    users = np.sort(labelled_users(holdout, history, model.config.seed)[:_MOST_USERS])
    if not len(users):
        return None
    earlier = create(model)
    earlier.fit(history)
    validation = Validation.of(
        holdout, history, users, "A copy of the model was fitted without it."
    )
    top = top_items(earlier, history, users, release.manifest.k)
    validation.lists = as_frame(history.user_ids.ids.gather(users), history.item_ids.ids, top)
    return validation
