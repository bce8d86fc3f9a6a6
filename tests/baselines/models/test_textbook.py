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


def test_rp3beta_is_its_random_walk(history):
    seen = binary_matrix(history)
    to_users, to_items = (seen / seen.sum(axis=0)).T, seen / seen.sum(axis=1, keepdims=True)
    weights = to_users**0.7 @ to_items**0.7 / seen.sum(axis=0) ** 0.2
    assert_matches_only_the_textbook("rp3beta", history, seen @ keep_largest(weights, 300))


def test_userknn_is_a_weighted_mean_of_similar_users(history):
    seen = binary_matrix(history)
    unit = seen / np.linalg.norm(seen, axis=1, keepdims=True)
    weights = keep_largest(unit @ unit.T, 1000) ** 2
    expected = weights @ seen / np.maximum(weights.sum(axis=1, keepdims=True), 1e-30)
    assert_matches_only_the_textbook("userknn", history, expected, neighbours=1000, power=2)


def test_gf_cf_adds_its_two_filters(history):
    seen = binary_matrix(history)
    roots = np.sqrt(seen.sum(axis=0))
    normalised = seen / roots / np.sqrt(seen.sum(axis=1, keepdims=True))
    vectors = np.linalg.svd(normalised)[2][:6].T
    low_pass = (vectors / roots[:, None]) @ (vectors.T * roots)
    expected = seen @ (keep_largest(normalised.T @ normalised, 500) + 0.3 * low_pass)
    np.testing.assert_allclose(scores_of("gf-cf", history, factors=6), expected, atol=0.05)


def test_ease_in_blocks_is_close_to_the_exact_solution(history, monkeypatch):
    exact = scores_of("ease", history)
    for name, size in {"_EXACT_ITEMS": 50, "_GROUP_ITEMS": 20, "_BLOCK_ITEMS": 50}.items():
        monkeypatch.setattr(f"kion_baselines.models.neighbours.ease.{name}", size)
    in_blocks = scores_of("ease", history, exact=False)
    assert not np.allclose(in_blocks, exact)
    assert np.corrcoef(in_blocks.ravel(), exact.ravel())[0, 1] > 0.9
