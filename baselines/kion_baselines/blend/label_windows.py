"""Label windows: the release is cut again in its past, and the events after a cut are labels."""

import math
from dataclasses import dataclass

import polars as pl

from kion_baselines.blend.candidates import CandidateGenerator
from kion_baselines.blend.recipe import Recipe
from kion_baselines.data.arrays import Codes, Floats, Pairs
from kion_baselines.history import History
from kion_baselines.runtime.timing import stage
from kion_baselines.validation.cuts import labelled_users, past_holdout
from kion_kit.ids import ITEM, UNKNOWN, USER
from kion_kit.release import Holdout

_MOST_HOLDOUTS = 4
_ENOUGH_FULL_WINDOWS = 8
_NEARLY = 0.85


@dataclass(frozen=True)
class LabelWindow:
    """One cut: a generator that was fitted on the events before it, and the labels after it."""

    holdout: Holdout
    history: History
    generator: CandidateGenerator
    users: Codes
    """The users who have a label, in a random order."""
    gains: pl.DataFrame
    """What finding each label adds to the metric. For MAP it is 1 / the user's label count."""

    def gains_at(self, users: Codes, pairs: Pairs) -> Floats:
        wanted = pl.DataFrame({"user": users[pairs.rows], "item": pairs.items})
        found = wanted.join(self.gains, on=["user", "item"], how="left", maintain_order="left")
        return found["gain"].fill_null(0).cast(pl.Float32).to_numpy()


class LabelWindows:
    """The cuts of one history that a recipe takes labels from. Cut 1 is the last window."""

    def __init__(self, history: History, recipe: Recipe, generator: CandidateGenerator) -> None:
        self.release, self.recipe, self.generator = history.release, recipe, generator
        affordable = max(2, recipe.label_events // len(history.items))
        available = history.past_windows if history.timed else _holdouts_needed(history, recipe)
        self.count = max(1, min(recipe.label_windows, affordable, available))
        self.users_per_window = math.ceil(recipe.label_users / self.count)
        self.used = 0
        """How many windows have been cut so far."""

    def are_enough(self, windows: int, useful_users: int) -> bool:
        """Whether to stop. Further windows only help where each has too few useful users."""
        full = _ENOUGH_FULL_WINDOWS * self.users_per_window
        return windows >= _ENOUGH_FULL_WINDOWS and useful_users >= _NEARLY * full

    def cut(self, back: int) -> LabelWindow | None:
        """Cut `back` windows before the end. None if that leaves no events or no labels."""
        self.used += 1
        with stage("Cutting label windows"):
            holdout = past_holdout(self.release, back, self.recipe.seed)
            if holdout.release.interactions.is_empty():
                return None
            past = History(holdout.release)
            users = labelled_users(holdout, past, self.recipe.seed)
        if not len(users):
            return None
        generator = self.generator.refitted(past)
        return LabelWindow(holdout, past, generator, users, _gains(holdout, past))


def _holdouts_needed(history: History, recipe: Recipe) -> int:
    """Further holdouts of the same log only help until there are enough labelled users."""
    rule = history.release.manifest.holdout
    assert rule is not None
    if rule.leave_last and rule.target_share == 1:
        return 1  # Every such holdout is the same.
    return min(_MOST_HOLDOUTS, math.ceil(recipe.label_users / (history.n_hot * rule.target_share)))


def _gains(holdout: Holdout, history: History) -> pl.DataFrame:
    boards = holdout.labels.values()
    pooled = history.release.manifest.metric in ("pooled_recall", "precision")
    gain = pl.lit(1.0) if pooled else 1 / pl.len().over(USER)
    labels = pl.concat(board.select(USER, ITEM, gain=gain) for board in boards)
    coded = labels.select(
        "gain",
        user=history.user_ids.exact_codes(labels[USER]),
        item=history.item_ids.exact_codes(labels[ITEM]),
    )
    return coded.filter(pl.col("item") != UNKNOWN).group_by("user", "item").sum()
