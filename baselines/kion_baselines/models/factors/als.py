"""Alternating least squares for implicit feedback (Hu, Koren and Volinsky, 2008).

Paper: https://doi.org/10.1109/ICDM.2008.22. The `implicit` library does the fitting.

Each user has a vector x and each item a vector y, and the score is x · y. They minimise

    Σ c(u, i) (p(u, i) − x_u · y_i)² + λ (Σ ‖x_u‖² + Σ ‖y_i‖²)

over all pairs. p is 1 for a seen pair and 0 otherwise, and the confidence is c = 1 + α r(u, i).
In the textbook model r is 1 for a seen pair. By default it follows the weights of the events.
"""

import numpy as np
from pydantic import Field
from scipy import sparse
from threadpoolctl import threadpool_limits

from kion_baselines.data.arrays import Codes
from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.models.factors.shared import FactorConfig, newest_events, vectors_for_all_users
from kion_baselines.parameters import auto
from kion_baselines.ranking.scores import FactorScores, Scores
from kion_baselines.runtime.libraries import import_compiled


class ALS(Model):
    """ALS: matrix factorisation that fits 1 for seen pairs and, with less confidence, 0 for all
    others."""

    class Config(FactorConfig):
        for_large_holdouts = {"factors": 256, "regularisation": 10, "confidence": 30}

        iterations: int = Field(default=8, ge=1)
        """The number of alternations between users and items."""
        regularisation: float = auto(30, [10, 30, 100], ge=0)
        """The L2 penalty λ."""
        confidence: float = auto(10, [3, 10, 30, 100], gt=0)
        """α: how much more an event of average weight counts than an unseen pair."""

    config: Config

    def fit(self, history: History) -> None:
        config = self.config
        confidence = history.feedback(config.weighted, newest_events(history, config.events))
        confidence.data = 1 + config.confidence * confidence.data
        implicit = import_compiled("implicit.cpu.als")
        with threadpool_limits(1, "blas"):
            als = implicit.AlternatingLeastSquares(
                factors=config.factors,
                regularization=config.regularisation,
                iterations=config.iterations,
                num_threads=config.threads,
                random_state=config.seed,
            )
            als.fit(sparse.csr_matrix(confidence), show_progress=False)
        seen = np.diff(confidence.indptr)
        self.user_vectors = vectors_for_all_users(history, als.user_factors, seen)
        self.item_vectors = als.item_factors

    def score(self, history: History, users: Codes) -> Scores:
        return FactorScores(self.user_vectors[users], self.item_vectors)

    def similar_items(self, history: History, items: Codes) -> Scores:
        return FactorScores.cosines(self.item_vectors, items)
