import typing
from dataclasses import astuple

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from kion_kit.errors import KionError
from kion_kit.manifest import Metric
from kion_scorer import Evaluator
from kion_scorer.intervals import estimate_mean, mean_of_folds
from tests.scorer.contest import labels_frame, lists_frame, naive_scores, random_contest, roster

LISTS, LABELS = random_contest(3, users=30, items=20, k=5)
EVALUATOR = Evaluator(roster(range(30), range(20), k=5), {"public": labels_frame(LABELS)})
SUBMISSION = EVALUATOR.check(lists_frame(LISTS))


@given(users=st.sets(st.integers(0, 35)), metric=st.sampled_from(typing.get_args(Metric)))
def test_a_subgroup_gets_its_own_value_and_an_interval_within_the_range(users, metric):
    found = EVALUATOR.estimate(SUBMISSION, users=users, metric=metric)
    labels = {user: LABELS[user] for user in users if user in LABELS}
    expected = naive_scores(LISTS, labels, 5, range(20))[f"{metric}@5"] if labels else None
    assert found.value == pytest.approx(expected)
    assert len(found.per_user) == len(labels)
    if len(labels) < 2:
        assert found.low is found.high is None
    else:
        assert 0 <= found.low <= found.value + 1e-12 and found.value - 1e-12 <= found.high <= 1


def test_the_default_is_the_leading_metric_for_the_whole_board():
    found, values = EVALUATOR.estimate(SUBMISSION), EVALUATOR.lead_values(SUBMISSION)
    assert found == EVALUATOR.estimate(SUBMISSION, metric="map@5")
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval()
    )
    with pytest.raises(KionError, match="Choose from: map"):
        EVALUATOR.estimate(SUBMISSION, metric="coverage")


def test_a_pooled_interval_covers_the_true_rate_95_times_in_100():
    random = np.random.default_rng(0)
    samples = random.geometric(0.1, (1000, 200))
    found = [estimate_mean(random.binomial(counts, 0.4), counts) for counts in samples]
    assert np.mean([each.low < 0.4 < each.high for each in found]) == pytest.approx(0.95, abs=0.02)


def test_users_who_all_score_zero_get_the_exact_binomial_bound():
    found = estimate_mean(np.zeros(5))
    assert (found.low, found.high) == pytest.approx(stats.binomtest(0, 5).proportion_ci())


def test_a_user_in_several_folds_counts_once():
    values = np.random.default_rng(0).random(40)
    fold = (pl.Series(range(40)), estimate_mean(values))
    assert astuple(mean_of_folds([fold] * 3)) == pytest.approx(astuple(fold[1].summary()))


def test_folds_weigh_the_same_whatever_their_size():
    small = (pl.Series([1]), estimate_mean(np.array([1.0])))
    large = (pl.Series([1, 2, 3]), estimate_mean(np.array([1.0, 0, 0]), np.array([2, 1, 1])))
    empty = (pl.Series([], dtype=pl.Int64), estimate_mean(np.empty(0)))
    found = mean_of_folds([small, large, empty])
    assert (found.value, found.users) == (pytest.approx((1 + 1 / 4) / 2), 3)


def test_the_interval_of_overlapping_folds_covers_the_truth_95_times_in_100():
    random, covered = np.random.default_rng(0), []
    for _ in range(300):
        skills = random.beta(2, 3, 300)
        samples = [random.permutation(300)[:size] for size in (80, 200)]
        folds = [
            (pl.Series(ids), estimate_mean(random.binomial(5, skills[ids]) / 5)) for ids in samples
        ]
        found = mean_of_folds(folds)
        covered.append(found.low < 0.4 < found.high)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.03)
