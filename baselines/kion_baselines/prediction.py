"""From a fitted model to each target user's list."""

import numpy as np
import polars as pl

from kion_baselines.data.arrays import NO_ITEM, Codes
from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.runtime.timing import stage
from kion_baselines.runtime.workers import spread
from kion_kit.errors import KionError
from kion_kit.ids import ITEM, USER


def blocks(users: Codes, size: int = 4096) -> list[Codes]:
    return [users[start : start + size] for start in range(0, len(users), size)]


def _top_of_block(shared: tuple[Model, History, int, bool], users: Codes) -> Codes:
    model, history, k, repeats = shared
    return model.score(history, users).top(k, history.excluded_items(users, repeats))[0]


def top_items(model: Model, history: History, users: Codes, k: int) -> Codes:
    """Users × k item codes, padded with NO_ITEM where the catalogue runs out."""
    shared = (model, history, k, model.repeats(history))
    lists = []
    with stage("Recommending", len(users)) as advance:
        for block in spread(_top_of_block, shared, blocks(users), threads=True):
            lists.append(block)
            advance(len(block))
    return np.concatenate(lists)


def as_frame(user_ids: pl.Series, item_ids: pl.Series, items: Codes) -> pl.DataFrame:
    """`user_id` and a list column `item_id`, in the release's ids."""
    ids = item_ids.gather(pl.Series(items.ravel()).replace(NO_ITEM, None))
    lists = ids.reshape(items.shape).arr.to_list()
    if ids.has_nulls():
        lists = lists.list.drop_nulls()
    return pl.DataFrame({USER: user_ids, ITEM: lists})


def predict(model: Model, history: History, k: int | None = None) -> pl.DataFrame:
    """A fitted model's submission for the history's target users."""
    if not len(history.targets):
        raise KionError("This release has no target users. Use one that `kion split` wrote.")
    items = top_items(model, history, history.targets, k or history.release.manifest.k)
    return as_frame(history.release.targets, history.item_ids.ids, items)
