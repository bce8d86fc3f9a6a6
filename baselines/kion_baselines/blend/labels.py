"""Past windows cut from a release, and what each candidate in them was worth."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from kion_baselines.blend.recipe import Recipe
from kion_baselines.blend.sources import Candidates, FirstStage
from kion_baselines.blend.stage import Stage
from kion_baselines.data.arrays import Codes, Floats, Pairs
from kion_baselines.history import History
from kion_baselines.prediction import blocks
from kion_baselines.runtime.timing import stage
from kion_baselines.validation import labelled_users, past_holdout
from kion_kit.cutting import Holdout
from kion_kit.ids import ITEM, UNKNOWN, USER

_RANDOM_CUTS = 4


@dataclass(frozen=True)
class LabelWindow:
    """One past cut: sources and features that saw only what came before it, and its labels."""

    holdout: Holdout
    history: History
    stage: Stage
    users: Codes
    """Those with a label, in a random order."""
    gains: pl.DataFrame
    """What a hit adds to the metric, summed over the boards: for most, 1 over the user's labels."""

    def candidates(self, users: Codes) -> Iterator[Candidates]:
        for block in blocks(np.sort(users)):
            yield self.stage.first.candidates(self.history, block)

    def gains_at(self, users: Codes, pairs: Pairs) -> Floats:
        wanted = pl.DataFrame({"user": users[pairs.rows], "item": pairs.items})
        found = wanted.join(self.gains, on=["user", "item"], how="left", maintain_order="left")
        return found["gain"].fill_null(0).cast(pl.Float32).to_numpy()


class LabelWindows:
    """The cuts of one history that a recipe takes labels from. Cut 1 is the last window."""

    def __init__(self, history: History, recipe: Recipe, first: FirstStage) -> None:
        self.release, self.recipe, self.first = history.release, recipe, first
        affordable = max(2, recipe.label_events // len(history.items))
        # Labels need some history before them, so the oldest twentieth of the events is never cut.
        available = int(np.quantile(history.ages[::7], 0.95)) if history.timed else _RANDOM_CUTS
        self.count = max(1, min(recipe.label_windows, affordable, available))
        self.users_each = -(-recipe.label_users // self.count)

    def cut(self, back: int) -> LabelWindow | None:
        """None where nothing comes before the cut, or no label after it."""
        with stage("Cutting label windows"):
            holdout = past_holdout(self.release, back, self.recipe.seed)
            if holdout.release.interactions.is_empty():
                return None
            past = History(holdout.release)
            users = labelled_users(holdout, past, self.recipe.seed)
        if not len(users):
            return None
        first = FirstStage(self.first.sources, past, self.first.repeats)
        return LabelWindow(
            holdout, past, Stage(first, self.recipe.features, past), users, _gains(holdout, past)
        )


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
