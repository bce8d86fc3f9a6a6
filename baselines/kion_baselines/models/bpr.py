"""Bayesian personalised ranking (Rendle and others, 2009), by implicit."""

import numpy as np
from pydantic import Field
from scipy import sparse

from kion_baselines.history import History
from kion_baselines.models.factors import FactorModel
from kion_baselines.runtime.libraries import import_compiled


class BPR(FactorModel):
    """Learns to put a user's seen item above a random other one."""

    class Config(FactorModel.Config):
        epochs: int = Field(default=30, ge=1)
        """Passes over the events."""
        learning_rate: float = Field(default=0.05, gt=0)
        """The size of a step."""
        regularisation: float = Field(default=0.03, ge=0)
        """The penalty on the vectors' size."""

    config: Config
    textbook = {"taste": None}

    def fit(self, history: History) -> None:
        config = self.config
        # implicit's BPR takes no weights, so a light event is kept with a lower chance.
        chance = np.random.default_rng(config.seed).random(len(history.weights))
        seen = history.matrix((chance < 2 * self.weights(history)).astype(np.float32))
        model = import_compiled("implicit.cpu.bpr").BayesianPersonalizedRanking(
            factors=config.factors,
            learning_rate=config.learning_rate,
            regularization=config.regularisation,
            iterations=config.epochs,
            num_threads=config.threads,
            random_state=config.seed,
        )
        model.fit(sparse.csr_matrix(seen), show_progress=False)
        known = np.flatnonzero(np.diff(seen.indptr))
        self.keep(history, model.user_factors[known], model.item_factors, known)
