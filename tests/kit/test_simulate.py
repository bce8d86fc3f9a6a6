from datetime import date

import numpy as np
import polars as pl
import pytest

from kion_kit.simulate import simulate

LAST_WEEK = pl.col("last_watch_dt") >= date(2021, 8, 16)


@pytest.fixture(scope="module")
def log(simulated):
    return pl.read_csv(simulated / "interactions.csv", try_parse_dates=True)


def test_a_seed_gives_the_same_files(tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        simulate(tmp_path / name, scale=0.0001, seed=seed)
    a, b, c = (
        [path.read_bytes() for path in sorted((tmp_path / name).glob("*.csv"))] for name in "abc"
    )
    assert a == b != c


def test_it_has_kions_shape(log):
    assert log.columns == ["user_id", "item_id", "last_watch_dt", "total_dur", "watched_pct"]
    assert not log.select("user_id", "item_id").is_duplicated().any()
    assert log.height == pytest.approx(0.02 * 5_476_251, rel=0.15)
    views = log["user_id"].value_counts()["count"]
    assert [views.quantile(share) for share in (0.25, 0.5, 0.75)] == pytest.approx(
        [1, 2, 6], rel=0.2
    )
    recent, before = set(log.filter(LAST_WEEK)["user_id"]), set(log.filter(~LAST_WEEK)["user_id"])
    assert len(recent - before) / len(recent) == pytest.approx(1 / 3, abs=0.06)
    weekly = (
        log.group_by(pl.col("last_watch_dt").dt.truncate("1w")).len().sort("last_watch_dt")["len"]
    )
    assert weekly[-1] > 3 * weekly[1]


def test_a_users_history_says_more_than_popularity(log):
    def matrix(events):
        seen = np.zeros((log["user_id"].max() + 1, log["item_id"].max() + 1), dtype=np.float32)
        seen[events["user_id"], events["item_id"]] = 1
        return seen

    train, test = log.filter(~LAST_WEEK), log.filter(LAST_WEEK)
    common = train["item_id"].value_counts(sort=True)["item_id"][:400].to_numpy()
    history, labels = matrix(train)[:, common], matrix(test)[:, common]
    recent = matrix(train.filter(pl.col("last_watch_dt") >= date(2021, 8, 9)))[:, common].sum(0)
    views = history.sum(0)
    cosine = history.T @ history / np.sqrt(np.outer(views, views))
    hot = history.any(1) & labels.any(1)
    history, labels = history[hot], labels[hot]

    def hits(scores):
        top = np.argsort(np.where(history > 0, 0, -scores), axis=1)[:, :10]
        return np.take_along_axis(labels, top, axis=1).sum()

    assert hits(recent / views * (history @ cosine**2)) > 1.15 * hits(
        recent * np.ones_like(history)
    )


def test_the_command_refuses_a_silly_scale_and_a_used_folder(kion, simulated, tmp_path):
    assert "scale must be" in kion("simulate", "--out", tmp_path / "a", "--scale", "1e6").stderr
    assert "never overwritten" in kion("simulate", "--out", simulated).stderr
    assert kion("simulate", "--out", tmp_path, "--scale", "0.001", "--items", 300).returncode == 0
    assert pl.read_csv(tmp_path / "items.csv").height == 300
