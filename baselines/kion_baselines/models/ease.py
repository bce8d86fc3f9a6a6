"""EASE: a linear autoencoder with a closed form (Steck, 2019)."""

import numpy as np
from pydantic import Field
from scipy import linalg, sparse

from kion_baselines.history import History
from kion_baselines.models.neighbours import NeighbourModel, scaled


class EASE(NeighbourModel):
    """Predicts each item from a user's other items by ridge regression."""

    class Config(NeighbourModel.Config):
        neighbours: int = Field(default=200, ge=1)
        """The largest weights kept for each item."""
        regularisation: float = Field(default=200, gt=0)
        """The ridge penalty."""
        items: int = Field(default=4000, ge=2, le=30_000)
        """Only so many of the items that matter most now are modelled: memory is their square."""
        momentum: float = Field(default=1.0, ge=0)
        """The power of an item's share now over its share ever, by which it is favoured."""

    config: Config
    textbook = {"trend": 0, "momentum": 0, "fade": 1, "last": None, "neighbours": 30_000}

    def fit(self, history: History) -> None:
        config = self.config
        matter = history.trend + history.counts / history.counts.sum()
        kept = np.sort(np.argsort(-matter, kind="stable")[: config.items])
        by_user = history.matrix(history.weights)[:, kept]
        by_user.data = np.sqrt(by_user.data)
        gram = (by_user.T @ by_user).toarray()
        gram[np.diag_indices_from(gram)] += config.regularisation
        weights = linalg.inv(gram, overwrite_a=True, check_finite=False)
        weights /= -np.diag(weights)
        np.fill_diagonal(weights, 0)
        weights *= history.momentum[kept] ** config.momentum

        width = min(config.neighbours, len(kept))
        largest = np.argpartition(-abs(weights), width - 1, axis=1)[:, :width]
        values = np.take_along_axis(weights, largest, axis=1).ravel()
        places = (np.repeat(kept, width), kept[largest].ravel())
        table = sparse.csr_array((values, places), shape=(history.n_items, history.n_items))
        self.table = scaled(table)
