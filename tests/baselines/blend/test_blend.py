import os
import subprocess
import sys
from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from kion_baselines import History, create, recommend
from kion_baselines.blend.export import Export
from kion_baselines.blend.label_windows import LabelWindow
from kion_baselines.blend.reranking.reranker import calibrating_biases
from kion_baselines.data.arrays import Pairs
from kion_baselines.models.neighbours.covisit import Covisit
from kion_baselines.models.popular import Popular
from kion_baselines.prediction import top_items
from kion_kit.errors import KionError
from kion_kit.release.folder import write_release
from tests.baselines.planted import planted_holdout

QUICK = {"trials": 0, "label_windows": 2, "rankers.catboost.trees": 3, "rankers.lightgbm.trees": 3}
EVERY_GROUP = [
    "popularity",
    "activity",
    "audience",
    "repeats",
    "demographics",
    "metadata",
    "last-items",
    "item-ids",
]


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KION_CACHE", str(tmp_path / "cache"))


@pytest.mark.parametrize("repeats", [False, True])
def test_events_after_a_cut_off_change_no_candidate_or_feature_before_it(repeats):
    release = planted_holdout(repeats=repeats).release
    later = pl.col("time") >= release.end - timedelta(weeks=1)
    # Other items, new items, other ratings, other times, and one user gone.
    changed = release.interactions.filter(~(later & (pl.col("user_id") % 9 == 0))).with_columns(
        item_id=pl.when(later).then((pl.col("item_id") * 7) % 150).otherwise("item_id"),
        rating=pl.when(later).then(1).otherwise("rating"),
        time=pl.when(later).then(release.end - timedelta(hours=1)).otherwise("time"),
    )
    sources = {"sources.itemknn.depth": 5, "sources.als.depth": 5}
    recipe = create(
        "blend", label_windows=1, features=EVERY_GROUP, repeats=repeats, trials=0, **sources
    )
    before, after = (
        pl.concat(Export(recipe, log).training()).filter(pl.col("user_id") % 9 != 0)
        for log in (
            release,
            replace(release, interactions=changed.cast(release.interactions.schema)),
        )
    )
    assert before.width > 60 and before.height > 5000
    assert not before["label"].equals(after["label"])
    shared = [name for name in before.columns if name in after.columns and name != "label"]
    assert len(shared) >= before.width - 1
    assert_frame_equal(before[shared], after[shared], check_exact=True)


def test_exported_labels_are_the_events_of_their_window():
    release = planted_holdout().release
    export = Export(create("blend", label_windows=1), release)
    hits = pl.concat(export.training()).filter(label=1)
    window = release.interactions.filter(pl.col("time") >= release.end - timedelta(weeks=1))
    assert hits.height > 100
    assert hits.join(window, on=["user_id", "item_id"], how="anti").is_empty()
    targets = pl.concat(export.targets())
    assert targets.columns == ["user_id", "item_id", *export.features]
    assert targets["user_id"].unique().sort().equals(release.targets)


@pytest.fixture
def calls(monkeypatch):
    calls = []
    for name in ("fit", "score"):
        original = getattr(Popular, name)

        def spy(*arguments, name=name, original=original):
            calls.append(name)
            return original(*arguments)

        monkeypatch.setattr(Popular, name, spy)
    return calls


def test_changing_the_ranker_refits_no_source_and_changing_one_refits_only_it(calls):
    release = planted_holdout().release
    first = recommend("blend", release, **QUICK)
    assert calls.count("fit") == 3
    calls.clear()
    assert recommend("blend", release, **QUICK).equals(first)
    assert not recommend("blend", release, **QUICK | {"rankers.lightgbm.trees": 30}).equals(first)
    assert calls == ["score", "score"]  # The report's sample, once a run.
    recommend("blend", release, **QUICK | {"sources.covisit.span": 3})
    assert "fit" not in calls


def test_an_interrupted_run_resumes(calls, monkeypatch):
    release = planted_holdout().release
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Covisit, "fit", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        recommend("blend", release, **QUICK)
    recommend("blend", release, **QUICK)
    assert calls.count("fit") == 3


OWN_MODEL = """
import numpy as np
from helper import SIGN
from kion_baselines import DenseModel

class ByCode(DenseModel):
    def fit(self, history):
        print("fitted")

    def score_items(self, history, users):
        return np.tile(SIGN * np.arange(history.n_items), (len(users), 1))
"""


@pytest.mark.slow
def test_an_edited_model_is_never_stale_and_an_unedited_one_is_cached(tmp_path):
    write_release(planted_holdout().release, tmp_path / "release")
    (tmp_path / "recipe.toml").write_text('[sources.own]\nmodel = "own.py:ByCode"\ndepth = 10\n')

    def run(**files):
        for name, text in files.items():
            (tmp_path / f"{name}.py").write_text(text)
            os.utime(tmp_path / f"{name}.py", (len(text), len(text)))
        arguments = ["baseline", "recipe.toml", "release", "--out", "out.csv", "--no-report"]
        done = subprocess.run(
            [sys.executable, "-m", "kion_cli", *arguments],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=True,
        )
        return "fitted" in done.stdout, (tmp_path / "out.csv").read_text()

    fitted, upwards = run(own=OWN_MODEL, helper="SIGN = 1")
    assert fitted and run() == (False, upwards)
    fitted, downwards = run(helper="SIGN = -1")
    assert fitted and downwards != upwards
    assert run(own=OWN_MODEL.replace("SIGN *", "-SIGN *")) == (True, upwards)


