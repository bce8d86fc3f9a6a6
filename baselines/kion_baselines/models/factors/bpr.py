"""Bayesian personalised ranking (Rendle and others, 2009).

Paper: https://arxiv.org/abs/1205.2618. The `implicit` library does the fitting.

The score is s(u, i) = x_u · y_i + b_i. Stochastic gradient ascent maximises

    Σ log σ(s(u, i) − s(u, j)) − λ ‖parameters‖²

over triples of a user u, an item i that they have seen and an item j that they have not.
`implicit` draws j in proportion to its popularity, where the paper draws it uniformly. It takes
no weights, so by default we keep a light event with a lower probability.
"""

import numpy as np
from pydantic import Field
from scipy import sparse

from kion_baselines.data.arrays import Codes
from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.models.factors.shared import FactorConfig, newest_events, vectors_for_all_users
from kion_baselines.parameters import auto
from kion_baselines.ranking.scores import FactorScores, Scores
from kion_baselines.runtime.libraries import import_compiled


class BPR(Model):
    """BPR: matrix factorisation that learns to rank a seen item above a random unseen one."""

    class Config(FactorConfig):
        for_large_holdouts = {"factors": 64, "epochs": 300, "regularisation": 0.01}

        epochs: int = auto(30, [30, 100, 300], ge=1)
        """The number of passes over the events."""
        learning_rate: float = Field(default=0.05, gt=0)
        """The learning rate."""
        regularisation: float = auto(0.03, [0.003, 0.01, 0.03], ge=0)
        """The L2 penalty λ."""

    config: Config

    def fit(self, history: History) -> None:
        config = self.config
        events = newest_events(history, config.events)
        if config.weighted:
            draws = np.random.default_rng(config.seed).random(len(history.weights))
            events = events & (draws < 2 * history.weights)
        feedback = history.feedback(weighted=False, events=events)
        bpr = import_compiled("implicit.cpu.bpr").BayesianPersonalizedRanking(
            factors=config.factors,
            learning_rate=config.learning_rate,
            regularization=config.regularisation,
            iterations=config.epochs,
            num_threads=config.threads,
            random_state=config.seed,
        )
        bpr.fit(sparse.csr_matrix(feedback), show_progress=False)
        seen = np.diff(feedback.indptr)
        # The last column is the bias: b for an item, and 1 for a user.
        self.user_vectors = vectors_for_all_users(history, bpr.user_factors, seen)
        self.item_vectors = bpr.item_factors

    def score(self, history: History, users: Codes) -> Scores:
        return FactorScores(self.user_vectors[users], self.item_vectors)

    def similar_items(self, history: History, items: Codes) -> Scores:
        return FactorScores.cosines(self.item_vectors[:, :-1], items)
