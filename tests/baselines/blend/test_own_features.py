import threading
import time
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from kion_baselines import History, create, recommend
from kion_baselines.blend import candidates as candidates_module
from kion_baselines.blend.export import Export
from kion_baselines.prediction import predict, top_items
from kion_kit.errors import KionError
from kion_kit.manifest import HoldoutRule
from kion_kit.release.folder import write_release
from tests.baselines.contract import pooled_recall
from tests.baselines.planted import planted_holdout, planted_log
from tests.baselines.runtime.test_ray import address, kion  # noqa: F401

RECIPE = """
features = ["mine.py:same_genre"]
label_windows = 2
sources.plain-popular.depth = 120
rankers.lightgbm.trees = 10
"""
MINE = """
import polars as pl

def same_genre(interactions, users, items, candidates, cutoff):
    pairs = candidates.join(users, on="user_id").join(items, on="item_id")
    return pairs.select("user_id", "item_id", same_genre=pl.col("club") == pl.col("genres"))
"""


def blend_with(*features, **parameters):
    quick = {"sources": {"popular": {"depth": 20}}, "rankers": {"lightgbm": {"trees": 3}}}
    return create("blend", **quick | {"label_windows": 2, "features": features} | parameters)


def views(interactions, users, items, candidates, cutoff):
    return interactions.group_by("item_id").agg(my_views=pl.len())


