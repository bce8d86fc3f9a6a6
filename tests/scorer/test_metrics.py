import json
import typing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from kion_kit.errors import KionError
from kion_kit.manifest import Manifest, Metric
from kion_kit.release import Release
from kion_scorer.evaluation import Evaluator
from kion_scorer.significance import Difference, paired
from tests.scorer.contest import labels_frame, lists_frame, naive_scores, random_contest, roster


def evaluator(labels, users, items, graded=False, **rules):
    return Evaluator(
        roster(range(users), range(items), **rules), {"public": labels_frame(labels, graded)}
    )


@given(
    seed=st.integers(0, 10**6),
    users=st.integers(1, 40),
    k=st.sampled_from([1, 2, 10, 17, 70]),
    short=st.booleans(),
    graded=st.booleans(),
    denominator=st.sampled_from(["relevant", "min"]),
)
def test_every_metric_agrees_with_its_naive_definition(seed, users, k, short, graded, denominator):
    items = 3 * k
    lists, labels = random_contest(seed, users, items, k, short, graded)
    assume(any(item < items for each in lists.values() for item in each))
    scorer = evaluator(labels, users, items, graded, k=k, denominator=denominator)
    scores = scorer.score(lists_frame(lists))["public"]
    for group, places in {"all": (0, 1, 2), "hot": (0, 1), "cold": (2,)}.items():
        own = {user: gains for user, gains in labels.items() if user % 3 in places}
        if own:
            expected = naive_scores(lists, own, k, range(items), denominator)
            assert scores[group] == pytest.approx(expected, abs=1e-12, rel=0)
        else:
            assert set(scores[group].values()) == {None}


def test_one_long_list_scores_at_every_depth_down_to_500():
    lists, labels = random_contest(0, users=300, items=3000, k=500)
    table = evaluator(labels, 300, 3000, k=10).by_depth(lists_frame(lists), depths=[5, 50, 500])
    assert table["depth"].to_list() == [5, 50, 500]
    for row in table.to_dicts():
        depth = row.pop("depth")
        expected = naive_scores(lists, labels, depth, range(3000))
        assert row == pytest.approx({name: expected[f"{name}@{depth}"] for name in row}, abs=1e-12)


def test_a_worked_example():
    scorer = evaluator({0: {1: 1, 3: 1, 8: 1, 9: 1}}, users=1, items=10, k=3)
    scores = scorer.score(lists_frame({0: [1, 2, 3]}))["public"]["all"]
    assert scores["map@3"] == pytest.approx((1 + 2 / 3) / 4)
    assert scores["map_min@3"] == pytest.approx((1 + 2 / 3) / 3)


@pytest.mark.parametrize("metric", typing.get_args(Metric))
def test_any_metric_leads_and_is_the_mean_of_its_per_user_values(metric):
    lists, labels = random_contest(1, users=50, items=30, k=5)
    scorer = evaluator(labels, 50, 30, k=5, metric=metric)
    submission = scorer.check(lists_frame(lists))
    values, table = scorer.lead_values(submission, "public"), scorer.per_user(submission, "public")
    assert values.mean() == pytest.approx(scorer.score(submission)["public"]["all"][f"{metric}@5"])
    assert table["user_id"].to_list() == sorted(labels)
    assert table["hot"].to_list() == [user % 3 != 2 for user in sorted(labels)]
    assert table[f"{metric}@5"].to_list() == values.tolist()


