"""The rankers' training data, from the label windows, and the users kept aside for validation."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from kion_baselines.blend.candidates import Candidates, concatenate_pairs
from kion_baselines.blend.label_windows import LabelWindow, LabelWindows
from kion_baselines.data.arrays import Codes, Floats, Mask, Pairs
from kion_baselines.prediction import as_frame, blocks
from kion_baselines.runtime.timing import stage
from kion_baselines.validation.cuts import SOURCE_DEPTH, Validation

_VALIDATION_SHARE = 0.15
_MOST_VALIDATION_USERS = 2000
# Negatives are sampled, because YetiRank's cost grows with the square of a user's candidates.
_MOST_NEGATIVES = 150
# Where few users have a hit among their candidates, up to four times as many users are tried.
_LEAST_USEFUL_SHARE = 0.25


@dataclass(frozen=True)
class TrainingData:
    """Candidates with their features × pairs matrix. A positive has a gain above 0."""

    pairs: Pairs
    features: Floats
    gains: Floats
    initial_scores: Floats | None = None
    """The pre-ranker's scores, from which boosting starts."""

    @property
    def labels(self) -> Floats:
        return (self.gains > 0).astype(np.float32)

    @property
    def is_learnable(self) -> bool:
        """Whether there are positives, negatives, and a feature that could tell them apart."""
        has_both = 0 < int(np.count_nonzero(self.gains)) < len(self.gains)
        return has_both and any(np.fmin.reduce(row) < np.fmax.reduce(row) for row in self.features)

    def where(self, keep: Mask) -> "TrainingData":
        """Keep these candidates, and drop the users who are left with no positive."""
        keep = keep & (self.pairs.totals(self.gains * keep) > 0)[self.pairs.rows]
        kept = self.pairs.where(keep)
        pairs = Pairs(np.unique(kept.starts), kept.items)
        scores = None if self.initial_scores is None else self.initial_scores[keep]
        return TrainingData(pairs, self.features.compress(keep, axis=1), self.gains[keep], scores)

    def weights(self, objective: str) -> Floats:
        """Sample weights. As in MAP, a positive counts for less when its user has many labels."""
        weights = self.pairs.totals(self.gains)
        if objective == "classify":
            weights /= self.pairs.totals(self.labels)
        return (weights / weights.mean()).astype(np.float32)[self.pairs.rows]


@dataclass(frozen=True)
class ValidationData:
    """The candidates of some users of the last window, whose labels the rankers never see."""

    validation: Validation
    candidates: Candidates
    is_cold: Mask
    features: Floats
    user_ids: pl.Series
    item_ids: pl.Series
    forecast: Floats


def collect_training_data(
    windows: LabelWindows, names: list[str]
) -> tuple[TrainingData | None, ValidationData | None]:
    """Label the candidates of every window, and compute the named features for them."""
    parts: list[TrainingData] = []
    held_out, asked = None, 0
    random = np.random.default_rng(windows.recipe.seed)
    for back in range(1, windows.count + 1):
        useful = sum(len(part.pairs.lengths) for part in parts)
        if windows.are_enough(back - 1, useful):
            break
        if (window := windows.cut(back)) is None:
            continue
        users, history, generator = window.users, window.history, window.generator
        count = min(int(len(users) * _VALIDATION_SHARE), _MOST_VALIDATION_USERS) if back == 1 else 0
        validation_users, users = np.sort(users[:count]), users[count:]
        # The labels of an older cut can overlap the last window too.
        if held_out and (back <= history.release.manifest.horizons or not history.timed):
            users = users[~np.isin(users, history.user_ids.exact_codes(held_out.user_ids))]
        useful_share = max(useful / asked, _LEAST_USEFUL_SHARE) if asked else 1
        users = users[: round(windows.users_per_window / useful_share)]
        asked += len(users)
        training_blocks = blocks(np.sort(users))
        generator.precompute_own_features(history, blocks(validation_users) + training_blocks)
        with stage("Labelling candidates"):
            if count:
                held_out = _validation_data(window, validation_users, names)
            parts += [_training_data(window, block, names, random) for block in training_blocks]
        del window, history, generator  # This frees one cut before the next is made.
    return _concatenate(parts) if parts else None, held_out


def _training_data(
    window: LabelWindow, users: Codes, names: list[str], random: np.random.Generator
) -> TrainingData:
    candidates = window.generator.candidates(window.history, users)
    pairs = candidates.pairs
    gains = window.gains_at(users, pairs)
    sampled = random.random(len(gains)) * pairs.lengths[pairs.rows] < _MOST_NEGATIVES
    features = window.generator.feature_matrix(window.history, candidates, names)
    return TrainingData(pairs, features, gains).where(sampled | (gains > 0))


def _concatenate(parts: list[TrainingData]) -> TrainingData:
    return TrainingData(
        concatenate_pairs([part.pairs for part in parts]),
        np.hstack([part.features for part in parts]),
        np.concatenate([part.gains for part in parts]),
    )


def _validation_data(window: LabelWindow, users: Codes, names: list[str]) -> ValidationData:
    history, generator = window.history, window.generator
    user_ids, item_ids = history.user_ids.ids.gather(users), history.item_ids.ids
    how = "The sources were fitted without it, and the rankers never saw these users' labels in it."
    validation = Validation.of(window.holdout, history, users, how)
    depth = max(SOURCE_DEPTH, history.release.manifest.k)
    for name, source in generator.fitted.items():
        excluded = generator.excluded_items(history, users, name)
        top, _ = source.model.score(history, users).top(depth, excluded)
        validation.sources[name] = as_frame(user_ids, item_ids, top)
    candidates = generator.candidates(history, users)
    validation.candidates = candidates.ids(history)
    features = generator.feature_matrix(history, candidates, names)
    return ValidationData(
        validation, candidates, users >= history.n_hot, features, user_ids, item_ids, history.trend
    )
