"""A command's output tells a new user what happened, and what to do next."""

import re
from datetime import datetime

import polars as pl
import pytest

from kion_cli.model_listing import choices_by_source
from kion_kit.errors import KionError
from kion_kit.split import SplitOptions, split

MONTHLY_LOG = pl.DataFrame(
    [
        (user, (user * month + year) % 30, datetime(year, month, 1))
        for year in (2020, 2021, 2022)
        for month in range(1, 13)
        for user in range(40)
    ],
    ["user_id", "item_id", "date"],
    orient="row",
)


def test_a_log_with_empty_weeks_is_told_which_windows_work(tmp_path):
    with pytest.raises(KionError, match="--window, such as") as refusal:
        split(MONTHLY_LOG, tmp_path / "weekly")
    windows = re.search(r"such as (.+?)\.", str(refusal.value))[1].split(" or ")
    assert "1y" in windows and "1w" not in windows
    for window in windows:
        split(MONTHLY_LOG, tmp_path / window, SplitOptions(window=window))


def test_an_organiser_and_a_participant_each_get_their_own_advice(kion, tmp_path):
    MONTHLY_LOG.write_csv(tmp_path / "log.csv")
    contest = kion("split", tmp_path / "log.csv", "--window", "3mo", "--out", tmp_path / "contest")
    assert "--items FILE" in contest.stdout
    assert "Hand out" in contest.stderr and "If this log is public" in contest.stderr

    local = kion("split", tmp_path / "contest" / "release", "--out", tmp_path / "local")
    assert "cannot be uploaded" in local.stderr
    for organisers_advice in ("Hand out", "If this log is public", "--holdout", "--items"):
        assert organisers_advice not in local.stdout + local.stderr


def test_a_recipes_choices_take_one_line_for_each_source():
    chosen = {"sources": ["als"], "als.factors": 32, "als.last": None, "ease.fade": 1, "k": 2}
    assert choices_by_source(chosen).splitlines() == [
        'sources=["als"] k=2',
        "  als.factors=32 als.last=none",
        "  ease.fade=1",
    ]
    assert choices_by_source({"last": 20, "fade": 0.9}) == "last=20 fade=0.9"
