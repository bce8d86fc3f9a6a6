"""The blend picks its sources on validation, and falls back to one that beats its rankers."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from kion_baselines import History, fit
from kion_baselines.blend.fallback import source_weight
from kion_baselines.blend.label_windows import LabelWindows
from kion_baselines.blend.recipe import Recipe
from kion_baselines.blend.reranking.reranker import Reranker
from tests.baselines.planted import genre_of, planted_holdout
from tests.baselines.validation.test_tuning import Shifted

QUICK = {"label_windows": 2, "features": [], "rankers": {"lightgbm": {"trees": 3}}}


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KION_CACHE", str(tmp_path / "cache"))


def optional(shift):
    return {"model": Shifted(shift=shift, noise=0), "depth": 20, "when": "best"}


def test_a_later_source_replaces_an_earlier_one_only_if_it_is_clearly_better():
    sources = {"wrong": optional(3), "right": optional(0), "also-right": optional(0)}
    blend = fit("blend", planted_holdout().release, **QUICK, sources=sources, best_sources=1)
    assert blend.model.chosen["sources"] == ["right"]


def test_rankers_that_lose_to_a_source_give_way_to_it(monkeypatch):
    def at_random(self, pairs, features, item_biases):
        return np.random.default_rng(0).random(len(pairs.items)).astype(np.float32) + 1

    monkeypatch.setattr(Reranker, "rank", at_random)
    release = planted_holdout().release
    # The planted log is repeated under other user ids, so that enough users are held out.
    copies = [release.interactions.with_columns(pl.col("user_id") + 600 * n) for n in range(3)]
    release = replace(release, interactions=pl.concat(copies))
    sources = {"wrong": optional(3) | {"when": "always"}, "right": optional(0)}
    blend = fit("blend", release, **QUICK, sources=sources)
    assert blend.model.chosen["fallback"] == "100% right"
    lists = blend.recommend(range(100), k=5)
    assert (genre_of(lists["user_id"]) == genre_of(lists["item_id"])).all()


def test_in_a_log_of_few_windows_cold_users_get_the_popular_source():
    release = planted_holdout(profiles=False).release
    blend, popular = fit("blend", release, trials=0, label_windows=2), fit("popular", release)
    assert blend.model.chosen["cold users"] == "popular"
    assert blend.recommend([-1])["item_id"].equals(popular.recommend([-1])["item_id"])


@pytest.mark.parametrize(
    ("timed", "gain", "weight"),
    [
        (True, 0.001, 0),
        (True, 0.2, 0.5),
        (False, 0.2, 1),
        (True, 0.4, 1),
        (False, 0.001, 0.5),
        (False, -0.2, 0),
    ],
)
def test_one_window_of_time_counts_for_less_than_a_holdout(timed, gain, weight):
    noise = np.resize([0.2, -0.2], 1000)
    assert source_weight(gain + noise, np.full(1000, 0.3), timed) == weight


def test_an_optional_source_far_below_the_best_is_left_out():
    sources = {"wrong": optional(3), "right": optional(0)}
    blend = fit("blend", planted_holdout().release, **QUICK, sources=sources)
    assert blend.model.chosen["sources"] == ["right"]


def test_windows_with_few_useful_users_are_made_up_for_by_more_windows():
    history = History(planted_holdout().release)
    history.past_windows = 20
    recipe = Recipe(sources={"popular": {}}, label_users=1600)
    windows = LabelWindows(history, recipe, generator=None)
    assert not windows.are_enough(7, useful_users=800)
    assert windows.are_enough(8, useful_users=800) and not windows.are_enough(8, useful_users=400)
