"""Alternating least squares on ratings, with weighted penalties (Zhou and others, 2008)."""

from functools import partial

import numba
import numpy as np
from pydantic import Field
from scipy import sparse

from kion_baselines.data.arrays import Codes, Floats, Offsets
from kion_baselines.models.ratings.biased_factors import RatingModel
from kion_baselines.prediction import blocks
from kion_baselines.runtime.workers import in_threads


class RatingsALS(RatingModel):
    """Predicts ratings from biases and vectors, solving in turn for the users' and the items'."""

    class Config(RatingModel.Config):
        iterations: int = Field(default=8, ge=1)
        """Passes over users and items."""
        regularisation: float = Field(default=0.05, ge=0)
        """The penalty on the vectors' size, for each rating."""
        shrinkage: float = Field(default=5, ge=0.001)
        """A further penalty for each user and item, which holds back those with few ratings."""

    config: Config

    def learn(self, ratings: sparse.csr_array, users: Floats, items: Floats) -> None:
        config = self.config
        sides = ((ratings, users, items), (ratings.T.tocsr(), items, users))
        for matrix, solved, fixed in sides * config.iterations:
            parts = (matrix.indptr, matrix.indices, matrix.data)
            solve = partial(_solve, parts, solved, fixed, config.regularisation, config.shrinkage)
            list(in_threads(solve, blocks(np.arange(len(solved), dtype=np.int32), 512)))


@numba.njit(cache=True, nogil=True)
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
