"""Candidate generation: the sources propose items for each user, and features describe them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl

from kion_baselines.blend.features import Features
from kion_baselines.blend.features.group import Columns
from kion_baselines.blend.features.own import FeatureFunction, OwnFeatures
from kion_baselines.blend.source_selection import Source
from kion_baselines.data.arrays import NO_ITEM, Codes, Floats, Pairs, offsets
from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.models.registry import create
from kion_baselines.runtime.cache import cached
from kion_baselines.runtime.jit import njit
from kion_baselines.runtime.timing import stage
from kion_baselines.runtime.workers import spread
from kion_kit.ids import ITEM, USER

_REFERENCE_USERS = 400
_REFERENCE_ITEMS = 2000
_BLOCKS_PER_CALL = 64  # A feature function gets the candidates of up to 262,144 users at once.
_RESERVED_NAMES = ("preranker", "window", "cutoff", "label")


@dataclass(frozen=True)
class FittedSource:
    """A model, with the mean and deviation of each popular item's score over recent users."""

    model: Model
    means: Floats
    deviations: Floats


@dataclass(frozen=True)
class Candidates:
    """The (user, item) pairs that were proposed for some users, and each source's scores."""

    users: Codes
    pairs: Pairs
    scores: dict[str, Floats]

    def ids(self, history: History) -> pl.DataFrame:
        """The pairs as `user_id` and `item_id`, under the release's ids."""
        users = history.user_ids.ids.gather(self.users[self.pairs.rows])
        return pl.DataFrame({USER: users, ITEM: history.item_ids.ids.gather(self.pairs.items)})


class CandidateGenerator:
    """A recipe's sources and features, fitted on one history."""

    def __init__(
        self,
        history: History,
        sources: list[Source],
        features: Sequence[str | FeatureFunction],
        repeats: bool,
    ) -> None:
        self.sources, self.repeats = sources, repeats
        self.cache_key = (history.fingerprint, *(source.cache_key for source in sources))
        fitted = spread(_fit_source, history, sources, threads=False)
        self.fitted = {source.name: fit for source, fit in zip(sources, fitted, strict=True)}
        with stage("Preparing features"):
            self.features = Features([each for each in features if isinstance(each, str)], history)
        self.functions = [each for each in features if callable(each)]
        self.recipe_features = features
        self.own_features: list[OwnFeatures] = []

    def refitted(self, history: History) -> "CandidateGenerator":
        """The same sources and features, fitted on another history."""
        return CandidateGenerator(history, self.sources, self.recipe_features, self.repeats)

    def candidates(self, history: History, users: Codes) -> Candidates:
        """The union of the sources' top items for each of these users."""

        def compute() -> Candidates:
            scores = {name: fit.model.score(history, users) for name, fit in self.fitted.items()}
            lists = [
                scores[name].top(depth, self.excluded_items(history, users, name))[0]
                for name, depth in depths
                if depth
            ]
            pairs = Pairs.from_matrix(_drop_duplicates(np.hstack(lists), history.n_items))
            return Candidates(users, pairs, {name: each.at(pairs) for name, each in scores.items()})

        depths = [(source.name, source.depth) for source in self.sources]
        return cached((*self.cache_key, str([self.repeats, depths]), users.tobytes()), compute)

    def excluded_items(self, history: History, users: Codes, source: str) -> Pairs:
        """A source proposes seen items only if both the blend and the source allow repeats."""
        repeats = self.repeats and self.fitted[source].model.repeats(history)
        return history.excluded_items(users, repeats)

    def precompute_own_features(self, history: History, blocks: list[Codes]) -> None:
        """Run the participant's functions for many blocks of users at once, and keep the results.

        A function usually aggregates the whole log, which is too slow to repeat for each block.
        """
        if not self.functions:
            return
        results = []
        with stage("Computing your features"):
            for start in range(0, len(blocks), _BLOCKS_PER_CALL):
                batch = blocks[start : start + _BLOCKS_PER_CALL]
                pairs = concatenate_pairs(
                    list(spread(_pairs, (self, history), batch, threads=True))
                )
                users = np.concatenate(batch)
                results.append(OwnFeatures.compute(self.functions, history, users, pairs))
        self.own_features = results

    def feature_names(self, history: History) -> list[str]:
        """The names of the features that can be computed from this history."""
        one_user = self.candidates(history, np.zeros(1, np.int32))
        built_in = {name for name, _ in self._built_in_columns(history, one_user)}
        for own in self.own_features:
            own.check_names([*built_in, *_RESERVED_NAMES])
        return sorted(built_in.union(*(own.values for own in self.own_features)))

    def item_feature_names(self) -> list[str]:
        """The names of the features that depend on the item alone."""
        own = (name for each in self.own_features for name in each.item_features)
        return [*self.features.by_item, *own]

    def feature_matrix(self, history: History, candidates: Candidates, names: list[str]) -> Floats:
        """A features × pairs matrix. A feature that this history cannot give is a row of NaN."""
        rows = {name: row for row, name in enumerate(names)}
        matrix = np.empty((len(names), len(candidates.pairs.items)), np.float32)
        built_in = self._built_in_columns(history, candidates)
        for name, column in chain(built_in, self._own_columns(history, candidates)):
            if name in rows:
                matrix[rows.pop(name)] = column
        matrix[list(rows.values())] = np.nan
        return matrix

    def _own_columns(self, history: History, candidates: Candidates) -> Columns:
        if not self.functions:
            return
        users, pairs = candidates.users, candidates.pairs
        own = next((each for each in self.own_features if each.covers(users)), None)
        own = own or OwnFeatures.compute(self.functions, history, users, pairs)
        yield from own.columns(history, users, pairs)

    def _built_in_columns(self, history: History, candidates: Candidates) -> Columns:
        pairs, items = candidates.pairs, candidates.pairs.items
        for name, scores in candidates.scores.items():
            # A score is also standardised over the user's candidates, and over the item's users.
            source = self.fitted[name]
            yield f"{name}_score", scores
            yield f"{name}_for_user", pairs.standardised(scores)
            yield f"{name}_for_item", (scores - source.means[items]) / source.deviations[items]
        yield from self.features.columns(history, candidates.users, pairs)


