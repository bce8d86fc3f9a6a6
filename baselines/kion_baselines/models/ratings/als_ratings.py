"""ALS-WR: alternating least squares with weighted λ-regularisation (Zhou and others, 2008).

Paper: https://doi.org/10.1007/978-3-540-68880-8_32

With n the number of ratings of a user or item, it minimises the squared errors of all ratings plus
λ (Σ n_u ‖x_u‖² + Σ n_i ‖y_i‖²). The paper predicts x_u · y_i. We add the mean and biases, as
μ + b_u + b_i + x_u · y_i, standardise the ratings, and add the penalty `shrinkage`.
"""

from functools import partial

import numpy as np
from pydantic import Field
from scipy import sparse

from kion_baselines.data.arrays import Codes, Floats, Offsets
from kion_baselines.models.ratings.biased_factors import RatingModel
from kion_baselines.prediction import blocks
from kion_baselines.runtime.jit import njit
from kion_baselines.runtime.workers import in_threads


class RatingsALS(RatingModel):
    """ALS-WR: predicts ratings by biased matrix factorisation, with alternating least squares."""

    class Config(RatingModel.Config):
        as_published = {"shrinkage": 0.001}  # Just enough to keep each system solvable.

        iterations: int = Field(default=8, ge=1)
        """The number of alternations between users and items."""
        regularisation: float = Field(default=0.05, ge=0)
        """The L2 penalty λ, applied once for each rating."""
        shrinkage: float = Field(default=5, ge=0.001)
        """A further L2 penalty, once for each user and item. It matters most with few ratings."""

    config: Config

    def learn(self, ratings: sparse.csr_array, users: Floats, items: Floats) -> None:
        config = self.config
        sides = ((ratings, users, items), (ratings.T.tocsr(), items, users))
        for matrix, solved, fixed in sides * config.iterations:
            parts = (matrix.indptr, matrix.indices, matrix.data)
            solve = partial(_solve, parts, solved, fixed, config.regularisation, config.shrinkage)
            list(in_threads(solve, blocks(np.arange(len(solved), dtype=np.int32), 512)))


@njit()
def _solve(
    matrix: tuple[Offsets, Codes, Floats],
    solved: Floats,
    fixed: Floats,
    regularisation: float,
    shrinkage: float,
    rows: Codes,
) -> None:
    """For each row, a ridge regression of its ratings on the other side's vectors."""
    starts, columns, ratings = matrix
    bias = fixed.shape[1] - 1
    for row in rows:
        first, last = starts[row], starts[row + 1]
        if first == last:
            continue
        inputs = fixed[columns[first:last]]
        targets = ratings[first:last] - inputs[:, bias]
        inputs[:, bias] = 1
        gram = inputs.T @ inputs
        for factor in range(bias):
            gram[factor, factor] += shrinkage + regularisation * (last - first)
        gram[bias, bias] += shrinkage
        solved[row] = np.linalg.solve(gram, targets @ inputs)
