"""LightFM: matrix factorisation with user and item features (Kula, 2015).

Paper: https://arxiv.org/abs/1507.08439. The `lightfm` library does the fitting.

A user's vector q is the sum of a vector for their id and one for each of their features, and an
item's vector p and bias b are such sums too. The score is q_u · p_i + b_i. The paper trains on a
logistic loss. We use the library's ranking losses, which suit implicit feedback.
"""

from typing import Literal

import numpy as np
from pydantic import Field
from scipy import sparse

from kion_baselines.data.arrays import Codes, scaled
from kion_baselines.data.attributes import Attributes
from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.models.factors.shared import FactorConfig, newest_events, vectors_for_all_users
from kion_baselines.ranking.scores import FactorScores, Scores
from kion_baselines.runtime.workers import cores
from kion_kit.errors import import_extra


class LightFM(Model):
    """LightFM: matrix factorisation with features, so a cold user's profile counts."""

    class Config(FactorConfig):
        epochs: int = Field(default=4, ge=1)
        """The number of passes over the events."""
        loss: Literal["warp", "bpr"] = "warp"
        """The loss. WARP keeps drawing negatives until one outranks the seen item."""
        learning_rate: float = Field(default=0.05, gt=0)
        """The initial learning rate of Adagrad."""
        features: bool = True
        """Whether to use the user and item tables."""

    config: Config

    def fit(self, history: History) -> None:
        config = self.config
        lightfm = import_extra("lightfm", "lightfm").LightFM(
            no_components=config.factors,
            loss=config.loss,
            learning_rate=config.learning_rate,
            random_state=config.seed,
        )
        users = self._features(history.user_attributes)
        items = self._features(history.item_attributes)
        feedback = history.feedback(config.weighted, newest_events(history, config.events))
        weights = sparse.coo_matrix(feedback)
        lightfm.fit(
            sparse.coo_matrix((np.ones_like(weights.data), weights.coords), weights.shape),
            user_features=users[: history.n_hot],
            item_features=items,
            sample_weight=weights,
            epochs=config.epochs,
            num_threads=config.threads or cores(),
        )
        # The last column is the bias: b for an item, and 1 for a user.
        vectors = np.column_stack([users @ lightfm.user_embeddings, np.ones(history.n_users)])
        self.user_vectors = vectors_for_all_users(history, vectors, np.diff(users.indptr))
        biases, vectors = lightfm.get_item_representations(items)
        self.item_vectors = np.column_stack([vectors, biases])

    def score(self, history: History, users: Codes) -> Scores:
        return FactorScores(self.user_vectors[users], self.item_vectors)

    def similar_items(self, history: History, items: Codes) -> Scores:
        return FactorScores.cosines(self.item_vectors[:, :-1], items)

    def _features(self, attributes: Attributes) -> sparse.csr_matrix:
        """A row's own id, unless it is a cold user's, and its tags with a total weight of 1."""
        parts = [sparse.eye_array(attributes.table.height, attributes.known, dtype=np.float32)]
        if self.config.features:
            tags = attributes.all_tags(most=300)
            parts.append(scaled(tags, rows=1 / np.maximum(tags.sum(axis=1), 1)))
        # Built from coordinates, a csr_matrix gets the 32-bit indices that LightFM insists on.
        joined = sparse.hstack(parts, format="coo")
        return sparse.csr_matrix((joined.data, joined.coords), joined.shape)
