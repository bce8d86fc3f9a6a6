import re
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from kion_kit.manifest import Columns, Manifest
from kion_kit.release import Release
from kion_kit.release.folder import write_release
from kion_kit.report import data_report
from kion_kit.report.catalogue import zipf_fit
from kion_kit.report.facts import Facts
from kion_kit.report.page import Section, new_figure, plot_label, render
from kion_kit.report.timeline import Steps, growth

HOSTILE = "<script>$\\frac$ 愛\x00"


def small_release(step=timedelta(weeks=4)):
    events = pl.DataFrame(
        {
            "user_id": [1, 1, 2, 3],
            "item_id": [10, 10, 10, 20],
            "time": [datetime(2021, 1, 1) + step * n for n in range(4)],
            "watched": [5.0, 50.0, 100.0, None],
            "rating": [1.0, 2.0, 5.0, 4.0],
        }
    ).cast({"time": pl.Datetime("ms")})
    users = pl.DataFrame({"user_id": [1, 2, 4, 5], "sex": ["Ж", None, HOSTILE, None]})
    items = pl.DataFrame({"item_id": [10, 30], "title": [HOSTILE, "b"], "genres": ["a, b|c", None]})
    columns = Columns(time="time", watched="watched", rating="rating")
    manifest = Manifest(name=HOSTILE[:-1], simulated=True, columns=columns)
    return Release(manifest, events, users, items, pl.Series("user_id", [1, 2, 4, 5]))


def words(page):
    return " ".join(re.sub(r"<[^>]+>", " ", page).split())


def test_the_page_states_the_releases_figures_and_keeps_text_as_text():
    page = data_report(small_release())
    text = words(page)
    assert "This release 3 2 4 1.3 2.0 50.0000%" in text
    assert "Of 4 target users, 2 (50.0%) are cold" in text
    assert "users 1 (20.0%) 2 (40.0%) 1 (20.0%) 1 (20.0%)" in text
    assert "items 1 (33.3%) 1 (33.3%) 1 (33.3%) 0 (0.0%)" in text
    assert "The median event covers 50%" in text and "The mean of 4 ratings is 3.00" in text
    assert "Simulated data" in text
    assert page.count('<figure class="wide"><svg') == 8
    assert "<script" not in page and "http" not in page


def test_a_bare_log_leaves_out_what_it_lacks():
    full = small_release()
    bare = replace(
        full,
        manifest=Manifest(),
        interactions=full.interactions.select("user_id", "item_id").head(1),
        users=full.users.select("user_id"),
        items=full.items.select("item_id").clear(),
    )
    headings = re.findall("<h2>(.*?)</h2>", data_report(bare))
    assert headings == ["Size", "Popularity", "Target users", "Features and events"]


@pytest.mark.parametrize(
    ("days", "unit"), [(0.1, "hour"), (3, "day"), (28, "week"), (500, "month"), (9000, "year")]
)
def test_steps_suit_the_span_and_lose_no_event(days, unit):
    steps = Steps.of(Facts.of(small_release(timedelta(days=days))))
    assert steps.unit == unit
    assert steps.totals(steps.events["step"]).sum() == 4


def test_growth_counts_each_user_once_a_step_and_as_new_in_their_first():
    release = small_release(timedelta(weeks=3))
    events = pl.concat([release.interactions] * 2)
    figure = growth(Steps.of(Facts.of(replace(release, interactions=events)))).blocks[-1]
    active, new = (patch.get_data().values[::3].tolist() for patch in figure.axes[1].patches)
    assert (active, new) == ([1, 1, 1, 1], [1, 0, 1, 1])


def test_the_fit_recovers_a_planted_exponent():
    counts = (1e5 * np.arange(1, 5001) ** -0.8).round()
    assert zipf_fit(counts)[0] == pytest.approx(0.8, abs=0.001)


def test_the_shell_escapes_every_kind_of_block():
    figure, axes = new_figure()
    axes.set_title(plot_label("<b>$x$"))
    table = pl.DataFrame({"<b>": ["<b>"], "user_id": [12345], "events": [12345]})
    page = render("<b>", [Section("<b>", "<b>", table, figure)])
    assert "<b>" not in page
    assert "&lt;b&gt; 12345 12,345" in words(page) and "&lt;b&gt;$x$" in page


def test_the_command_writes_one_file_outside_the_release(kion, tmp_path):
    write_release(small_release(), tmp_path / "release")
    before = set((tmp_path / "release").iterdir())
    assert kion("report", tmp_path, "--out", tmp_path / "release" / "a.html").returncode == 1
    assert kion("report", tmp_path, "--out", tmp_path / "a.html").returncode == 0
    assert "Of 4 target users" in (tmp_path / "a.html").read_text(encoding="utf-8")
    assert set((tmp_path / "release").iterdir()) == before
