"""SVD: biased matrix factorisation of ratings by SGD (Koren, Bell and Volinsky, 2009).

Paper: https://doi.org/10.1109/MC.2009.263

The predicted rating is μ + b_u + b_i + x_u · y_i, and each rating's loss is its squared error plus
λ (‖x_u‖² + ‖y_i‖²). Unlike the paper, ratings are standardised, the learning rate decays, and
biases are penalised only by `shrinkage`. A log with no ratings gets a truncated SVD of its events.
"""

import numpy as np
from pydantic import Field
from scipy import sparse

from kion_baselines.data.arrays import Codes, Floats
from kion_baselines.history import History
from kion_baselines.models.ratings.biased_factors import RatingModel, has_ratings
from kion_baselines.runtime.jit import njit
from kion_kit.errors import KionError


class SVD(RatingModel):
    """SVD: predicts ratings by biased matrix factorisation, trained by SGD. On a log with no
    ratings it is a truncated SVD of the user × item matrix."""

    class Config(RatingModel.Config):
        as_published = {"shrinkage": 0}

        epochs: int = Field(default=40, ge=1)
        """The number of passes over the ratings."""
        learning_rate: float = Field(default=0.03, gt=0)
        """The initial learning rate. It decays linearly to zero."""
        regularisation: float = Field(default=0.02, ge=0)
        """The L2 penalty λ, applied once for each rating."""
        shrinkage: float = Field(default=5, ge=0)
        """A further L2 penalty, once for each user and item. It matters most with few ratings."""

    config: Config

    def fit(self, history: History) -> None:
        if has_ratings(history):
            super().fit(history)
        else:
            self._truncate(history)

    def learn(self, ratings: sparse.csr_array, users: Floats, items: Floats) -> None:
        config, cells = self.config, ratings.tocoo()
        order = np.random.default_rng(config.seed).permutation(cells.nnz)
        rows, columns = (codes[order].astype(np.int32) for codes in cells.coords)
        values = cells.data[order]
        shrinkages = [
            (config.shrinkage / np.maximum(np.bincount(codes), 1)).astype(np.float32)
            for codes in (rows, columns)
        ]
        penalty = np.float32(config.regularisation)
        for rate in np.linspace(config.learning_rate, 0, config.epochs, False, dtype=np.float32):
            _epoch(rows, columns, values, users, items, *shrinkages, penalty, rate)
        if not np.isfinite(users).all():
            raise KionError("svd diverged. Lower its learning_rate.")

    def _truncate(self, history: History) -> None:
        from sklearn.utils.extmath import randomized_svd

        seen = history.feedback(weighted=True)
        factors = min(self.config.factors, *seen.shape)
        self.items = randomized_svd(seen, factors, random_state=self.config.seed)[2].T.copy()
        self.users = np.pad(seen @ self.items, ((0, history.n_users - history.n_hot), (0, 0)))
        self.biases = np.zeros(history.n_items, np.float32)


@njit(fastmath={"reassoc", "contract"})
def _epoch(
    rows: Codes,
    columns: Codes,
    ratings: Floats,
    users: Floats,
    items: Floats,
    user_shrinkage: Floats,
    item_shrinkage: Floats,
    penalty: np.float32,
    rate: np.float32,
) -> None:
    bias, one = users.shape[1] - 1, np.float32(1)
    for event in range(len(ratings)):
        user, item = users[rows[event]], items[columns[event]]
        error = ratings[event] - user[bias] - item[bias]
        for factor in range(bias):
            error -= user[factor] * item[factor]
        step = rate * error
        # Dividing, unlike subtracting, cannot overshoot zero under a large penalty.
        user_decay = one / (one + rate * (penalty + user_shrinkage[rows[event]]))
        item_decay = one / (one + rate * (penalty + item_shrinkage[columns[event]]))
        for factor in range(bias):
            of_user, of_item = user[factor], item[factor]
            user[factor] = (of_user + step * of_item) * user_decay
            item[factor] = (of_item + step * of_user) * item_decay
        user[bias] = (user[bias] + step) / (one + rate * user_shrinkage[rows[event]])
        item[bias] = (item[bias] + step) / (one + rate * item_shrinkage[columns[event]])
