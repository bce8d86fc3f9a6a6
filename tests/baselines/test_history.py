from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from kion_baselines import History, recommend
from kion_kit.manifest import Columns, Manifest
from kion_kit.release import Release
from tests.baselines.planted import planted_holdout


def release_of(rows, targets, **columns):
    """Rows are (user, item, hours from the start, and a value for each of `columns`)."""
    events = pl.DataFrame(rows, ["user_id", "item_id", "time", *columns.values()], orient="row")
    times = pl.lit(datetime(2024, 1, 1)) + pl.duration(hours="time")
    events = events.with_columns(time=times.cast(pl.Datetime("ms")))
    users, items = (events.select(name).unique() for name in ("user_id", "item_id"))
    manifest = Manifest(k=2, columns=Columns(time="time", **columns))
    return Release(manifest, events, users, items, pl.Series("user_id", targets))


def test_events_are_in_order_and_cold_users_come_last():
    history = History(release_of([(7, "b", 30), (7, "a", 0), (5, "b", 36)], targets=[1, 7]))
    assert history.user_ids.ids.to_list() == [5, 7, 1]
    assert history.item_ids.ids.to_list() == ["b", "a"]
    assert history.items.tolist() == [0, 1, 0]
    assert history.lengths.tolist() == [1, 2, 0]
    np.testing.assert_allclose(history.ages * 168, [12, 48, 18], rtol=1e-6)
    with pytest.raises(ValueError, match="read-only"):
        history.items[0] = 1


def test_seen_items_are_left_out_and_a_short_catalogue_gives_a_short_list():
    release = release_of([(7, "b", 30), (7, "a", 0), (5, "b", 36)], targets=[1, 5, 7])
    assert recommend("popular", release)["item_id"].to_list() == [["b", "a"], ["a"], []]
    assert recommend("popular", release, repeats=True)["item_id"].to_list() == [["b", "a"]] * 3


def test_it_finds_out_whether_users_repeat():
    assert History(planted_holdout(repeats=True).release).repeats
    assert not History(planted_holdout().release).repeats


def test_fast_fashions_get_a_shorter_half_life_than_steady_tastes():
    random = np.random.default_rng(0)
    hours = random.integers(0, 8 * 168, 4000)
    steady = random.zipf(1.3, 4000) % 200
    # Each week's hit breaks out in the last hours of the week before.
    fashion = np.where(random.random(4000) < 0.5, 200 + (hours + 12) // 168, steady)
    slow, fast = (
        History(
            release_of(list(zip(range(4000), items.tolist(), hours.tolist(), strict=True)), [0])
        ).half_life
        for items in (steady, fashion)
    )
    assert fast < 0.1 < 0.5 <= slow


def test_a_finished_film_weighs_more_and_a_missing_share_is_in_between():
    rows = [(1, "a", 0, 100.0), (1, "b", 1, None), (1, "c", 2, 2.0)]
    full, missing, glance = History(release_of(rows, [1], watched="pct")).weights
    assert full > missing > glance > 0


def test_the_fingerprint_follows_events_side_tables_and_the_cut_off():
    release = planted_holdout().release
    changes = [
        {},
        {"interactions": release.interactions.with_columns(pl.col("time") - timedelta(minutes=1))},
        {"items": release.items.with_columns(pl.col("genres").reverse())},
        {"manifest": release.manifest.model_copy(update={"window": "3d"})},
    ]
    fingerprints = [History(replace(release, **change)).fingerprint for change in changes]
    assert len(set(fingerprints)) == len(changes)
    assert History(release).fingerprint == fingerprints[0]
