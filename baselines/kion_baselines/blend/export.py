"""A recipe's candidates and features as frames, for a ranker of your own."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from kion_baselines.blend.candidates import CandidateGenerator, Candidates
from kion_baselines.blend.features.own import cutoff_of
from kion_baselines.blend.label_windows import LabelWindow, LabelWindows
from kion_baselines.blend.pipeline import Blend
from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.models.registry import create
from kion_baselines.prediction import blocks
from kion_kit.errors import KionError
from kion_kit.release import Release


class Export:
    """Yields one frame for each block of users, because all of them can take gigabytes."""

    def __init__(self, recipe: str | Model, release: Release | str | Path) -> None:
        blend = create(recipe)
        if not isinstance(blend, Blend):
            raise KionError("Only a recipe has candidates and features to export.")
        self._history = History(release if isinstance(release, Release) else Release.load(release))
        self._generator = blend.fit_generator(self._history)
        self._windows = LabelWindows(
            self._history, blend.config.scaled_for(self._history), self._generator
        )
        self.features = self._generator.feature_names(self._history)

    def training(self) -> Iterator[pl.DataFrame]:
        """`user_id`, `item_id`, the features, `window` (1 is the last), `cutoff` and `label`."""
        windows, users = self._windows, 0
        for back in range(1, windows.count + 1):
            if windows.are_enough(back - 1, users):
                break
            if window := windows.cut(back):
                users += min(len(window.users), windows.users_per_window)
                yield from self._window_frames(window, back)

    def targets(self) -> Iterator[pl.DataFrame]:
        """`user_id`, `item_id` and the features, for the users that a submission must list."""
        for users in blocks(self._history.targets):
            candidates = self._generator.candidates(self._history, users)
            yield self._frame(self._generator, self._history, candidates)

    def _window_frames(self, window: LabelWindow, back: int) -> Iterator[pl.DataFrame]:
        history, generator = window.history, window.generator
        cutoff = pl.lit(cutoff_of(history), pl.Datetime("ms"))
        user_blocks = blocks(np.sort(window.users[: self._windows.users_per_window]))
        generator.precompute_own_features(history, user_blocks)
        for users in user_blocks:
            candidates = generator.candidates(history, users)
            labels = pl.Series(window.gains_at(users, candidates.pairs) > 0).cast(pl.Int8)
            frame = self._frame(generator, history, candidates)
            yield frame.with_columns(window=back, cutoff=cutoff, label=labels)

    def _frame(
        self, generator: CandidateGenerator, history: History, candidates: Candidates
    ) -> pl.DataFrame:
        matrix = generator.feature_matrix(history, candidates, self.features)
        return candidates.ids(history).with_columns(map(pl.Series, self.features, matrix))
