from dataclasses import replace
from itertools import combinations

import numpy as np
import polars as pl
import pytest

from kion_baselines import History, create, recommend
from kion_baselines.data.arrays import Pairs
from kion_baselines.models.ratings import eigenrank
from kion_baselines.models.ratings.biased_factors import rating_matrix
from kion_kit.errors import KionError
from kion_kit.manifest import Columns, HoldoutRule, Manifest
from kion_kit.release import Release
from tests.baselines.contract import Contract, share_of_similar_in_genre
from tests.baselines.planted import GENRES, genre_of, planted_holdout

# The planted log has few ratings, and next to no noise.
LIGHT = {"shrinkage": 1, "regularisation": 0}


class TestSVD(Contract):
    name = "svd"
    parameters = LIGHT | {"epochs": 200}


class TestRatingsALS(Contract):
    name = "als-ratings"
    parameters = LIGHT


class TestEigenRank(Contract):
    name = "eigenrank"


class TestGenreClusters(Contract):
    name = "genre-clusters"
    log = {"profiles": False}


@pytest.mark.slow
class TestAnimeLambdaMART(Contract):
    name = "anime-lambdamart"
    parameters = {"rankers.lightgbm.trees": 30}


@pytest.mark.slow
class TestAnimeAverage(Contract):
    name = "anime-average"
    parameters = {
        f"sources.{source}.{key}": value
        for source in ("svd", "als-ratings")
        for key, value in LIGHT.items()
    } | {"sources.svd.epochs": 200, "sources.neural-mf.regularisation": 1}


def history_of(matrix):
    """From users × items ratings, with NaN for what was not rated."""
    users, items = np.nonzero(~np.isnan(matrix))
    events = pl.DataFrame({"user_id": users, "item_id": items, "rating": matrix[users, items]})
    rules = Manifest(holdout=HoldoutRule(), columns=Columns(rating="rating"))
    user_ids, item_ids = (events[name].unique().sort() for name in ("user_id", "item_id"))
    return History(Release(rules, events, user_ids.to_frame(), item_ids.to_frame(), user_ids))


def with_tables(**tables):
    return replace(planted_holdout().release, **tables)


@pytest.mark.parametrize("name", ["svd", "als-ratings"])
@pytest.mark.parametrize("scale", [1, 100])
def test_hidden_ratings_of_low_rank_are_recovered_on_any_scale(name, scale):
    random = np.random.default_rng(0)
    truth = random.normal(size=(200, 2)) @ random.normal(size=(2, 100))
    truth = scale * (5 + truth + random.normal(size=(200, 1)) + random.normal(size=100))
    hidden = random.random(truth.shape) < 0.3
    history = history_of(np.where(hidden, np.nan, truth))
    model = create(name, **LIGHT)
    model.fit(history)
    everything = Pairs.from_matrix(np.tile(np.arange(100, dtype=np.int32), (200, 1)))
    guesses = model.score(history, history.targets).at(everything).reshape(200, 100)
    ids = history.item_ids.ids.to_numpy()
    errors = (guesses - truth[:, ids])[hidden[:, ids]]
    assert np.sqrt(np.mean(errors**2)) < 0.1 * truth.std()


@pytest.mark.parametrize(("name", "dropped"), [("als-ratings", []), ("svd", ["rating"])])
def test_similar_items_share_a_genre(name, dropped):
    history = History(
        with_tables(interactions=planted_holdout().release.interactions.drop(dropped))
    )
    model = create(name, factors=len(GENRES), **LIGHT)
    model.fit(history)
    assert share_of_similar_in_genre(model, history) > 0.8


@pytest.mark.parametrize("name", ["svd", "als-ratings", "eigenrank"])
def test_textbook_model_runs_without_shrinkage(name):
    release = planted_holdout().release
    lists = recommend(name, release, textbook=True)
    assert set(lists["item_id"].list.n_unique()) == {10}
    assert not lists.equals(recommend(name, release))


