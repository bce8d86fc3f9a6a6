import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import torch

from kion_baselines import History, create, recommend
from kion_baselines.data import text
from kion_baselines.data.arrays import Pairs
from kion_baselines.models.neural import base
from kion_baselines.models.neural.configs import NeuralConfig
from kion_baselines.models.neural.parts.training import train
from kion_baselines.prediction import top_items
from kion_baselines.runtime import gpu
from kion_kit.errors import KionError
from tests.baselines.contract import Contract, pooled_recall, share_of_similar_in_genre
from tests.baselines.planted import genre_of, ordered_log, planted_holdout, planted_log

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
    least_recall = 0.25


@pytest.fixture(scope="module")
def history():
    return History(planted_holdout().release)


def trained(name, history, **parameters):
    model = create(name, **{**QUICK, **parameters})
    model.fit(history)
    return model


@pytest.mark.parametrize("name", ["vae", "lightgcn"])
def test_the_values_for_large_holdouts_know_tastes_before_and_after_training(name, history):
    scaled_up = create(name).config.for_large_holdouts | {"factors": 4, "learning_rate": 0.02}
    hot, cold = np.flatnonzero(history.lengths > 2), np.flatnonzero(history.lengths == 0)
    for budget in ({"targets": 1, "learning_rate": 1e-9}, {"epochs": 2}):
        model = trained(name, history, **scaled_up | budget)
        assert share_of_own_genre(model, history, hot) > 0.8
        assert (top_items(model, history, cold, 10) == np.argsort(-history.trend)[:10]).all()
    wider_than_the_catalogue = trained(name, history, **scaled_up | {"factors": 300, "targets": 1})
    assert wider_than_the_catalogue.model.items.shape == (history.n_items, 300)


def test_a_linear_schedule_lowers_the_learning_rate_after_each_epoch():
    network = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(network.weight)
    config = NeuralConfig(schedule="linear", epochs=4, learning_rate=1, weight_decay=0)
    train(network, lambda: iter([(-network.weight.sum(), 1)]), None, config)
    # With a constant gradient, each of Adam's steps is as long as the learning rate.
    assert network.weight.item() == pytest.approx(1 + 0.75 + 0.5 + 0.25, rel=1e-4)


def share_of_own_genre(model, history, users):
    items = history.item_ids.ids.to_numpy()[top_items(model, history, users, 5)]
    return (genre_of(items) == genre_of(history.user_ids.ids.gather(users))[:, None]).mean()


def kion_without_pytorch(*arguments):
    script = """
import sys
class NoTorch:
    def find_spec(self, name, *rest):
        if name == "torch":
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, NoTorch())
import runpy
runpy.run_module("kion_cli", run_name="__main__")
"""
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8")


def test_listing_models_does_not_import_pytorch():
    script = """
import sys
from kion_cli.model_listing import describe_all
assert "bert4rec" in describe_all() and "torch" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_models_are_listed_where_pytorch_is_not_installed():
    done = kion_without_pytorch("models")
    assert done.returncode == 0
    assert "bert4rec: BERT4Rec: a bidirectional transformer" in done.stdout
    assert re.search(r"masked=0.4 +The share of items", done.stdout)


def test_a_neural_model_asks_for_the_extra_in_one_line(tmp_path):
    log = tmp_path / "log.csv"
    planted_log().interactions.write_csv(log)
    done = kion_without_pytorch("backtest", log, "--folds", 1, "--models", "sasrec")
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert done.stderr.splitlines()[-1].startswith("Error: This needs torch, from the `neural`")


@pytest.mark.parametrize("suite", [TestSASRec, TestBERT4Rec, TestCaser, TestVAE, TestNeuralMF])
def test_an_untrained_network_fails_the_contracts_recall(suite):
    holdout = planted_holdout(**suite.log)
    untrained = suite.parameters | {"learning_rate": 1e-12, "epochs": 1}
    lists = recommend(suite.name, holdout.release, **untrained)
    assert pooled_recall(lists, holdout.labels["public"]) < suite.least_recall - 0.1


def next_item_accuracy(name, **parameters):
    release, next_items = ordered_log()
    firsts = recommend(name, release, **parameters)["item_id"].list.first()
    return (firsts.to_numpy() == next_items).mean()


@pytest.mark.parametrize("name", ["sasrec", "bert4rec", "caser"])
def test_a_sequence_model_learns_the_planted_order_only_when_trained(name):
    small = {"factors": 32, "length": 3, "epochs": 10, "validation": 0}
    assert next_item_accuracy(name, **small, learning_rate=0.01) > 0.9
    assert next_item_accuracy(name, **small, learning_rate=1e-12) < 0.6


def test_a_bag_of_items_finds_both_ends_of_a_walk_but_not_its_direction():
    assert 0.4 < next_item_accuracy("ease", textbook=True) < 0.6


@pytest.mark.parametrize("name", ["sasrec", "lightgcn", "vae"])
def test_similar_items_share_a_genre(name, history):
    assert share_of_similar_in_genre(trained(name, history), history) > 0.8


@pytest.mark.parametrize("name", RANKERS)
def test_textbook_model_ignores_tags_profiles_and_event_weights(name, history):
    release = history.release
    bare = replace(
        release,
        interactions=release.interactions.drop("rating"),
        users=release.users.select("user_id"),
        items=release.items.select("item_id"),
    )
    for textbook in (True, False):
        first, second = (
            recommend(name, each, textbook=textbook, targets=1, validation=0)
            for each in (release, bare)
        )
        assert first.equals(second) == textbook


def test_a_gpu_that_cannot_run_is_passed_over_with_a_notice(history, monkeypatch, capsys):
    def ones(*size, device):
        raise RuntimeError("CUDA error: no kernel image is available\nMore lines.")

    old_card = SimpleNamespace(cuda=SimpleNamespace(is_available=lambda: True), ones=ones)
    monkeypatch.setattr(gpu, "import_extra", lambda *_: old_card)
    assert trained("mf", history, epochs=1).model.report.targets > 0
    assert "no kernel image is available). Using the CPU." in capsys.readouterr().err
    with pytest.raises(KionError, match="cannot run on this GPU"):
        trained("mf", history, device="cuda")


def test_cvae_loads_its_encoder_outside_the_training_device(history, tiny_encoder, monkeypatch):
    calls, embed, seeded_on = [], text._embed, base.seeded_on
    monkeypatch.setattr(text, "_embed", lambda *given: calls.append("embed") or embed(*given))
    monkeypatch.setattr(
        base, "seeded_on", lambda *given: calls.append("train") or seeded_on(*given)
    )
    trained("cvae", history, epochs=1, encoder=tiny_encoder)
    assert calls == ["embed", "train"]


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
    model = trained(name, history, textbook=True)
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
