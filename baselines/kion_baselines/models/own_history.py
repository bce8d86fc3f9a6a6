"""The user's own items again: the model to beat where people buy or play things repeatedly."""

import numpy as np
from pydantic import Field

from kion_baselines.data.arrays import Codes
from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.parameters import ModelConfig
from kion_baselines.ranking.scores import Scores, SparseScores


class OwnHistory(Model):
    """A user's own items by their decayed counts, then what is popular."""

    class Config(ModelConfig):
        as_published = {"half_life": 1e9}

        half_life: float = Field(default=12, gt=0)
        """The half-life of an event, in windows counted back from the user's last event."""

    config: Config

    def fit(self, history: History) -> None:
        pass

    def score(self, history: History, users: Codes) -> Scores:
        own, events = history.events_of(users)
        last_age = history.ages[history.starts[users + 1] - 1][own.rows]
        weights = np.exp2((last_age - history.ages[events]) / self.config.half_life)
        return SparseScores.listed(own, weights * history.hits[events], history.trend)
