import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from kion_baselines.data.arrays import NO_ITEM, Pairs
from kion_baselines.ranking.scores import DenseScores, FactorScores, SparseScores
from kion_kit.errors import KionError


def naive_top(matrix, k, seen):
    lists = []
    for scores, barred in zip(matrix, seen, strict=True):
        best = sorted(np.flatnonzero(~barred), key=lambda item: (-scores[item], item))[:k]
        lists.append(best + [NO_ITEM] * (k - len(best)))
    return lists


def pairs_of(mask):
    return Pairs.from_matrix(np.where(mask, np.arange(mask.shape[1], dtype=np.int32), NO_ITEM))


@given(
    seed=st.integers(0, 2**32),
    items=st.sampled_from([1, 3, 70, 1100]),
    k=st.sampled_from([1, 10, 80]),
    density=st.sampled_from([0.02, 0.5]),
    prior_range=st.sampled_from([0, 2, 200]),
)
def test_every_form_ranks_exactly_as_sorting_does(seed, items, k, density, prior_range):
    # Small integers are exact in float32, and tie often.
    random = np.random.default_rng(seed)
    left, right = (
        (random.integers(-2, 4, shape) * (random.random(shape) < share)).astype(np.float32)
        for shape, share in (((9, 4), 0.6), ((4, items), density))
    )
    prior = random.integers(-prior_range, prior_range + 1, items).astype(np.float32)
    if seed % 2:
        prior = np.sort(prior)[::-1]
    matrix, seen = left @ right + prior, random.random((9, items)) < 0.3
    for scores in (
        SparseScores(sparse.csr_array(left), sparse.csr_array(right), prior),
        FactorScores(left, right.T, prior),
        DenseScores(lambda users: matrix[users], np.arange(9), items),
    ):
        assert scores.top(k, pairs_of(seen))[0].tolist() == naive_top(matrix, k, seen)
        assert scores.at(pairs_of(seen)).tolist() == matrix[seen].tolist()


@pytest.mark.parametrize("matrix", [np.zeros((2, 4)), np.full((2, 3), np.nan)])
def test_a_wrong_matrix_is_refused(matrix):
    with pytest.raises(KionError, match="2 × 3 scores"):
        DenseScores(lambda users: matrix, np.arange(2), 3).top(1, Pairs.none(2))


def test_best_keeps_the_highest_of_each_row_and_their_ties():
    pairs = Pairs(np.array([0, 4, 4, 5, 8]), np.zeros(8, np.int32))
    values = np.array([1, 4, 3, 2, 0, 5, 5, 5], np.float32)
    assert pairs.best(values, 2).tolist() == [0, 1, 1, 0, 1, 1, 1, 1]
