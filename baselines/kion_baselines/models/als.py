"""Alternating least squares for implicit feedback (Hu, Koren and Volinsky, 2008), by implicit."""

import numpy as np
from pydantic import Field
from scipy import sparse
from threadpoolctl import threadpool_limits

from kion_baselines.history import History
from kion_baselines.models.factors import FactorModel
from kion_baselines.runtime.libraries import import_compiled


class ALS(FactorModel):
    """Fits 1 for seen pairs and 0 for all others, with more confidence in the seen."""

    class Config(FactorModel.Config):
        iterations: int = Field(default=8, ge=1)
        """Passes over users and items."""
        regularisation: float = Field(default=30, ge=0)
        """The penalty on the vectors' size."""
        confidence: float = Field(default=10, gt=0)
        """How much more an event of average weight counts than an unseen pair."""

    config: Config
    textbook = {"taste": None}

    def fit(self, history: History) -> None:
        config = self.config
        confidence = sparse.csr_matrix(history.matrix(self.weights(history)))
        confidence.data = 1 + config.confidence * np.sqrt(confidence.data)
        library = import_compiled("implicit.cpu.als")
        with threadpool_limits(1, "blas"):
            model = library.AlternatingLeastSquares(
                factors=config.factors,
                regularization=config.regularisation,
                iterations=config.iterations,
                num_threads=config.threads,
                random_state=config.seed,
            )
            model.fit(confidence, show_progress=False)
        known = np.flatnonzero(np.diff(confidence.indptr))
        self.keep(history, model.user_factors[known], model.item_factors, known)
