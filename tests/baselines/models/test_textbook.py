"""With `textbook`, a model gives the scores of its paper's formula, or of its library."""

import numpy as np
import pytest
from scipy import sparse

from kion_baselines import History, create
from kion_baselines.data.arrays import Pairs
from tests.baselines.planted import planted_holdout


@pytest.fixture(params=[False, True], ids=["once", "repeats"])
def history(request):
    return History(planted_holdout(repeats=request.param).release)


def binary_matrix(history):
    matrix = np.zeros((history.n_hot, history.n_items))
    matrix[history.users, history.items] = 1
    return matrix


def scores_of(name, history, **parameters):
    model = create(name, **{"textbook": True} | parameters)
    model.fit(history)
    users, items = (np.arange(n, dtype=np.int32) for n in (history.n_hot, history.n_items))
    return model.score(history, users).at(Pairs.grid(len(users), items)).reshape(len(users), -1)


def keep_largest(similarities, k):
    """Each row's k largest values off the diagonal; a tie goes to the lower column."""
    similarities = similarities - np.diag(np.diag(similarities))
    ranks = np.argsort(np.argsort(-similarities, axis=1, kind="stable"), axis=1)
    return similarities * (ranks < k)


def assert_matches_only_the_textbook(name, history, expected, **parameters):
    np.testing.assert_allclose(scores_of(name, history, **parameters), expected, atol=1e-4)
    ours = scores_of(name, history, textbook=False, **parameters)
    assert not np.allclose(ours, expected, atol=1e-2)


def test_itemknn_is_cosine_similarity(history):
    seen = binary_matrix(history)
    unit = seen / np.linalg.norm(seen, axis=0)
    assert_matches_only_the_textbook("itemknn", history, seen @ keep_largest(unit.T @ unit, 100))


def test_ease_is_its_closed_form(history):
    seen = binary_matrix(history)
    inverse = np.linalg.inv(seen.T @ seen + 50 * np.eye(history.n_items))
    weights = np.eye(history.n_items) - inverse / np.diag(inverse)
    assert_matches_only_the_textbook("ease", history, seen @ weights, regularisation=50)


def test_covisitation_counts_nearby_pairs(history):
    counts = np.zeros((history.n_items,) * 2)
    for distance in (1, 2, 3):
        same_user = history.users[distance:] == history.users[:-distance]
        first, second = history.items[:-distance][same_user], history.items[distance:][same_user]
        np.add.at(counts, (first, second), 1)
    expected = binary_matrix(history) @ keep_largest(counts + counts.T, 7)
    assert_matches_only_the_textbook("covisit", history, expected, span=3, neighbours=7)


def test_als_is_implicits(history):
    from implicit.cpu.als import AlternatingLeastSquares

    als = AlternatingLeastSquares(32, 30, alpha=11, iterations=8, num_threads=1, random_state=0)
    als.fit(sparse.csr_matrix(binary_matrix(history)), show_progress=False)
    expected = als.user_factors @ als.item_factors.T
    assert_matches_only_the_textbook("als", history, expected, threads=1)


def test_bpr_is_implicits(history):
    from implicit.cpu.bpr import BayesianPersonalizedRanking

    bpr = BayesianPersonalizedRanking(32, 0.05, 0.03, iterations=30, num_threads=1, random_state=0)
    bpr.fit(sparse.csr_matrix(binary_matrix(history)), show_progress=False)
    expected = bpr.user_factors @ bpr.item_factors.T
    assert_matches_only_the_textbook("bpr", history, expected, threads=1)
