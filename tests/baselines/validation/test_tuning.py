"""Parameters that are `auto` follow the log, and keep their starting values when it cannot tell."""

import json
import tomllib
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from kion_baselines import DenseModel, History, ModelConfig, auto, backtest, create, fit, parameters
from kion_kit.manifest import Columns, HoldoutRule, Manifest
from kion_kit.release.folder import write_release
from tests.baselines.planted import genre_of, planted_holdout, planted_log

FITS = []


class Shifted(DenseModel):
    """It is right when `shift` is 0, and more so the nearer `noise` is to 0."""

    class Config(ModelConfig):
        shift: int = auto(3, [-1, 0, 3], refit=False)
        noise: float = auto(4, [0, 2, 4, 8])

    def fit(self, history):
        FITS.append(self.config.noise)
        size = (history.n_users, history.n_items)
        self.noise = self.config.noise * np.random.default_rng(0).random(size)

    def score_items(self, history, users):
        wanted = genre_of(history.user_ids.ids.gather(users) + self.config.shift)
        return (wanted[:, None] == genre_of(history.item_ids.ids)) + self.noise[users]


@pytest.fixture(scope="module")
def release():
    return planted_holdout().release


def test_a_users_own_parameters_are_chosen_by_rescoring_and_by_refitting(release):
    assert fit(Shifted(), release).model.chosen == {"shift": 0, "noise": 0}


def test_given_values_are_kept_and_the_budget_counts_fits(release):
    assert fit(Shifted(noise=2), release).model.chosen == {"shift": 0}
    FITS.clear()
    assert fit(Shifted(trials=1), release).model.chosen == {"shift": 0, "noise": 4}
    assert set(FITS) == {4}
    FITS.clear()
    assert fit(Shifted(trials=0), release).model.chosen == {"shift": 3, "noise": 4}
    assert FITS == [4]


def test_a_large_holdout_starts_from_larger_values_that_nobody_has_set(release, monkeypatch):
    monkeypatch.setattr(Shifted.Config, "for_large_holdouts", {"noise": 0, "seed": 7})
    log = planted_log()
    holdout = replace(log, manifest=Manifest(columns=log.manifest.columns, holdout=HoldoutRule()))
    assert Shifted().config.scaled_up_for(History(holdout)) == {}
    monkeypatch.setattr(parameters, "_MANY_USERS", 100)
    assert Shifted().config.scaled_up_for(History(release)) == {}
    FITS.clear()
    assert fit(Shifted(), holdout).model.chosen == {"shift": 0, "noise": 0, "seed": 7}
    assert FITS[0] == 0
    assert Shifted(noise=2).config.scaled_up_for(History(holdout)) == {"seed": 7}
    for plain in (Shifted(trials=1), Shifted(textbook=True)):
        assert plain.config.scaled_up_for(History(holdout)) == {}


def test_with_few_users_the_starting_values_stand(release):
    few = replace(release, interactions=release.interactions.filter(pl.col("user_id") < 15))
    assert fit(Shifted(noise=0), few).model.chosen == {"shift": 3}


def test_a_parameter_can_be_made_auto_and_a_textbook_model_has_none():
    assert "popularity_prior" not in create(Shifted).config.undecided
    assert "popularity_prior" in create(Shifted(popularity_prior="auto"), seed=1).config.undecided
    assert "factors" in create("als").config.undecided
    assert create("als", textbook=True).config.undecided == ()


def test_the_prior_is_turned_down_where_popularity_tells_nothing(release):
    assert fit("als", release, trials=1).model.chosen["popularity_prior"] <= 0.5


def test_rare_repeats_are_found_when_they_pay():
    """A few events are on an item of the user's own, and all others are on new items."""
    random = np.random.default_rng(0)
    log = planted_log()
    events = pl.concat([log.interactions] * 3)
    fresh = pl.Series(random.integers(1000, 10**6, events.height))
    repeats = pl.Series(random.random(events.height) < 0.05)
    events = events.with_columns(item_id=pl.when(repeats).then("user_id").otherwise(fresh))
    events = events.with_columns(pl.col("time").shuffle(0))
    log = replace(log, interactions=events, items=events.select(pl.col("item_id").unique()))
    assert History(log).ever_repeats and not History(log).repeats
    assert fit("history", log).model.chosen == {"repeats": True}
    only_new = replace(log, manifest=log.manifest.model_copy(update={"new_items_only": True}))
    assert not History(only_new).ever_repeats