def test_row_order_and_threads_change_no_bit():
    lists, labels = random_contest(2, users=3000, items=40, k=10, short=True)
    scorer, frame = evaluator(labels, 3000, 40), lists_frame(lists)
    shuffles = [frame.sample(fraction=1, shuffle=True, seed=seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(scorer.score, shuffles)) == [scorer.score(frame)] * 8


def test_an_empty_board_or_group_is_valid_json():
    pairs = labels_frame({0: {1: 1}})
    scorer = Evaluator(roster([0, 1], range(5), k=1), {"public": pairs, "private": pairs.clear()})
    frame = lists_frame({0: [1], 1: [1]})
    scores = json.loads(json.dumps(scorer.score(frame), allow_nan=False))
    assert scores["public"]["hot"]["map@1"] == 1
    assert scores["public"]["cold"]["map@1"] is scores["private"]["all"]["map@1"] is None
    assert scorer.board_users == {"public": 1, "private": 0}
    assert scorer.per_user(frame, "private").is_empty()


def test_lenient_scoring_gives_repeats_and_missing_users_nothing():
    scorer = evaluator({0: {1: 1, 2: 1}, 1: {1: 1}}, users=2, items=5, k=3)
    scores = scorer.score(lists_frame({0: [1, 1, 2]}), lenient=True)["public"]["all"]
    assert scores["map@3"] == pytest.approx((1 + 2 / 3) / 2 / 2)


def test_an_item_outside_the_release_can_be_a_hit_but_only_by_its_whole_id():
    labels = {"public": labels_frame({0: {"0099": 1}, 1: {"0099": 1}, 2: {"a": 1}})}
    scorer = Evaluator(roster(range(4), ["a", "b"], k=1), labels)
    table = scorer.per_user(lists_frame({0: ["0099"], 1: ["009"], 2: ["A"], 3: ["b"]}))
    assert table["map@1"].to_list() == [1, 0, 0]


def test_the_fingerprint_follows_labels_and_metric_but_not_row_order():
    def fingerprint(labels, **rules):
        return evaluator(labels, 2, 5, graded=True, **rules).fingerprint

    labels = {0: {1: 1, 2: 1}, 1: {9: 1}}
    assert fingerprint(labels) == fingerprint({1: {9: 1}, 0: {2: 1, 1: 1}})
    changed = [
        fingerprint(labels),
        fingerprint(labels | {1: {8: 1}}),
        fingerprint(labels | {1: {9: 2}}),
        fingerprint(labels, metric="ndcg"),
        fingerprint(labels, denominator="min"),
        fingerprint(labels, k=3),
    ]
    assert len(set(changed)) == len(changed)


def test_a_submission_checked_against_another_release_is_not_scored():
    submission = evaluator({0: {1: 1}}, 1, 5).check(lists_frame({0: [1]}))
    assert evaluator({0: {1: 1, 2: 1}}, 1, 5).score(submission)["public"]["all"]["map@10"] == 0.5
    with pytest.raises(KionError, match="another release"):
        evaluator({0: {1: 1}}, 1, 6).score(submission)


def test_artist_precision_credits_any_track_of_a_held_out_artist():
    tracks = pl.DataFrame({"item_id": range(6), "artist": ["a", "a", "a", "b", None, "b"]})
    events = pl.DataFrame({"user_id": [0], "item_id": [0]})
    users = pl.DataFrame({"user_id": [0, 1]})
    release = Release(Manifest(k=4), events, users, tracks.head(5), users["user_id"])
    labels = labels_frame({0: {0: 1, 4: 1}, 1: {5: 1}})
    lists = lists_frame({0: [1, 2, 3, 4], 1: [3, 0]})
    for items, expected in ((None, (2 / 4 + 0) / 2), (tracks, (2 / 4 + 1 / 4) / 2)):
        scores = Evaluator(release, {"public": labels}, items).score(lists)
        assert scores["public"]["all"]["artist_precision@4"] == expected


@pytest.mark.parametrize("users", [5, 300, 5000])
def test_the_paired_test_is_students(users):
    ours, theirs = np.random.default_rng(0).random((2, users))
    expected, found = stats.ttest_rel(ours, theirs), paired(ours, theirs)
    reach = pytest.approx(expected.confidence_interval().high - found.mean, rel=1e-3)
    assert found.p_value == pytest.approx(expected.pvalue, abs=1e-3)
    assert found.high - found.mean == reach


def test_no_difference_and_no_users_give_finite_figures():
    assert paired([1, 0], [1, 0]).p_value == 1
    assert paired([], []) == Difference(0, 0, 0, 1)
    assert paired([0.5], [0]) == Difference(0.5, 0.5, 0.5, 1)
