import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch

from kion_baselines import History, create, recommend
from kion_baselines.data.arrays import Pairs
from kion_baselines.prediction import top_items
from kion_kit.errors import KionError
from tests.baselines.contract import Contract
from tests.baselines.planted import genre_of, planted_holdout

RANKERS = ["sasrec", "bert4rec", "caser", "lightgcn", "mf", "vae"]
QUICK = {"factors": 16, "epochs": 6, "learning_rate": 0.02}


class TestSASRec(Contract):
    name = "sasrec"
    parameters = QUICK


class TestBERT4Rec(Contract):
    name = "bert4rec"
    parameters = QUICK


class TestCaser(Contract):
    name = "caser"
    parameters = QUICK
    log = {"profiles": False}


class TestVAE(Contract):
    name = "vae"
    parameters = QUICK


class TestCVAE(Contract):
    name = "cvae"

    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def with_encoder(cls, tiny_encoder):
        cls.parameters = {**QUICK, "encoder": tiny_encoder}

    def test_serves_a_user_with_a_title_alone(self, fitted):
        model, history, _ = fitted
        assert share_of_own_genre(model, history, np.flatnonzero(history.lengths == 0)) > 0.8

    def test_serves_a_user_whose_title_is_missing(self, fitted):
        release = fitted[1].release
        users = release.users.with_columns(pl.when(pl.col("user_id") % 50 > 0).then("title"))
        history = History(replace(release, users=users))
        untitled = history.user_attributes.table["title"].is_null().to_numpy()
        model = trained("cvae", history, **self.parameters)
        assert (
            share_of_own_genre(model, history, np.flatnonzero(untitled & (history.lengths > 2)))
            > 0.8
        )


class TestMF(Contract):
    name = "mf"


class TestLightGCN(Contract):
    name = "lightgcn"
    parameters = QUICK


class TestNeuralMF(Contract):
    name = "neural-mf"
    # The one low rating of a user is all that this model can tell genres apart by.
    parameters = {"regularisation": 0.5, "validation": 0, "epochs": 10}


@pytest.fixture(scope="module")
def history():
    return History(planted_holdout().release)


def trained(name, history, **parameters):
    model = create(name, **{**QUICK, **parameters})
    model.fit(history)
    return model


def share_of_own_genre(model, history, users):
    items = history.item_ids.ids.to_numpy()[top_items(model, history, users, 5)]
    return (genre_of(items) == genre_of(history.user_ids.ids.gather(users))[:, None]).mean()


