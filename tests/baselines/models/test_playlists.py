import pickle
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from kion_baselines import History, create, recommend
from kion_baselines.blend.features import Features
from kion_baselines.data import text
from kion_baselines.data.arrays import Pairs
from kion_baselines.runtime.cache import key_of
from kion_kit.errors import KionError
from kion_kit.manifest import Columns, HoldoutRule, Manifest
from kion_kit.release import Release
from tests.baselines.contract import Contract

STUDY_GROUPS = ["titles", "artists", "positions", "descriptions"]


@pytest.fixture(scope="module", autouse=True)
def default_encoder(tiny_encoder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "ENCODER", tiny_encoder)
        yield


class TestTitleKNN(Contract):
    name = "title-knn"


class TestTitleKNNWithNoTitles(Contract):
    name = "title-knn"
    log = {"profiles": False}


class TestArtistsFirst(Contract):
    name = "artists-first"


@pytest.mark.slow
class TestPlaylistLambdaMART(Contract):
    name = "playlist-lambdamart"
    parameters = {"label_windows": 2, "rankers.lightgbm.trees": 30}


def small_release():
    """Tracks are named by their artist's letter. The last two playlists are the targets."""
    playlists = [
        ("jazz", ["a1", "a2", "b1"]),
        ("jazz", ["b1", "a1"]),
        ("horror", ["c1", "c2", "a1", "x1"]),
        (None, ["c3"]),
        ("my jazz", []),
    ]
    rows = [
        (user, track, position)
        for user, (_, tracks) in enumerate(playlists)
        for position, track in enumerate(tracks, 1)
    ]
    items = pl.DataFrame(
        {
            "item_id": ["a1", "a2", "b1", "c1", "c2", "c3", "x1"],
            "artist": ["a", "a", "b", "c", "c", "c", None],
            "description": ["jazz", "jazz", None, "horror", "space", "space", "poetry"],
        }
    )
    return Release(
        Manifest(k=3, holdout=HoldoutRule(keep=1), columns=Columns(position="position")),
        pl.DataFrame(rows, ["user_id", "item_id", "position"], orient="row"),
        pl.DataFrame({"user_id": range(5), "title": [title for title, _ in playlists]}),
        items,
        pl.Series("user_id", [3, 4]),
    )


def features_of(release, user):
    """By feature, its value for each track."""
    history = History(release)
    pairs = Pairs.from_matrix(np.arange(history.n_items, dtype=np.int32)[None])
    columns = Features(STUDY_GROUPS, history).columns(history, np.array([user], np.int32), pairs)
    return {name: dict(zip(history.item_ids.ids, values, strict=True)) for name, values in columns}


def test_title_knn_goes_by_title_and_else_by_artists():
    by_artists, by_title = recommend("title-knn", small_release(), repeats=False)["item_id"]
    assert set(by_title) == {"a1", "a2", "b1"}
    assert set(by_artists) <= {"c1", "c2", "a1", "x1"}


def test_artists_first_gives_more_tracks_by_a_playlists_own_artist():
    lists = recommend("artists-first", small_release(), base="popular", repeats=False)
    assert lists["item_id"][0].head(2).to_list() == ["c1", "c2"]


def test_artists_first_hands_parameters_on_and_pickles_no_history():
    model = create(create("artists-first", base="svd", factors=2))
    model.fit(History(small_release()))
    assert model.model.items.shape == (4, 2)
    assert b"History" not in pickle.dumps(model)
    with pytest.raises(KionError, match="factorz"):
        create("artists-first", base="svd", factorz=2)


def test_a_cached_artists_first_is_not_reused_after_its_base_changes(tmp_path):
    recipe, keys = tmp_path / "base.toml", set()
    for depth in (5, 5, 6):
        recipe.write_text(f"sources.popular.depth = {depth}")
        keys.add(key_of(create("artists-first", base=str(recipe))))
    assert len(keys) == 2


def test_artists_first_refuses_a_log_with_no_artists():
    release = small_release()
    with pytest.raises(KionError, match="`artist` column"):
        recommend("artists-first", replace(release, items=release.items.drop("artist")))


def test_positions():
    found = features_of(small_release(), 3)
    names = ["mean_position", "least_position", "greatest_position", "distinct_positions"]
    assert [found[name]["b1"] for name in names] == [2, 1, 3, 2]


def test_title_similarity_is_a_mean_over_a_tracks_playlists():
    found = features_of(small_release(), 4)
    plain, weighted = found["title_similarity_plain"], found["title_similarity_weighted"]
    jazz, horror = plain["a2"], plain["c1"]
    assert jazz > 0 > horror
    assert plain["a1"] == pytest.approx((2 * jazz + horror) / 3)
    assert weighted["a1"] == pytest.approx(
        np.average([jazz, jazz, horror], weights=[1 / 3, 1 / 2, 1 / 4])
    )
    counts = found["count_in_5_similar_titles"]
    assert [counts[track] for track in ("a1", "a2", "c1")] == [2, 1, 0]
    assert np.isnan(features_of(small_release(), 3)["title_similarity_plain"]["a1"])


def test_shared_artists_leave_the_playlist_itself_out():
    found = features_of(small_release(), 3)
    assert [found["own_share_of_artist"][track] for track in ("c1", "a1", "x1")] == [1, 0, 0]
    counts = found["count_in_5_sharing_artists"]
    assert [counts[track] for track in ("x1", "b1", "c3")] == [1, 0, 0]


def test_descriptions():
    likeness = features_of(small_release(), 3)["description_like_own"]
    assert likeness["c2"] == pytest.approx(1)
    assert likeness["a1"] < 0
    assert np.isnan(likeness["b1"])


def test_a_log_without_the_columns_has_none_of_the_features():
    release = small_release()
    bare = replace(
        release,
        manifest=Manifest(holdout=HoldoutRule()),
        users=release.users.drop("title"),
        items=release.items.select("item_id"),
    )
    assert features_of(bare, 3) == {}
