from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from kion_scorer import Evaluator, beyond_accuracy
from kion_scorer.beyond_accuracy import BeyondAccuracy
from tests.scorer.contest import (
    labels_frame,
    lists_frame,
    naive_beyond_accuracy,
    random_contest,
    random_release,
)


@pytest.mark.parametrize(("k", "block"), [(1, 1000), (2, 1), (5, 50), (8, 1 << 20)])
def test_each_user_agrees_with_the_naive_reference(monkeypatch, k, block):
    monkeypatch.setattr(beyond_accuracy, "_SIMILARITIES_IN_A_BLOCK", block)
    lists, labels = random_contest(k, users=40, items=15, k=k, short=True)
    release = random_release(k, users=40, items=15, k=k)
    metrics = BeyondAccuracy(Evaluator(release, {"public": labels_frame(labels)}), release)
    events = release.interactions.rows()
    expected = np.array([naive_beyond_accuracy(lists[user], events) for user in labels])
    found = metrics.per_user(lists_frame(lists))
    assert found.drop("user_id", "hot").to_numpy() == pytest.approx(expected, abs=1e-12)
    cold = metrics.score(lists_frame(lists))["cold"]
    assert list(cold.values()) == pytest.approx(expected[~found["hot"].to_numpy()].mean(axis=0))


def test_missing_users_and_repeated_items_are_left_out():
    release = random_release(0, users=10, items=15, k=3)
    evaluator = Evaluator(release, {"public": labels_frame({0: {1: 1}, 1: {1: 1}})})
    submission = evaluator.check(lists_frame({1: [1, 1, 2]}), lenient=True)
    scores = BeyondAccuracy(evaluator, release).score(submission)
    expected = naive_beyond_accuracy([1, 2], release.interactions.rows())
    assert list(scores["all"].values()) == pytest.approx(expected)
    assert list(scores["cold"].values()) == [None] * 3


def test_an_event_repeated_many_times_is_still_one_user():
    events = pl.DataFrame({"user_id": [0] * 257 + [1], "item_id": [1] * 256 + [2, 2]})
    release = replace(random_release(0, users=1, items=15, k=2), interactions=events)
    evaluator = Evaluator(release, {"public": labels_frame({0: {1: 1}})})
    assert BeyondAccuracy(evaluator, release).score(lists_frame({0: [1, 2]}))[
        "all"
    ] == pytest.approx(
        {"novelty@2": (1 + 0) / 2, "diversity@2": 1 - 0.5**0.5, "popularity_bias@2": (256 + 2) / 2}
    )