def test_under_a_random_holdout_times_change_no_list():
    rules = Manifest(holdout=HoldoutRule(), columns=Columns(time="time"))
    release = replace(planted_log(), manifest=rules).holdout().release
    shuffled = replace(
        release, interactions=release.interactions.with_columns(pl.col("time").shuffle(0))
    )
    first, second = (
        fit("ease", log, trials=0).recommend(release.targets) for log in (release, shuffled)
    )
    assert (first["item_id"] == second["item_id"]).mean() > 0.99


def test_a_backtest_shows_the_strongest_simple_rule():
    records = backtest(planted_log(repeats=True), ["itemknn"], folds=1).records()
    scores = {record["model"]: record for record in records}
    assert set(scores) == {"itemknn", "plain-popular", "history (repeats)"}
    assert scores["history (repeats)"]["over_simple_rule"] == 1
    assert scores["itemknn"]["over_simple_rule"] < scores["itemknn"]["over_plain_popular"]


def test_a_backtest_scores_the_organisers_own_split_once(kion, tmp_path):
    events = planted_log().interactions.select("user_id", "item_id")
    is_test = pl.int_range(pl.len()).over("user_id") % 4 == 1
    events.filter(~is_test).write_csv(tmp_path / "train.csv")
    events.filter(is_test).write_csv(tmp_path / "test.csv")
    done = kion(
        "backtest",
        tmp_path / "train.csv",
        "--test",
        tmp_path / "test.csv",
        "--models",
        "rp3beta",
        "--json",
    )
    best = json.loads(done.stdout.splitlines()[0])
    assert (best["model"], best["users"]) == ("rp3beta", [600])
    assert best["over_simple_rule"] > 2


def test_baseline_prints_and_records_its_choices(kion, release, tmp_path):
    write_release(release, tmp_path / "release")
    done = kion(
        "baseline", f"{__name__}:Shifted", tmp_path / "release", "--out", tmp_path / "a.csv"
    )
    assert "Chosen on validation: shift=0 noise=0" in done.stderr
    assert json.loads((tmp_path / "a.run.json").read_text())["chosen"] == {"shift": 0, "noise": 0}


def test_tune_resumes_and_writes_a_file_that_baseline_takes(kion, release, tmp_path):
    write_release(release, folder := tmp_path / "release")

    def tune(trials, name):
        out = tmp_path / name
        done = kion(
            "tune", "itemknn", folder, "--trials", trials, "--out", out, "--param", "last=none"
        )
        assert done.returncode == 0, done.stderr
        return [line for line in done.stderr.splitlines() if line.startswith("Finished")]

    unbroken = tune(5, "a.toml")
    assert tune(3, "b.toml") + tune(5, "b.toml") == unbroken and tune(5, "b.toml") == []
    stored = tomllib.loads((tmp_path / "b.toml").read_text())["parameters"]
    config = create(str(tmp_path / "b.toml"), seed=4).config
    assert (config.last, config.fade, config.seed) == (None, stored["fade"], 4)
    assert (
        kion("baseline", tmp_path / "b.toml", folder, "--out", tmp_path / "b.csv").returncode == 0
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["blend"], "nothing to search"),
        (["ease", "--vary", "lambda=1,2"], "Its parameters are"),
        (["ease", "--out", "recipe.toml"], "did not write it"),
    ],
)
def test_tune_refuses_with_a_reason(kion, release, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "recipe.toml").write_text("[sources.popular]\ndepth = 10\n")
    write_release(release, tmp_path / "release")
    done = kion("tune", arguments[0], "release", *arguments[1:])
    assert done.returncode == 1 and message in done.stderr
