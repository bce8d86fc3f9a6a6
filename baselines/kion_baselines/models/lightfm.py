"""LightFM: vectors as sums over ids and features (Kula, 2015)."""

from typing import Literal

import numpy as np
from pydantic import Field
from scipy import sparse

from kion_baselines.data.attributes import Attributes
from kion_baselines.history import History
from kion_baselines.models.factors import FactorModel
from kion_baselines.models.neighbours import scaled
from kion_baselines.runtime.workers import cores
from kion_kit.errors import import_extra


class LightFM(FactorModel):
    """Uses user and item features, so a cold user with a profile gets a list of their own."""

    class Config(FactorModel.Config):
        epochs: int = Field(default=4, ge=1)
        """Passes over the events."""
        loss: Literal["warp", "bpr"] = "warp"
        """WARP keeps drawing negatives until one outranks the seen item."""
        learning_rate: float = Field(default=0.05, gt=0)
        """The first size of a step."""
        features: bool = True
        """Whether to use the user and item tables."""

    config: Config
    textbook = {"taste": None}

    def fit(self, history: History) -> None:
        config = self.config
        model = import_extra("lightfm", "lightfm").LightFM(
            no_components=config.factors,
            loss=config.loss,
            learning_rate=config.learning_rate,
            random_state=config.seed,
        )
        users = self._describe(history.user_attributes)
        items = self._describe(history.item_attributes)
        weights = sparse.coo_matrix(history.matrix(self.weights(history)).sqrt())
        seen = sparse.coo_matrix((np.ones_like(weights.data), weights.coords), weights.shape)
        model.fit(
            seen,
            user_features=users[: history.n_hot],
            item_features=items,
            sample_weight=weights,
            epochs=config.epochs,
            num_threads=config.threads or cores(),
        )
        known = np.flatnonzero(np.diff(users.indptr))
        user_vectors = model.get_user_representations(users[known])[1]
        biases, item_vectors = model.get_item_representations(items)
        with_ones = np.column_stack([user_vectors, np.ones(len(known), np.float32)])
        self.keep(history, with_ones, np.column_stack([item_vectors, biases]), known)

    def _describe(self, attributes: Attributes) -> sparse.csr_matrix:
        """Each row's own id, unless it is cold, and its tags with a total weight of 1."""
        parts = [sparse.eye_array(attributes.table.height, attributes.known, dtype=np.float32)]
        if self.config.features:
            tags = attributes.all_tags(most=300)
            parts.append(scaled(tags, rows=1 / np.maximum(tags.sum(axis=1), 1)))
        # Built from coordinates, a csr_matrix gets the 32-bit indices that LightFM insists on.
        joined = sparse.hstack(parts, format="coo")
        return sparse.csr_matrix((joined.data, joined.coords), joined.shape)
