"""A recipe's sources and features on one history, giving blocks of candidates to rank."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kion_baselines.blend.features import Features
from kion_baselines.blend.features.group import Columns
from kion_baselines.blend.sources import Candidates, FirstStage
from kion_baselines.data.arrays import Codes, Floats, Mask, Pairs
from kion_baselines.history import History
from kion_baselines.runtime.timing import stage


@dataclass(frozen=True)
class Block:
    """Some users' candidates. `values` is features × pairs."""

    users: Codes
    pairs: Pairs
    values: Floats

    def where(self, keep: Mask) -> "Block":
        return Block(self.users, self.pairs.where(keep), self.values.compress(keep, axis=1))


class Stage:
    def __init__(self, first: FirstStage, groups: Sequence[str], history: History) -> None:
        self.first = first
        with stage("Preparing features"):
            self.features = Features(groups, history)

    def columns(self, history: History, candidates: Candidates) -> Columns:
        yield from self.first.features(candidates)
        yield from self.features.columns(history, candidates.users, candidates.pairs)

    def names(self, history: History) -> list[str]:
        """The features that this history has columns for."""
        one_user = self.first.candidates(history, np.zeros(1, np.int32))
        return sorted({name for name, _ in self.columns(history, one_user)})

    def block(self, history: History, candidates: Candidates, names: Sequence[str]) -> Block:
        """The named features. One that this history has no columns for is missing throughout."""
        rows = {name: row for row, name in enumerate(names)}
        values = np.empty((len(names), len(candidates.pairs.items)), np.float32)
        for name, column in self.columns(history, candidates):
            if name in rows:
                values[rows.pop(name)] = column
        values[list(rows.values())] = np.nan
        return Block(candidates.users, candidates.pairs, values)
