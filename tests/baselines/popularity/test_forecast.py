import numpy as np
import pytest

from kion_baselines.data.arrays import NO_ITEM, offsets
from kion_baselines.popularity.decayed_counts import HALF_LIVES, STEPS, count_hits
from kion_baselines.popularity.forecast import forecast_popularity


def one_event_each(items, ages):
    ones = np.ones(len(items), np.float32)
    return np.arange(len(items) + 1), items.astype(np.int32), ages.astype(np.float32), ones


def test_each_cut_off_is_counted_from_the_hits_before_it_alone():
    random = np.random.default_rng(0)
    lengths = random.integers(1, 9, 300)
    users = np.repeat(np.arange(300), lengths)
    days = random.integers(1, 29, len(users))
    days = days[np.lexsort((-days, users))]
    items = random.integers(NO_ITEM, 5, len(users)).astype(np.int32)
    hits = (random.random(len(users)) < 0.8).astype(np.float32)
    found = count_hits(offsets(lengths), items, (days / 7).astype(np.float32), hits, 5, 20)

    weeks = users * 10 + (days - 1) // 7
    votes = hits / np.maximum(np.bincount(weeks, hits)[weeks], 1)
    # Only a user's first hit on an item counts in each window.
    firsts = np.flatnonzero(hits)[np.unique((weeks * 10 + items)[hits > 0], return_index=True)[1]]
    counted = hits * (np.isin(np.arange(len(hits)), firsts) | (items == NO_ITEM))
    votes *= counted
    for cut_off in (0, 1, 7, 18):
        share = None
        for column, half_life in enumerate(HALF_LIVES[:9]):
            decayed = counted * (days > cut_off) * np.exp2((cut_off - days) / STEPS / half_life)
            counts = np.bincount(items + 1, decayed)
            share = counts / counts.sum() if share is None else share
            share = (counts + 20 * share) / (counts.sum() + 20)
            np.testing.assert_allclose(found.shares[cut_off, :, column], share[1:], rtol=1e-4)
        on_the_eve = np.bincount(items + 1, votes * (days == cut_off + 1))
        np.testing.assert_allclose(found.votes[cut_off], on_the_eve[1:], rtol=1e-5)


def releases(windows):
    """Item n comes out n half-windows ago, peaks a window later and fades; 0 is always there."""
    random = np.random.default_rng(0)
    items = np.repeat(np.arange(1, 2 * windows), 400)
    ages = items / 2 - random.gamma(5, 0.25, len(items))
    items, ages = (
        np.r_[items, [0] * 200 * windows],
        np.r_[ages, random.random(200 * windows) * windows],
    )
    return items[ages > 0], ages[ages > 0], np.bincount(items[(ages <= 0) & (ages > -1)])


def test_the_forecast_puts_what_is_rising_before_what_has_peaked():
    items, ages, coming = releases(windows=12)
    trends = forecast_popularity(*one_event_each(items, ages), items.max() + 1)
    rising, peaked = 1, 3
    assert coming[rising] > 2 * coming[peaked]
    assert (trends.decayed_shares[rising] < trends.decayed_shares[peaked]).all()
    assert trends.shares[rising] > trends.shares[peaked]
    np.testing.assert_allclose(trends.shares.sum(), 1, rtol=1e-4)


def test_a_short_log_is_not_extrapolated():
    items, ages, _ = releases(windows=4)
    forecast = forecast_popularity(*one_event_each(items, ages), items.max() + 1).shares
    assert forecast[1] < forecast[3]


def test_a_short_log_keeps_the_plain_count_unless_decay_won_every_window():
    def last_window_has_a_late_burst(items, ages):
        """Item 1 has the most viewers, and item 0 has the latest ones."""
        items, ages = np.r_[items, [1] * 60, [0] * 50], np.r_[ages, [0.9] * 60, [0.01] * 50]
        return forecast_popularity(*one_event_each(items, ages), items.max() + 1).shares

    steady = last_window_has_a_late_burst(np.full(90, 2), np.linspace(1.1, 3.9, 90))
    assert steady[1] / steady[0] == pytest.approx(60 / 50, rel=0.01)

    # Each earlier window is the same: the late burst of one item is the next window's leader.
    items = np.repeat([1, 2, 2, 3, 3, 4], [50, 60, 50, 60, 50, 60])
    ages = np.repeat([1.01, 1.9, 2.01, 2.9, 3.01, 3.9], [50, 60, 50, 60, 50, 60])
    bursts = last_window_has_a_late_burst(items, ages)
    assert bursts[0] > bursts[1]
