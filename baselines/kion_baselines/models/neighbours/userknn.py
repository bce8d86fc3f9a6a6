"""User-based nearest neighbours for implicit feedback (Aiolli, 2013).

Paper: https://doi.org/10.1145/2507157.2507189

With X the user × item matrix, the score of item i for user u is

    Σ cos(X[u], X[v])^q × X[v, i]

over the k users v who are most similar to u. Our defaults deviate in these ways, which
`textbook` switches off:
- Neighbours are found through the 2,000 latest users of each item, which bounds the cost.
- X holds the events' weights, and the user is matched by their last events.
- Sharing a rare item counts more than sharing a popular one, and scores favour rising items.
"""

import numpy as np
from pydantic import Field

from kion_baselines.data.arrays import Codes, Pairs, scaled
from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.models.neighbours.shared import NeighbourConfig, user_profiles
from kion_baselines.parameters import auto
from kion_baselines.ranking.scores import Scores, SparseScores


class UserKNN(Model):
    """UserKNN: recommends the items of the users whose histories are most like this user's."""

    class Config(NeighbourConfig):
        as_published = NeighbourConfig.as_published | {"users_per_item": None, "rarity": 0}

        neighbours: int = auto(200, [50, 200, 500, 1500], refit=False, ge=1)
        """The number of most similar users."""
        power: float = auto(1.5, [1, 1.5, 2, 3], refit=False, gt=0)
        """q: a higher power gives more weight to the closest neighbours."""
        rarity: float = auto(0.5, [0, 0.25, 0.5, 0.75], ge=0)
        """A shared item counts by its popularity to minus this power, much as in IDF."""
        beta: float = auto(0, [0, 0.1, 0.2, 0.35], ge=0)
        """The power of an item's popularity by which its score is divided."""
        users_per_item: int | None = Field(default=2000, ge=1)
        """The number of an item's latest users who can be neighbours through it."""

    config: Config

    def fit(self, history: History) -> None:
        config = self.config
        feedback = history.feedback(config.weighted)
        lengths = np.sqrt(feedback.power(2).sum(axis=1))
        recent = history.feedback(config.weighted, _latest(history, config.users_per_item))
        self.users_by_item = scaled(recent, 1 / lengths, history.counts**-config.rarity).T.tocsr()
        penalty = history.momentum**config.momentum / history.counts**config.beta
        self.items_by_user = scaled(feedback, columns=penalty)

    def score(self, history: History, users: Codes) -> Scores:
        config = self.config
        itself = Pairs.one_each(users).where(users < history.n_hot)
        # A user's own length scales all their cosines alike, so it can be left out.
        cosines = SparseScores(user_profiles(history, users, config), self.users_by_item)
        weights = cosines.strongest(config.neighbours, itself, history.n_hot).power(config.power)
        totals = np.maximum(weights.sum(axis=1), 1e-30)
        return SparseScores(scaled(weights, rows=1 / totals), self.items_by_user)


def _latest(history: History, count: int | None) -> np.ndarray | bool:
    """Marks the last `count` events of each item."""
    if count is None or history.counts.max() <= count:
        return True
    order = np.lexsort((history.ages, history.items))
    first_of_item = np.cumsum(history.counts, dtype=np.int64) - history.counts.astype(np.int64)
    is_latest = np.empty(len(order), bool)
    is_latest[order] = np.arange(len(order)) - first_of_item[history.items[order]] < count
    return is_latest
