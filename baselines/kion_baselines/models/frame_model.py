"""The adapter for a model that is written on data frames, as most third-party models are."""

import copy
import threading
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import numpy as np
import polars as pl

from kion_baselines.data.arrays import Codes, Floats, Pairs, offsets
from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.ranking.scores import Scores, SparseScores
from kion_kit.errors import KionError
from kion_kit.ids import ITEM, UNKNOWN, USER
from kion_kit.submission.frames import as_polars

_DEFAULT_DEPTH = 100
# Blocks of users are scored on several threads, which a user's model need not expect.
_one_call_at_a_time = threading.RLock()


@runtime_checkable
class WrittenOnFrames(Protocol):
    """Any object with these two methods is a model. It needs no base class."""

    def fit(self, interactions: pl.DataFrame, /) -> object:
        """Learn from the training events. `interactions.to_pandas()` converts them."""

    def recommend(self, users: list[Any], k: int, /) -> Any:
        """Up to k items for each user, as a Polars or pandas frame of `user_id` and `item_id`.

        `item_id` holds a list, or one item a row with an optional `rank` or `score`.
        """


class FrameModel(Model):
    """Scores an item by 1 over its rank in the wrapped model's list, and by 0 if it is not there.

    So a short list, or none, is filled up with popular items.
    """

    def __init__(self, model: WrittenOnFrames, /, **parameters: Any) -> None:
        super().__init__(**parameters)
        self.model = copy.deepcopy(model)

    def fit(self, history: History) -> None:
        self.model.fit(history.release.interactions.clone())

    def score(self, history: History, users: Codes) -> Scores:
        lists = _RequestedLists(self.model, history, users)
        return lists.to_depth(_DEFAULT_DEPTH) if self.config.popularity_prior else lists


@dataclass
class _RequestedLists(Scores):
    """Asks the model for lists only once it is known how long they must be."""

    model: WrittenOnFrames
    history: History
    users: Codes
    _latest: SparseScores | None = field(default=None, init=False)

    def top(self, k: int, seen: Pairs) -> tuple[Codes, Floats]:
        # The model may list seen items, which are then removed.
        return self.to_depth(k + seen.lengths).top(k, seen)

    def at(self, pairs: Pairs) -> Floats:
        return (self._latest or self.to_depth(_DEFAULT_DEPTH)).at(pairs)

    def to_depth(self, depths: np.ndarray | int) -> SparseScores:
        """Depths are rounded up to powers of two, so that there are only a few calls."""
        history = self.history
        rounded = np.minimum(2 ** np.ceil(np.log2(depths)), history.n_items).astype(int)
        rounded = np.broadcast_to(rounded, len(self.users))
        ranked = pl.concat(
            self._request(np.flatnonzero(rounded == depth), int(depth))
            for depth in np.unique(rounded)
        ).sort("row", maintain_order=True)
        lengths = np.bincount(ranked["row"], minlength=len(self.users))
        pairs = Pairs(offsets(lengths), ranked["item"].to_numpy())
        zeros = np.zeros(history.n_items, np.float32)
        self._latest = SparseScores.listed(pairs, 1 / ranked["rank"].to_numpy(), zeros)
        return self._latest

    def _request(self, rows: np.ndarray, depth: int) -> pl.DataFrame:
        """The `row`, `item` code and `rank` of each recommendation for these rows of the block."""
        history, users = self.history, self.users[rows]
        with _one_call_at_a_time:
            answer = self.model.recommend(history.user_ids.ids.gather(users).to_list(), depth)
        pairs = self._best_first(answer)
        items = history.item_ids.codes(pairs[ITEM])
        if len(items) and (items == UNKNOWN).all():
            raise KionError(
                f"{type(self.model).__name__}.recommend gave no item of the training data. It "
                f"gave ids like {pairs[ITEM][0]!r}; they are like {history.item_ids.ids[0]!r}."
            )
        return (
            pl.DataFrame({"user": history.user_ids.codes(pairs[USER]), "item": items})
            .filter(pl.col("item") != UNKNOWN)
            .unique(maintain_order=True)
            .select("user", "item", rank=pl.int_range(1, pl.len() + 1).over("user"))
            .join(pl.DataFrame({"user": users, "row": rows}), on="user", maintain_order="left")
        )

    def _best_first(self, answer: Any) -> pl.DataFrame:
        if not {USER, ITEM} <= set(getattr(answer, "columns", ())):
            raise KionError(
                f"{type(self.model).__name__}.recommend must return a pandas or Polars frame with "
                f"the columns {USER} and {ITEM}."
            )
        pairs = as_polars(answer)
        if pairs[ITEM].dtype.is_nested():
            pairs = pairs.explode(ITEM)
        elif order := next((name for name in ("rank", "score") if name in pairs.columns), None):
            pairs = pairs.sort(order, descending=order == "score", maintain_order=True)
        return pairs.select(USER, ITEM).drop_nulls()