def test_a_recipe_takes_an_instance_and_leaves_it_unfitted():
    release, instance = planted_holdout().release, Covisit(span=3)
    by_instance = recommend("blend", release, **QUICK | {"sources.covisit.model": instance})
    assert by_instance.equals(recommend("blend", release, **QUICK | {"sources.covisit.span": 3}))
    assert not hasattr(instance, "table")


def test_validation_users_are_scored_on_labels_that_no_ranker_saw(monkeypatch):
    trained_on, original = [], LabelWindow.gains_at

    def spy(window, users, pairs):
        trained_on.append(set(window.history.user_ids.ids.gather(users)))
        return original(window, users, pairs)

    monkeypatch.setattr(LabelWindow, "gains_at", spy)
    blend = create("blend", **QUICK)
    blend.fit(History(planted_holdout().release))
    validation = blend.validation
    assert trained_on[0] and not trained_on[0] & set(validation.release.targets)
    assert validation.lists["user_id"].sort().equals(validation.release.targets)
    assert validation.labels.join(
        validation.release.interactions, on=["user_id", "item_id"]
    ).is_empty()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"features": ["weather"]}, "no features called 'weather'"),
        ({"sources.itemkn.depth": 5}, "Did you mean itemknn"),
        ({"sources.popular.half_lief": 1}, "Its parameters are: .*half_life"),
        ({"rankers.xgboost.trees": 5}, "needs library"),
        ({"rankers.catboost.dept": 5}, "CatBoost: "),
        ({"rankers.lightgbm.num_leafs": 5}, "num_leafs"),
        ({"sources": {"popular": {}}}, "No source proposes"),
    ],
)
def test_a_wrong_recipe_names_its_fault(parameters, message):
    with pytest.raises(KionError, match=message):
        recommend("blend", planted_holdout().release, **QUICK | parameters)


def test_a_log_of_one_window_is_ranked_by_the_sources(capsys):
    release = planted_holdout().release
    recent = release.interactions.filter(pl.col("time") >= release.end - timedelta(days=3))
    release = replace(release, interactions=recent)
    lists = recommend("blend", release)
    assert "nothing to learn from" in capsys.readouterr().err
    assert lists.equals(recommend("blend", release, rankers={}))


def test_a_shortlist_that_loses_every_hit_is_ranked_by_the_sources(capsys, monkeypatch):
    # The only hit is the least popular candidate of one user.
    def last_is_hit(window, users, pairs):
        return np.isin(np.arange(len(pairs.items)), pairs.starts[1] - 1).astype(np.float32)

    monkeypatch.setattr(LabelWindow, "gains_at", last_is_hit)
    release, recipe = planted_holdout().release, {"sources": {"popular": {"depth": 100}}}
    lists = recommend("blend", release, **QUICK, **recipe, features=[], shortlist=1)
    assert "nothing to learn from" in capsys.readouterr().err
    assert lists.equals(recommend("blend", release, **recipe, rankers={}))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("user", [0, 1, 2, 3])
def test_a_log_of_one_user_runs_without_warnings(user):
    release = planted_holdout().release
    events = release.interactions.filter(pl.col("user_id") % 40 == user)
    events = events.with_columns(pl.col("user_id") * 0)
    release = replace(release, interactions=events, targets=pl.Series("user_id", [0, 1]))
    assert recommend("blend", release, **QUICK)["item_id"][1].len() == 10


def test_a_history_with_no_targets_is_fitted():
    release = planted_holdout().release
    blend, history = (
        create("blend", **QUICK),
        History(replace(release, targets=release.targets[:0])),
    )
    blend.fit(history)
    assert blend.reranks and blend.item_biases.any()
    assert top_items(blend, history, np.int32([0, 1]), 10).min() >= 0


def test_item_biases_correct_a_popular_item_and_leave_a_niche_one():
    random = np.random.default_rng(0)
    forecast = np.array([0.5, 0.3, 0.19, 0.01], np.float32)
    lists = np.tile(np.int32([0, 1, 2, -1]), (2000, 1))
    lists[:40, 3] = 3
    pairs = Pairs.from_matrix(lists)
    scores = np.log(forecast)[pairs.items] + np.float32([0, 1, 0, 5])[pairs.items]
    scores += random.normal(0, 0.1, len(scores)).astype(np.float32)
    biases = calibrating_biases(pairs, scores, forecast)
    assert biases[1] - biases[0] == pytest.approx(-1, abs=0.05)
    assert biases[2] - biases[0] == pytest.approx(0, abs=0.05)
    assert abs(biases[3]) < 0.05
