"""EASE: the embarrassingly shallow autoencoder (Steck, 2019).

Paper: https://arxiv.org/abs/1905.03375

With X the user × item matrix, EASE finds the item × item weights B that minimise
‖X − XB‖² + λ‖B‖² and have a zero diagonal. The solution has a closed form:

    P = (XᵀX + λI)⁻¹,    B[i, j] = −P[i, j] / P[j, j] for i ≠ j.

The scores of user u are X[u] · B. Our defaults deviate in these ways, which `textbook`
switches off:
- Only the 4,000 leading items are modelled, and each keeps its 200 largest weights.
- X holds the events' weights, and B favours rising items.
- A user is scored by their last 20 events, the latest counting most.
"""

import numpy as np
from pydantic import Field
from scipy import linalg, sparse

from kion_baselines.data.arrays import Codes, scaled
from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.models.neighbours import NeighbourConfig, user_profiles
from kion_baselines.ranking.scores import Scores, SparseScores
from kion_kit.errors import KionError

_MOST_ITEMS = 30_000


class EASE(Model):
    """EASE: predicts each item from a user's other items by ridge regression."""

    class Config(NeighbourConfig):
        as_published = NeighbourConfig.as_published | {"neighbours": _MOST_ITEMS, "items": None}

        neighbours: int = Field(default=200, ge=1)
        """The number of largest weights that are kept for each item."""
        regularisation: float = Field(default=200, gt=0)
        """The L2 penalty λ."""
        items: int | None = Field(default=4000, ge=2, le=_MOST_ITEMS)
        """The number of leading items to model; none takes all. Memory grows with its square."""

    config: Config
    score_scale = "share"

    def fit(self, history: History) -> None:
        config = self.config
        items = history.leading_items(config.items or history.n_items)
        if len(items) > _MOST_ITEMS:
            raise KionError(f"EASE can model {_MOST_ITEMS:,} items at most. Set its `items`.")
        feedback = history.feedback(config.weighted)[:, items]
        gram = (feedback.T @ feedback).toarray()
        gram[np.diag_indices_from(gram)] += config.regularisation
        weights = linalg.inv(gram, overwrite_a=True, check_finite=False)
        weights /= -np.diag(weights)
        np.fill_diagonal(weights, 0)
        weights *= history.momentum[items] ** config.momentum

        width = min(config.neighbours, len(items))
        largest = np.argpartition(-abs(weights), width - 1, axis=1)[:, :width]
        values = np.take_along_axis(weights, largest, axis=1).ravel()
        places = (np.repeat(items, width), items[largest].ravel())
        self.weights = scaled(sparse.csr_array((values, places), (history.n_items,) * 2))

    def score(self, history: History, users: Codes) -> Scores:
        return SparseScores(user_profiles(history, users, self.config), self.weights)

    def similar_items(self, history: History, items: Codes) -> Scores:
        return SparseScores.rows_of(self.weights, items)