def concatenate_pairs(parts: list[Pairs]) -> Pairs:
    """The rows of all the parts, one after another."""
    starts = offsets(np.concatenate([part.lengths for part in parts]))
    return Pairs(starts, np.concatenate([part.items for part in parts]))


def _pairs(shared: tuple[CandidateGenerator, History], users: Codes) -> Pairs:
    generator, history = shared
    return generator.candidates(history, users).pairs


def _fit_source(history: History, source: Source) -> FittedSource:
    def compute() -> FittedSource:
        model = create(source.model)
        model.fit(history)
        users = history.recent_users(_REFERENCE_USERS)
        items = np.arange(min(history.n_items, _REFERENCE_ITEMS), dtype=np.int32)
        grid = Pairs.grid(len(users), items)
        scores = model.score(history, users).at(grid).reshape(len(users), -1)
        means, deviations = np.full((2, history.n_items), np.nan, np.float32)
        with np.errstate(invalid="ignore"):
            means[items] = scores.mean(axis=0, dtype=np.float64)
            deviations[items] = np.maximum(scores.std(axis=0), 1e-3 * abs(means[items]) + 1e-12)
        return FittedSource(model, means, deviations)

    with stage(f"Fitting {source.name}"):
        return cached(("fit", history.fingerprint, source.cache_key), compute)


@njit()
def _drop_duplicates(lists: Codes, n_items: int) -> Codes:
    """Keep an item's first place in each row, and write NO_ITEM in its later places."""
    last_row = np.full(n_items, -1, np.int32)
    for row in range(len(lists)):
        for column, item in enumerate(lists[row]):
            if item != NO_ITEM:
                if last_row[item] == row:
                    lists[row, column] = NO_ITEM
                last_row[item] = row
    return lists
