"""The Python API: fitted recommenders, models written on frames, and the popularity prior."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest

from kion_baselines import (
    DenseModel,
    FactorScores,
    History,
    Model,
    PopularityPrior,
    SparseScores,
    backtest,
    create,
    fit,
    recommend,
)
from kion_baselines.data.attributes import Attributes
from kion_baselines.prediction import predict
from kion_baselines.runtime.cache import key_of
from kion_kit import KionError
from kion_kit.manifest import Columns, HoldoutRule, Manifest
from kion_kit.release.folder import write_release
from kion_kit.split import split
from tests.baselines.planted import genre_of, planted_holdout, planted_log

QUICK_BLEND = {"label_windows": 2, "rankers.catboost.trees": 3, "rankers.lightgbm.trees": 3}


@pytest.fixture(scope="module")
def release():
    return planted_holdout().release


def as_lists(frame):
    return frame.group_by("user_id", maintain_order=True).agg("item_id")


@pytest.mark.parametrize("name", ["popular", "itemknn", "als"])
def test_a_recommender_gives_the_submissions_lists_also_after_pickling(name, release):
    fitted = pickle.loads(pickle.dumps(fit(name, release)))
    found = fitted.recommend(release.targets)
    assert found.columns == ["user_id", "item_id", "score", "rank"]
    assert as_lists(found).equals(recommend(name, release))
    assert found["rank"].to_list() == [*range(1, 11)] * len(release.targets)
    assert found.select((pl.col("score").diff() <= 0).all().over("user_id").all()).item()


@pytest.mark.parametrize("name", ["covisit", "bpr", "blend"])
def test_unknown_users_item_filters_and_seen_items(name):
    events = planted_log().interactions.with_columns(user_id=pl.format("u{}", "user_id"))
    fitted = fit(name, events.to_pandas(), **QUICK_BLEND if name == "blend" else {})
    strangers = as_lists(fitted.recommend(["new", "newer", "new"], k=3))
    assert strangers["user_id"].to_list() == ["new", "newer"]
    assert strangers["item_id"][0].to_list() == strangers["item_id"][1].to_list()

    seen = events.filter(user_id="u7")["item_id"].to_list()
    unseen = [item for item in range(120) if item not in seen][:2]
    allowed = [*seen, *unseen, 9999]
    assert set(fitted.recommend("u7", k=50, items=allowed)["item_id"]) == set(unseen)
    everything = fitted.recommend("u7", k=50, items=allowed, exclude_seen=False)
    assert set(everything["item_id"]) == {*seen, *unseen}
    assert fitted.recommend([]).is_empty() and fitted.recommend("u7", items=[]).is_empty()


@pytest.mark.parametrize("name", ["itemknn", "covisit", "ease", "als", "bpr"])
def test_similar_items_share_the_planted_genre(name, release):
    found = fit(name, release).similar_items(range(30), k=3)
    assert found.height == 90 and (found["item_id"] != found["similar_item_id"]).all()
    assert (genre_of(found["item_id"]) == genre_of(found["similar_item_id"])).mean() > 0.9


def test_a_recommender_names_what_it_cannot_do(release):
    with pytest.raises(KionError, match="no similarity"):
        fit("popular", release).similar_items([1])
    with pytest.raises(KionError, match="9999 has no event"):
        fit("itemknn", release).similar_items([1, 9999])
    with pytest.raises(KionError, match="k must be"):
        fit("popular", release).recommend([1], k=0)
    with pytest.raises(KionError, match="path or a pandas or Polars"):
        fit("popular", [1, 2])


def test_a_log_is_a_path_or_a_frame_with_or_without_times(release, tmp_path):
    events = planted_log().interactions.rename({"user_id": "CustomerID", "time": "Timestamp"})
    events.write_parquet(tmp_path / "log.parquet")
    forms = [events, events.to_pandas(), str(tmp_path / "log.parquet")]
    assert len({backtest(log, ["itemknn"], folds=1).table()["next"][0] for log in forms}) == 1
    assert len({split(log, tmp_path / str(n)).parts[0].events for n, log in enumerate(forms)}) == 1
    untimed = fit("itemknn", events.drop("Timestamp")).recommend([6])
    assert (genre_of(untimed["item_id"]) == genre_of(6)).mean() > 0.5
    write_release(release, tmp_path / "release")
    assert recommend("ease", tmp_path / "release").equals(recommend("ease", release))


@pytest.mark.parametrize("name", ["als", "itemknn"])
def test_a_model_refuses_another_history(name, release):
    model, earlier = create(name), History(release.holdout().release)
    with pytest.raises(KionError, match="is not fitted"):
        model.score(earlier, earlier.targets)
    model.fit(earlier)
    with pytest.raises(KionError, match="another history"):
        predict(model, History(release))
    assert predict(model, History(earlier.release)).equals(predict(model, earlier))


class Signed(DenseModel):
    def __init__(self, sign=1, **parameters):
        super().__init__(**parameters)
        self.sign = sign

    def fit(self, history):
        pass

    def score_items(self, history, users):
        return np.tile(self.sign * history.item_ids.ids.to_numpy(), (len(users), 1))


def test_an_instance_keeps_its_own_attributes_and_they_are_in_its_cache_key(release, unedited_code):
    assert recommend(Signed(sign=-1), release, repeats=True)["item_id"][0].to_list() == [*range(10)]
    assert key_of(Signed(1)) == key_of(Signed(1)) != key_of(Signed(-1))


class SameGenre:
    """Written in pandas, with no base class. It knows nothing of cold users."""

    def __init__(self, offset=0, column="score"):
        self.offset, self.column = offset, column

    def fit(self, interactions):
        events = interactions.to_pandas()
        self.genres = (events["item_id"] % 6).groupby(events["user_id"]).agg(lambda g: g.mode()[0])

    def recommend(self, users, k):
        rows = [
            (user, (genre + self.offset) % 6 + 6 * n, -n if self.column == "score" else n + 1)
            for user, genre in self.genres[self.genres.index.isin(users)].items()
            for n in range(min(k, 20))
        ]
        return pd.DataFrame(rows[::-1], columns=["user_id", "item_id", self.column])


@pytest.mark.parametrize("column", ["score", "rank"])
def test_a_frame_model_keeps_its_order_without_the_seen_items(column, release):
    model = SameGenre(column=column)
    seen = release.interactions.filter(user_id=2)["item_id"]
    found = fit(model, release).recommend([2, 10**6], k=5)
    assert found["item_id"].to_list()[:5] == [i for i in range(2, 120, 6) if i not in seen][:5]
    assert found.height == 10 and not hasattr(model, "genres")


def test_a_frame_model_works_wherever_a_model_does(release, kion, tmp_path):
    table = backtest(release, [SameGenre()], folds=1).table()
    assert table["model"][0] == "SameGenre" and table["× popular"][0] > 2
    sources = {"sources": {"own": {"model": SameGenre(), "depth": 20}}, "features": []}
    lists = recommend("blend", release, **QUICK_BLEND | sources).explode("item_id")
    assert (genre_of(lists["user_id"]) == genre_of(lists["item_id"])).mean() > 0.7

    write_release(release, tmp_path / "release")
    command = [
        "baseline",
        f"{__name__}:SameGenre",
        tmp_path / "release",
        "--out",
        tmp_path / "a.csv",
    ]
    assert kion(*command, "--param", "offset=1", "--no-report").returncode == 0
    shifted = recommend(SameGenre(offset=1), release)["item_id"][0].to_list()
    assert str(shifted) in (tmp_path / "a.csv").read_text()
    assert "ofset" in kion(*command, "--param", "ofset=1").stderr


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ([1, 2], "must return a pandas or Polars frame"),
        (pl.DataFrame({"user_id": [1], "item_id": ["first"]}), "no item of the training data"),
    ],
)
def test_a_frame_models_wrong_answer_is_explained(answer, message, release, monkeypatch):
    monkeypatch.setattr(SameGenre, "recommend", lambda *_: answer)
    with pytest.raises(KionError, match=message):
        recommend(SameGenre(), release)


class ByGenre(Model):
    """The same scores, on an arbitrary scale, in each of the three forms."""

    def __init__(self, form):
        super().__init__()
        self.form = form

    def fit(self, history):
        self.items = np.eye(6, dtype=np.float32)[genre_of(history.item_ids.ids)] * 1000

    def score(self, history, users):
        from scipy import sparse

        from kion_baselines.ranking.scores import DenseScores

        def vectors(codes):
            return np.eye(6, dtype=np.float32)[genre_of(history.user_ids.ids.gather(codes))]

        if self.form == "factors":
            return FactorScores(vectors(users), self.items)
        if self.form == "sparse":
            return SparseScores(sparse.csr_array(vectors(users)), sparse.csr_array(self.items.T))
        return DenseScores(lambda codes: vectors(codes) @ self.items.T, users, history.n_items)


@pytest.mark.parametrize("form", ["factors", "sparse", "dense"])
def test_the_priors_weight_moves_any_model_from_its_own_order_to_popularity(form, release):
    history = History(release)
    popular = history.item_ids.ids.gather(np.argsort(-history.trend)[:10])

    def share_of_own_genre_and_of_popular(weight):
        lists = recommend(PopularityPrior(ByGenre(form), weight), release, repeats=True)
        pairs = lists.explode("item_id")
        own = (genre_of(pairs["user_id"]) == genre_of(pairs["item_id"])).mean()
        return own, pairs["item_id"].is_in(popular.implode()).mean()

    assert share_of_own_genre_and_of_popular(0.01)[0] == 1
    assert share_of_own_genre_and_of_popular(10_000)[1] == 1


def test_a_history_makes_no_forecast_until_it_is_asked_for(release):
    history = History(release)
    assert "popularity" not in vars(history)
    assert history.trend.sum() == pytest.approx(1, abs=1e-3)


def test_last_follows_positions_in_a_log_with_no_times():
    rules = Manifest(holdout=HoldoutRule(), columns=Columns(position="position"))
    log = planted_log()
    events = log.interactions.with_columns(position=pl.col("time").rank("ordinal").cast(pl.Int64))
    history = History(replace(log, manifest=rules, interactions=events))
    profiles = history.profile(np.arange(50, dtype=np.int32), last=1)
    latest = events.sort("position").group_by("user_id").last().sort("user_id")["item_id"]
    assert history.item_ids.ids.gather(profiles.indices).to_list() == latest[:50].to_list()


def test_only_free_text_is_left_out_of_the_attributes():
    names = ["genre_name", "tournament", "name", "title_orig", "short description"]
    table = pl.DataFrame({name: ["a", "a", "b", "b"] for name in names})
    assert list(Attributes(table, 4).categories) == ["genre_name", "tournament"]
