from dataclasses import replace
from datetime import datetime, timedelta

import polars as pl
import pytest

from kion_baselines import backtest
from kion_baselines.validation.cuts import past_holdout
from kion_kit import KionError
from kion_kit.manifest import Columns, Manifest
from kion_kit.release import Release
from tests.baselines.planted import START, planted_log


@pytest.fixture
def daily_log():
    """A new user each day up to 30 March, so that the last month ends on the 31st."""
    days = pl.datetime_range(
        datetime(2023, 11, 1), datetime(2024, 3, 30), time_unit="ms", eager=True
    )
    events = days.to_frame("time").with_columns(
        user_id=pl.int_range(pl.len()), item_id=pl.lit(1, pl.Int64)
    )
    manifest = Manifest(window="1mo", columns=Columns(time="time"))
    return Release(
        manifest,
        events,
        events[["user_id"]],
        events[["item_id"]].head(1),
        events["user_id"].clear(),
    )


def test_a_validation_month_reaches_the_end_of_the_release(daily_log):
    period = past_holdout(daily_log, 1, seed=0).release.manifest.periods["public"]
    assert (period.start, period.end) == (datetime(2024, 2, 29), datetime(2024, 3, 31))


def test_a_backtests_months_leave_no_day_out(daily_log):
    assert backtest(daily_log, [], folds=3).records()[0]["users"] == [31, 29, 31]


def test_a_backtest_refuses_a_thin_tail_with_an_end_that_works():
    log = planted_log()
    late = log.interactions.head(3).with_columns(
        time=pl.lit(START + timedelta(weeks=9), pl.Datetime("ms"))
    )
    with pytest.raises(KionError, match="--end 2024-02-12"):
        backtest(replace(log, interactions=pl.concat([log.interactions, late])), [], folds=1)