def test_models_are_listed_without_pytorch_and_ask_for_it_when_used():
    script = """
import sys
from kion_cli import model_listing as listing
from kion_baselines import recommend
from tests.baselines.planted import planted_holdout
class NoTorch:
    def find_spec(self, name, *rest):
        if name == "torch":
            raise ModuleNotFoundError(name=name)
assert "bert4rec" in listing.describe_all() and "torch" not in sys.modules
sys.meta_path.insert(0, NoTorch())
recommend("sasrec", planted_holdout().release)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stderr.strip().endswith("run: pip install '.[neural]'")


@pytest.mark.parametrize("name", ["sasrec", "bert4rec", "vae"])
def test_one_event_is_enough_and_a_cold_user_gets_what_is_popular(name, history):
    model = trained(name, history)
    assert share_of_own_genre(model, history, np.flatnonzero(history.lengths == 1)) > 0.6
    cold = np.flatnonzero(history.lengths == 0)
    assert (top_items(model, history, cold, 10) == np.argsort(-history.trend)[:10]).all()


def test_caser_serves_cold_users_by_their_profile(history):
    cold = np.flatnonzero(history.lengths == 0)
    assert share_of_own_genre(trained("caser", history), history, cold) > 0.8


def test_lightgcn_serves_users_whose_events_it_did_not_train_on(history):
    model = trained("lightgcn", history, events=1500)
    left_out = np.flatnonzero((model.model.network.rows == 0) & (history.lengths > 1))
    assert share_of_own_genre(model, history, left_out) > 0.5


def test_lightgcn_can_start_from_mf(history):
    tables = [
        trained(name, history, epochs=2, **start).model.network.items.flatten()
        for name, start in (("mf", {}), ("lightgcn", {"start": "mf"}), ("lightgcn", {}))
    ]
    _, from_mf, from_random = np.corrcoef(tables)[0]
    assert from_mf > from_random + 0.1


def test_neural_mf_predicts_on_the_scale_of_the_ratings(history):
    model = trained("neural-mf", history, **TestNeuralMF.parameters)
    ratings = history.column("rating")
    users = np.arange(history.n_users, dtype=np.int32)
    errors = model.score(history, users).at(Pairs(history.starts, history.items)) - ratings
    assert np.sqrt((errors**2).mean()) < ratings.std() / 2


def test_neural_mf_refuses_a_log_with_no_ratings(history):
    release = history.release
    with pytest.raises(KionError, match="has none"):
        recommend("neural-mf", replace(release, interactions=release.interactions.drop("rating")))


@pytest.mark.parametrize("name", RANKERS)
def test_textbook_model_has_no_prior(name, history):
    model = trained(name, history, **{"textbook": True})
    assert model.score(history, history.targets).prior is None
    assert share_of_own_genre(model, history, np.flatnonzero(history.lengths > 5)) > 0.6


@pytest.mark.parametrize("name", [*RANKERS, "neural-mf"])
def test_copes_with_one_event_for_each_user(name, history):
    events = history.release.interactions.unique("user_id", maintain_order=True).head(30)
    lists = recommend(name, replace(history.release, interactions=events), epochs=1)
    assert lists.select(pl.col("item_id").list.n_unique().min()).item() == 10


def test_budgets_stop_training(history):
    assert 500 <= trained("sasrec", history, targets=500).model.report.targets < 800
    assert 0 < trained("sasrec", history, seconds=1e-9).model.report.targets < 300


def test_early_stopping_keeps_the_best_weights(history):
    model = trained("mf", history, epochs=100, learning_rate=0.1).model
    best = int(np.argmin(model.report.validation_losses)) + 1
    assert len(model.report.validation_losses) == best + model.config.patience
    np.testing.assert_array_equal(
        model.items, trained("mf", history, epochs=best, learning_rate=0.1).model.items
    )


def test_a_small_log_is_learnt_again_with_its_held_out_events(history):
    for validation, in_full in ((0.9, True), (0.02, False)):
        edges = trained("lightgcn", history, epochs=1, validation=validation).model.degrees.sum()
        assert np.isclose(edges, history.weights.sum()) == in_full


def test_fits_side_by_side_repeat_and_leave_pytorch_as_it_was(history):
    state = torch.get_rng_state()
    with ThreadPoolExecutor(2) as pool:
        fits = pool.map(
            lambda s: trained("sasrec", history, epochs=1, dropout=0.2, seed=s), [1, 1, 2]
        )
        first, again, other = (model.model.items for model in fits)
    assert (first == again).all() and (first != other).any()
    assert torch.equal(state, torch.get_rng_state())


def test_bad_settings_are_named(history, monkeypatch):
    with pytest.raises(KionError, match="multiple of heads"):
        create("sasrec", factors=30, heads=4)
    with pytest.raises(KionError, match="diverged"):
        trained("mf", history, learning_rate=10, weight_decay=1e9)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(KionError, match="no CUDA GPU"):
        trained("mf", history, device="cuda")


@pytest.mark.parametrize("name", ["sasrec", "bert4rec", "caser"])
def test_a_users_items_reach_the_output_from_the_first_step(name):
    history = History(planted_holdout(profiles=False).release)
    model = create(name, targets=1, validation=0)
    model.fit(history)
    assert share_of_own_genre(model, history, np.flatnonzero(history.lengths == 1)) > 0.25