def test_a_pair_keeps_its_last_rating_even_a_zero():
    release = history_of(np.array([[3.0]])).release
    events = pl.DataFrame({"user_id": [0] * 3, "item_id": [0] * 3, "rating": [3.0, 0.0, None]})
    assert rating_matrix(History(replace(release, interactions=events))).data.tolist() == [0]


def test_without_ratings_svd_is_truncated_and_the_others_refuse():
    release = with_tables(interactions=planted_holdout().release.interactions.drop("rating"))
    lists = recommend("svd", release, factors=len(GENRES))
    hot = lists.join(release.interactions, on="user_id", how="semi")
    firsts = hot["item_id"].list.first()
    assert np.mean(genre_of(firsts) == genre_of(hot["user_id"])) > 0.9
    for name in ("als-ratings", "eigenrank"):
        with pytest.raises(KionError, match="--rating-col"):
            recommend(name, release)


def test_kendalls_tau_matches_a_count_over_every_pair():
    random = np.random.default_rng(1)
    matrix = np.where(random.random((12, 30)) < 0.7, random.integers(0, 11, (12, 30)), np.nan)
    model = create("eigenrank")
    model.fit(history_of(matrix))
    rows = [eigenrank._rows(each) for each in (model.levels, model.raters)]
    taus, common = eigenrank.kendall_taus(np.int32(0), *rows, 12)
    for other in range(12):
        both = np.flatnonzero(~np.isnan(matrix[0] + matrix[other]))
        signs = [
            (matrix[0, i] - matrix[0, j]) * (matrix[other, i] - matrix[other, j]) < 0
            for i, j in combinations(both, 2)
        ]
        assert (taus[other], common[other]) == pytest.approx((1 - 2 * np.mean(signs), len(both)))


def test_a_fine_scale_of_ratings_keeps_its_order():
    levels = eigenrank.levels_of(np.linspace(0, 100, 1000, dtype=np.float32))
    assert set(levels) == set(range(16))
    assert levels.tolist() == sorted(levels)


def test_eigenrank_follows_those_who_order_items_alike_whatever_their_scale():
    nan = np.nan
    matrix = np.array(
        [
            [8, 9, 10, nan, nan, nan],
            [1, 2, 3, 2, 4, 1],
            [10, 9, 8, 9, 1, 10],
            [10, 9, 8, 9, 1, 10],
        ]
    )
    lists = recommend("eigenrank", history_of(matrix).release)
    assert lists["item_id"][0].to_list() == [4, 3, 5]


def test_greedy_order_forgets_the_items_that_it_has_placed():
    # Item 2 starts above item 1 only because item 1 loses heavily to item 0.
    table = np.array([[0, 5, 1], [-5, 0, 1], [-1, -1, 0]], np.float32)
    assert eigenrank.greedy_order(table).tolist() == [0, 1, 2]


def test_a_newcomer_gets_the_genres_that_they_name_in_the_user_table():
    newcomers = pl.DataFrame({"user_id": [1000, 1001], "genres": ["Space", "POETRY|knitting"]})
    lists = recommend("genre-clusters", with_tables(users=newcomers, targets=newcomers["user_id"]))
    named = [{GENRES[genre] for genre in genre_of(items)} for items in lists["item_id"]]
    assert named == [{"space"}, {"poetry"}]


def test_a_newcomer_gets_the_genres_that_they_name_in_python():
    history, model = History(planted_holdout().release), create("genre-clusters")
    model.fit(history)
    items = model.for_genres(history, ["Jazz", " horror"], k=30)
    assert {GENRES[genre] for genre in genre_of(items)} == {"jazz", "horror"}
    with pytest.raises(KionError, match=r"no genre 'polka'\. The genres are: cooking, football"):
        model.for_genres(history, ["polka"])


def test_genre_clusters_refuses_a_log_with_no_genres():
    with pytest.raises(KionError, match="`genres` column"):
        recommend("genre-clusters", with_tables(items=planted_holdout().release.items[:, :1]))
