"""The entry points for Python: fit a model, and ask it for recommendations by id."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from kion_baselines.data.arrays import NO_ITEM, Codes, Floats, Pairs
from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.models.registry import AnyModel, create
from kion_baselines.prediction import blocks, predict
from kion_baselines.ranking.scores import SparseScores
from kion_baselines.runtime.workers import in_threads
from kion_baselines.validation.tuning import fit_tuned
from kion_kit.errors import KionError
from kion_kit.ids import ITEM, UNKNOWN, USER
from kion_kit.options import SourceOptions
from kion_kit.reading.log_source import LogSource, load_training_data
from kion_kit.release import Release

Ids = Iterable[Any] | int | str
"""One id, or several in a list, an array or a pandas or Polars series."""

_PAIRS_IN_A_BLOCK = 1 << 22


class Recommender:
    """A fitted model, together with the data and the id maps that it was fitted on."""

    def __init__(self, model: Model, release: Release) -> None:
        # Users of the user table get codes too, since their profiles count. The last code is for
        # any user who is not known at all.
        known = pl.concat([release.users[USER], release.targets, release.interactions[USER]])
        self.history = History(release, pl.concat([release.users[USER], _unused_id(known)]))
        self.model = fit_tuned(model, self.history)

    def recommend(
        self, users: Ids, k: int = 10, items: Ids | None = None, exclude_seen: bool | None = None
    ) -> pl.DataFrame:
        """Each user's top k, as a frame of `user_id`, `item_id`, `score` and `rank` (from 1).

        An unknown user gets what a user with no events gets. `items` limits the recommendations
        to these items. Seen items are excluded unless the users of this log repeat items;
        `exclude_seen` overrides that.
        """
        history, ids = self.history, _as_series(users, USER)
        codes = history.user_ids.codes(ids)
        codes[codes == UNKNOWN] = history.n_users - 1
        repeats = self.model.repeats(history) if exclude_seen is None else not exclude_seen
        allowed, block_size = None, 4096
        if items is not None:
            allowed = np.setdiff1d(history.item_ids.codes(_as_series(items, ITEM)), [UNKNOWN])
            block_size = int(np.clip(_PAIRS_IN_A_BLOCK // (len(allowed) + 1), 1, block_size))
        top = partial(self._top_items, repeats=repeats, allowed=allowed)
        return self._as_frame(ids, blocks(codes, block_size), top, k, ITEM)

    def similar_items(self, items: Ids, k: int = 10) -> pl.DataFrame:
        """Each item's k nearest others: `item_id`, `similar_item_id`, `score` and `rank`."""
        history, ids = self.history, _as_series(items, ITEM)
        codes = history.item_ids.codes(ids)
        if (codes == UNKNOWN).any():
            unknown = ids.filter(codes == UNKNOWN)[0]
            raise KionError(f"The item {unknown!r} has no event in the training data.")

        def top(block: Codes, k: int) -> tuple[Codes, Floats]:
            scores = self.model.similar_items(history, block)
            similar, values = scores.top(k, Pairs.one_each(block))
            # Where a sparse table has no similarity, there is no neighbour to report.
            return np.where(values == 0, NO_ITEM, similar), values

        return self._as_frame(ids, blocks(codes), top, k, "similar_item_id")

    def _top_items(
        self, users: Codes, k: int, repeats: bool, allowed: Codes | None
    ) -> tuple[Codes, Floats]:
        scores = self.model.score(self.history, users)
        if allowed is not None:
            pairs = Pairs.grid(len(users), allowed.astype(np.int32))
            floor = np.full(self.history.n_items, -np.inf, np.float32)
            floor[allowed] = 0
            scores = SparseScores.listed(pairs, scores.at(pairs), floor)
        return scores.top(k, self.history.excluded_items(users, repeats))

    def _as_frame(
        self,
        ids: pl.Series,
        code_blocks: list[Codes],
        top: Callable[[Codes, int], tuple[Codes, Floats]],
        k: int,
        item_column: str,
    ) -> pl.DataFrame:
        """A row for each of the top k items of each id."""
        if not isinstance(k, int | np.integer) or k < 1:
            raise KionError(f"k must be a whole number from 1, not {k!r}.")
        k = min(k, self.history.n_items)
        none = (np.empty((0, k), np.int32), np.empty((0, k), np.float32))
        lists = zip(none, *in_threads(lambda block: top(block, k), code_blocks), strict=True)
        items, scores = map(np.concatenate, lists)
        rows, places = np.nonzero(items != NO_ITEM)
        columns = {
            ids.name: ids.gather(rows),
            item_column: self.history.item_ids.ids.gather(items[rows, places]),
            "score": scores[rows, places],
            "rank": (items != NO_ITEM).cumsum(axis=1)[rows, places],
        }
        return pl.DataFrame(columns)


def fit(
    model: AnyModel, data: LogSource, /, options: SourceOptions | None = None, **parameters: Any
) -> Recommender:
    """Fit a model or recipe on a release, the path of a release or a log, or a frame of events.

    A log's columns are recognised as `kion split` recognises them, and `options` can name them.
    """
    return Recommender(create(model, **parameters), load_training_data(data, options))


def recommend(model: AnyModel, release: LogSource, /, **parameters: Any) -> pl.DataFrame:
    """Fit a model or recipe on a release and return its submission; `.to_pandas()` converts it."""
    unfitted = create(model, **parameters)
    history = History(load_training_data(release))
    return predict(fit_tuned(unfitted, history), history)


def _as_series(ids: Ids, name: str) -> pl.Series:
    """The distinct ids, in the order in which they were given."""
    if not isinstance(ids, pl.Series):
        several = isinstance(ids, Iterable) and not isinstance(ids, str)
        ids = pl.Series(list(ids) if several else [ids], strict=False)  # type: ignore[arg-type]
    return ids.alias(name).drop_nulls().unique(maintain_order=True)


def _unused_id(ids: pl.Series) -> pl.Series:
    largest: Any = ids.max()
    return pl.Series(ids.name, [largest + ("?" if ids.dtype == pl.String else 1)], ids.dtype)