@pytest.fixture
def recipe(tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    (tmp_path / "recipe.toml").write_text(RECIPE)
    return str(tmp_path / "recipe.toml")


def test_the_rankers_learn_from_a_function_beside_the_recipe(recipe):
    holdout = planted_holdout()
    blend, history = create(recipe), History(holdout.release)
    blend.fit(history)
    without = recommend(recipe, holdout.release, features=[])
    labels = holdout.labels["public"]
    assert pooled_recall(predict(blend, history), labels) > 2 * pooled_recall(without, labels)
    assert blend.feature_importance()["feature"][0] == "same_genre"


def test_events_after_a_cut_off_cannot_change_a_feature():
    def everything(interactions, users, items, candidates, cutoff):
        assert interactions["time"].max() < cutoff
        assert set(users["user_id"]) == {*interactions["user_id"], *candidates["user_id"]}
        return interactions.group_by("item_id").agg(
            my_rating=pl.mean("rating"),
            my_age=(cutoff - pl.max("time")).dt.total_minutes(),
            my_events=interactions.height,
            my_items=items.height,
        )

    release = planted_holdout().release
    later = pl.col("time") >= release.end - timedelta(weeks=1)
    changed = release.interactions.with_columns(
        item_id=pl.when(later).then(pl.col("item_id") + 60).otherwise("item_id"),
        rating=pl.when(later).then(1).otherwise("rating"),
    )
    items = pl.DataFrame({"item_id": range(180)})
    # Few label users, so that some of the window's new users are not among the candidates.
    blend = blend_with(everything, label_windows=1, label_users=30, repeats=False)
    before, after = (
        pl.concat(Export(blend, replace(release, interactions=events, items=items)).training())
        for events in (release.interactions, changed)
    )
    assert before["my_age"].n_unique() > 10 and not before["label"].equals(after["label"])
    assert_frame_equal(before.drop("label"), after.drop("label"), check_exact=True)


def test_exported_values_are_those_at_each_frames_cutoff(tmp_path):
    release = planted_holdout().release
    write_release(release, tmp_path / "release")
    export = Export(blend_with(views), tmp_path / "release")
    frames = [*export.training(), pl.concat(export.targets()).with_columns(cutoff=release.end)]
    cutoffs = [frame["cutoff"].unique().item() for frame in frames]
    assert cutoffs == [release.end - timedelta(weeks=back) for back in (1, 2, 0)]
    for frame, cutoff in zip(frames, cutoffs, strict=True):
        counts = dict(
            release.interactions.filter(pl.col("time") < cutoff)["item_id"].value_counts().rows()
        )
        assert frame["my_views"].to_list() == [counts[item] for item in frame["item_id"]]


def test_a_log_cut_by_holdout_has_no_cutoff():
    def no_cutoff(interactions, users, items, candidates, cutoff):
        return items.select("item_id", is_none=cutoff is None)

    log = planted_log()
    log = replace(log, manifest=log.manifest.model_copy(update={"holdout": HoldoutRule()}))
    frame = pl.concat(Export(blend_with(no_cutoff), log.holdout().release).training())
    assert frame["is_none"].min() == 1 and frame["cutoff"].count() == 0


@pytest.mark.parametrize("as_text", [False, True])
def test_a_pandas_groupby_works_and_missing_rows_are_missing_values(as_text):
    def by_user(interactions, users, items, candidates, cutoff):
        return interactions.to_pandas().groupby("user_id").agg(my_events=("item_id", "size"))

    release = planted_holdout().release
    if as_text:
        ids = pl.selectors.ends_with("_id").cast(pl.String)
        names = ("interactions", "users", "items")
        tables = {name: getattr(release, name).with_columns(ids) for name in names}
        release = replace(release, **tables, targets=release.targets.cast(pl.String).sort())
    frame = pl.concat(Export(blend_with("activity", by_user), release).targets())
    assert frame["my_events"].is_nan().any()
    assert frame["my_events"].fill_nan(0).to_list() == frame["user_events"].to_list()


@pytest.mark.parametrize(("blocks_per_call", "calls"), [(64, [0, 1, 2]), (2, [0, 0, 1, 2, 0])])
def test_a_function_is_not_called_for_each_block(monkeypatch, blocks_per_call, calls):
    cutoffs = []

    def counted(*arguments):
        cutoffs.append(arguments[-1])
        return views(*arguments)

    monkeypatch.setattr(candidates_module, "_BLOCKS_PER_CALL", blocks_per_call)
    release = replace(planted_holdout().release, targets=pl.Series("user_id", range(13_000)))
    assert recommend(blend_with(counted), release).height == 13_000
    weeks_back = [(release.end - cutoff).days // 7 for cutoff in cutoffs]
    assert weeks_back == calls


def test_users_who_are_not_targets_get_their_features_one_call_at_a_time(monkeypatch):
    running, asked = threading.Lock(), set()

    def alone(interactions, users, items, candidates, cutoff):
        assert running.acquire(blocking=False)
        time.sleep(0.05)
        asked.update(candidates["user_id"])
        running.release()
        return candidates.with_columns(parity=pl.col("item_id") % 2)

    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    others = pl.Series("user_id", range(1000, 10_000))
    blend, history = blend_with(alone), History(planted_holdout().release, others)
    blend.fit(history)
    top_items(blend, history, history.user_ids.exact_codes(others), 10)
    assert asked >= set(others)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (None, "DataFrame, but returned NoneType"),
        (np.zeros(3), "DataFrame, but returned ndarray"),
        (pl.DataFrame({"x": [1]}), "must return user_id, item_id or both"),
        (pl.DataFrame({"item_id": [1]}), "at least one column of numbers"),
        (pl.DataFrame({"item_id": [1, 1], "x": [1, 2]}), "several rows for {'item_id': 1}"),
        (pl.DataFrame({"item_id": [1], "x": ["a"]}), "'x' as String. Convert it to numbers"),
        (pl.DataFrame({"item_id": ["1"], "x": [1]}), "item_id as String, but those ids are Int64"),
        (pd.DataFrame({"item_id": [1, 2], "x": [1, "a"]}), "Polars cannot read"),
        (pl.DataFrame({"item_id": [1], "popular_score": [1]}), "'popular_score' has the name"),
        (pl.DataFrame({"item_id": [1], "label": [1]}), "'label' has the name"),
        (pl.DataFrame({"item_id": [1], "my_views": [1]}), "'my_views', as another does"),
    ],
)
def test_a_wrong_result_names_its_fault(result, message):
    with pytest.raises(KionError, match=message):
        Export(blend_with(views, lambda *_: result), planted_holdout().release)


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        (lambda interactions: None, "must take the arguments"),
        (f"{__name__}:veiws", "has no function called 'veiws'"),
        ("mine.py", "your own as file.py:function"),
        (5, "no features called 5"),
    ],
)
def test_a_wrong_function_is_refused_before_fitting(feature, message):
    with pytest.raises(KionError, match=message):
        blend_with(feature)


@pytest.mark.slow
def test_a_function_in_a_file_gives_the_same_lists_on_a_cluster(address, recipe, tmp_path):  # noqa: F811
    write_release(planted_holdout().release, tmp_path / "release")
    command = ["baseline", recipe, tmp_path / "release", "--no-report", "--out"]
    kion(*command, tmp_path / "cluster.csv", "--ray", address)
    kion(*command, tmp_path / "local.csv")
    assert (tmp_path / "cluster.csv").read_bytes() == (tmp_path / "local.csv").read_bytes()
