import numpy as np
import pytest

from kion_baselines import History, create
from kion_baselines.prediction import top_items
from tests.baselines.contract import Contract
from tests.baselines.planted import planted_holdout


class TestPopular(Contract):
    name = "popular"
    parameters = {"smoothing": 20}


class TestOwnHistory(Contract):
    name = "history"
    log = {"repeats": True}


class TestItemKNN(Contract):
    name = "itemknn"


class TestCosineKNN(Contract):
    name = "itemknn"
    parameters = {"weighting": "cosine"}


class TestBM25KNN(Contract):
    name = "itemknn"
    parameters = {"weighting": "bm25"}


class TestUserKNN(Contract):
    name = "userknn"


class TestRP3Beta(Contract):
    name = "rp3beta"


class TestGFCF(Contract):
    name = "gf-cf"


class TestTagKNN(Contract):
    name = "tagknn"


class TestCovisit(Contract):
    name = "covisit"


class TestEASE(Contract):
    name = "ease"


class TestALS(Contract):
    name = "als"


class TestBPR(Contract):
    name = "bpr"
    parameters = {"threads": 1}


class TestLightFM(Contract):
    name = "lightfm"
    parameters = {"threads": 1}


@pytest.mark.parametrize("name", ["als", "bpr"])
def test_a_user_whose_events_are_all_too_old_to_learn_from_gets_what_is_popular(name):
    history = History(planted_holdout().release)
    model = create(name, events=1000)
    model.fit(history)
    last_ages = history.ages[history.starts[1 : history.n_hot + 1] - 1]
    too_old = last_ages > np.sort(history.ages)[1000]
    has_taste = model.model.user_vectors[: history.n_hot].any(axis=1)
    assert too_old.any() and not has_taste[too_old].any() and has_taste[~too_old].mean() > 0.9


@pytest.mark.parametrize("name", ["gf-cf", "als", "itemknn"])
def test_the_prior_gives_a_cold_user_the_forecast(name):
    history = History(planted_holdout().release)
    model = create(name)
    model.fit(history)
    cold = np.flatnonzero(history.lengths == 0)
    assert (top_items(model, history, cold, 10) == np.argsort(-history.trend)[:10]).all()
