"""A recipe's candidates and features as frames, for a ranker of your own."""

from collections.abc import Iterator

import polars as pl

from kion_baselines.blend.labels import LabelWindows
from kion_baselines.blend.pipeline import Blend
from kion_baselines.blend.sources import Candidates
from kion_baselines.blend.stage import Stage
from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.prediction import blocks
from kion_baselines.registry import create
from kion_kit.errors import KionError
from kion_kit.ids import ITEM, USER
from kion_kit.release import Release


class Export:
    """Frames come a block of users at a time, since all of a large release's take gigabytes."""

    def __init__(self, recipe: str | Model, release: Release) -> None:
        blend = create(recipe)
        if not isinstance(blend, Blend):
            raise KionError("Only a recipe has candidates and features to export.")
        self._history = History(release)
        self._stage = blend.stage_on(self._history)
        self._windows = LabelWindows(self._history, blend.config, self._stage.first)
        self.features = self._stage.names(self._history)

    def training(self) -> Iterator[pl.DataFrame]:
        """`user_id`, `item_id`, the features, `window` (1 is the last) and a 0 or 1 `label`."""
        for back in range(1, self._windows.count + 1):
            if window := self._windows.cut(back):
                for each in window.candidates(window.users[: self._windows.users_each]):
                    labels = pl.Series(window.gains_at(each.users, each.pairs) > 0).cast(pl.Int8)
                    frame = self._frame(window.stage, window.history, each)
                    yield frame.with_columns(window=back, label=labels)

    def targets(self) -> Iterator[pl.DataFrame]:
        """`user_id`, `item_id` and the features, for the users that a submission must list."""
        for users in blocks(self._history.targets):
            candidates = self._stage.first.candidates(self._history, users)
            yield self._frame(self._stage, self._history, candidates)

    def _frame(self, stage: Stage, history: History, candidates: Candidates) -> pl.DataFrame:
        block = stage.block(history, candidates, self.features)
        ids = {
            USER: history.user_ids.ids.gather(block.users[block.pairs.rows]),
            ITEM: history.item_ids.ids.gather(block.pairs.items),
        }
        return pl.DataFrame(ids | dict(zip(self.features, block.values, strict=True)))
