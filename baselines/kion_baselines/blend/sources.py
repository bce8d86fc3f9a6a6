"""The first stage: sources propose candidates, and each source then scores all of them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numba
import numpy as np

from kion_baselines.data.arrays import NO_ITEM, Codes, Floats, Pairs
from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.registry import create
from kion_baselines.runtime.cache import cached
from kion_baselines.runtime.timing import stage
from kion_baselines.runtime.workers import spread

_REFERENCE_USERS = 400
_REFERENCE_ITEMS = 2000


@dataclass(frozen=True)
class Source:
    name: str
    model: Model
    depth: int
    """How many candidates it proposes for a user; at 0 it only scores the others'."""
    key: str | None


@dataclass(frozen=True)
class Fitted:
    """A fitted source, and how it scores each popular item among recently active users."""

    model: Model
    usual: Floats
    spread: Floats


@dataclass(frozen=True)
class Candidates:
    users: Codes
    pairs: Pairs
    scores: dict[str, Floats]
    """By source, a score for each pair."""


def _fit(history: History, source: Source) -> Fitted:
    def compute() -> Fitted:
        model = create(source.model)
        model.fit(history)
        users = history.recent_users(_REFERENCE_USERS)
        items = np.arange(min(history.n_items, _REFERENCE_ITEMS), dtype=np.int32)
        grid = Pairs.grid(len(users), items)
        scores = model.score(history, users).at(grid).reshape(len(users), -1)
        usual, deviation = np.full((2, history.n_items), np.nan, np.float32)
        with np.errstate(invalid="ignore"):
            usual[items] = scores.mean(axis=0, dtype=np.float64)
            deviation[items] = np.maximum(scores.std(axis=0), 1e-3 * abs(usual[items]) + 1e-12)
        return Fitted(model, usual, deviation)

    with stage(f"Fitting {source.name}"):
        return cached(("fit", history.fingerprint, source.key), compute)


class FirstStage:
    """The sources, fitted on one history."""

    def __init__(self, sources: list[Source], history: History, repeats: bool) -> None:
        self.sources, self.repeats = sources, repeats
        self.key = (history.fingerprint, *(source.key for source in sources))
        fitted = spread(_fit, history, sources, threads=False)
        self.fitted = {source.name: fit for source, fit in zip(sources, fitted, strict=True)}

    def candidates(self, history: History, users: Codes) -> Candidates:
        def compute() -> Candidates:
            barred = history.excluded_items(users, self.repeats)
            scores = {name: fit.model.score(history, users) for name, fit in self.fitted.items()}
            lists = [
                scores[source.name].top(source.depth, barred)[0]
                for source in self.sources
                if source.depth
            ]
            pairs = Pairs.from_matrix(_without_repeats(np.hstack(lists), history.n_items))
            return Candidates(users, pairs, {name: each.at(pairs) for name, each in scores.items()})

        rules = str([self.repeats, *((source.name, source.depth) for source in self.sources)])
        return cached((*self.key, rules, users.tobytes()), compute)

    def features(self, candidates: Candidates) -> Iterator[tuple[str, Floats]]:
        """Each source's score: as it is, beside the user's others, and beside other users'."""
        pairs = candidates.pairs
        for name, scores in candidates.scores.items():
            fit = self.fitted[name]
            yield f"{name}_score", scores
            yield f"{name}_for_user", pairs.standardised(scores)
            yield f"{name}_for_item", (scores - fit.usual[pairs.items]) / fit.spread[pairs.items]


@numba.njit(cache=True, nogil=True)
def _without_repeats(lists: Codes, n_items: int) -> Codes:
    listed_by = np.full(n_items, -1, np.int32)
    for row in range(len(lists)):
        for column, item in enumerate(lists[row]):
            if item != NO_ITEM:
                if listed_by[item] == row:
                    lists[row, column] = NO_ITEM
                listed_by[item] = row
    return lists
