"""What every model and recipe must do. A subclass names one and inherits the tests."""

import pickle
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from kion_baselines import History, create, recommend
from kion_baselines.data.arrays import Pairs
from kion_baselines.prediction import predict
from kion_kit.manifest import Columns, HoldoutRule, Manifest
from tests.baselines.planted import genre_of, planted_holdout, planted_log


def pooled_recall(lists, labels):
    hits = labels.join(lists.explode("item_id"), on=["user_id", "item_id"], how="semi")
    return hits.height / labels.height


def share_of_similar_in_genre(model, history):
    """Of each item's five most similar other items, the share that have its genre."""
    items = np.arange(history.n_items, dtype=np.int32)
    similar = model.similar_items(history, items).top(5, Pairs.one_each(items))[0]
    genres = genre_of(history.item_ids.ids)
    return (genres[similar] == genres[:, None]).mean()


class Contract:
    name = None
    parameters = {}
    """What makes the model quick and repeatable here."""
    log = {}
    """Options of the planted log."""
    least_recall = 0.4
    """Trained models reach 0.5 to 0.8. An untrained network gets up to 0.26 from items' genres."""

    @pytest.fixture(scope="class")
    @classmethod
    def fitted(cls):
        holdout = planted_holdout(**cls.log)
        history = History(holdout.release)
        model = create(cls.name, **{"trials": 0} | cls.parameters)
        model.fit(history)
        return model, history, holdout

    def test_recovers_planted_taste_that_popularity_cannot(self, fitted):
        model, history, holdout = fitted
        labels = holdout.labels["public"]
        popular = pooled_recall(recommend("plain-popular", holdout.release), labels)
        assert pooled_recall(predict(model, history), labels) > max(
            2.5 * popular, self.least_recall
        )

    def test_gives_k_distinct_real_items_to_hot_cold_and_one_event_users(self, fitted):
        model, history, holdout = fitted
        assert {0, 1, 5} <= set(history.lengths[history.targets])
        lists = predict(model, history)
        assert lists["user_id"].equals(holdout.release.targets)
        assert set(lists["item_id"].list.n_unique()) == set(lists["item_id"].list.len()) == {10}
        assert set(lists["item_id"].explode()) <= set(holdout.release.interactions["item_id"])

    def test_repeats_under_a_seed(self, fitted, tmp_path, monkeypatch):
        model, history, holdout = fitted
        monkeypatch.setenv("KION_CACHE", str(tmp_path))
        assert recommend(model, holdout.release).equals(predict(model, history))

    def test_scores_pairs_as_it_ranks_them_also_after_pickling(self, fitted):
        model, history, _ = fitted
        users = history.targets
        items, values = model.score(history, users).top(
            10, history.excluded_items(users, model.repeats(history))
        )
        again = pickle.loads(pickle.dumps(model)).score(history, users).at(Pairs.from_matrix(items))
        np.testing.assert_allclose(again, values.ravel(), rtol=1e-3, atol=1e-4)

    def test_runs_on_a_log_with_no_times(self):
        rules = Manifest(holdout=HoldoutRule(empty_share=0.1), columns=Columns(rating="rating"))
        log = planted_log(**self.log)
        untimed = replace(log, manifest=rules, interactions=log.interactions.drop("time"))
        lists = recommend(self.name, untimed.holdout().release, **{"trials": 1} | self.parameters)
        assert lists.select(pl.col("item_id").list.n_unique().min()).item() == 10
