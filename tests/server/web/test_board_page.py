"""What the leaderboard's page keeps in sight, finds and explains."""

import re

import pytest

from kion_server.boards import boards
from kion_server.web.pages.chart import best_over_time
from tests.server.web.reading import part, text_of


@pytest.fixture
def site(folder, open_site):
    return open_site(folder)


def names_in_table(page):
    return re.findall(r'<td class="name">([^<\n]*)', page.text)


def references(page):
    return text_of(part(page, "references", "ul"))


def test_baselines_are_in_sight_on_every_page_and_the_sandbox_adds_the_winner(site, monkeypatch):
    monkeypatch.setattr("kion_server.web.pages.board_page.ROWS_PER_PAGE", 1)
    site.enter(site.team("red"), 0.9, 0.5)
    site.enter(site.team("blue"), 0.5, 0.9)
    score = site.enter(site.team("popular", baseline=True), 0.1, 0.3)["public_score"]
    for query in ("", "page=2", "q=red"):
        page = site.visitor.get(f"/leaderboard?{query}")
        assert "popular" not in names_in_table(page)
        assert references(page) == f"Baselines: popular {score:.5f}"
    site.reveal()
    final = dict(site.visitor.board("private", "team", "score"))
    assert references(site.visitor.get("/leaderboard?board=sandbox")) == (
        f"Winner: blue {final['blue']:.5f} Baselines: popular {final['popular']:.5f}"
    )


@pytest.mark.parametrize(
    ("query", "found"),
    [("ежики", "Ёжики"), ("cafe", "Café"), ("Baseline", "top"), ("бейзлайн&lang=ru", "top")],
)
def test_a_search_ignores_accents_and_finds_baselines_by_their_badge(site, query, found):
    for name in ("Ёжики", "Café", "top"):
        site.enter(site.team(name, baseline=name == "top"))
    assert names_in_table(site.visitor.get(f"/leaderboard?q={query}")) == [found]


def test_each_revision_has_a_date_and_a_reason_and_stays_readable(site):
    site.enter(site.team("red"), 0.9, 0.9)
    site.enter(site.team("blue"), 0.5, 0.5)
    early = [site.visitor.get(f"/leaderboard?revision=1&board={b}") for b in ("private", "public")]
    assert [page.status_code for page in early] == [403, 404]
    site.reveal()
    site.wait(days=1)
    site.organiser.set_disqualified("red", True, "told in confidence")
    latest = site.visitor.get("/leaderboard")
    assert "Revision 2 · 2030-05-02 12:00 UTC · A team was disqualified." in text_of(latest.text)
    assert "told in confidence" not in latest.text and names_in_table(latest) == ["blue"]
    assert "Cold The score on users who have none" in text_of(latest.text)
    first = site.visitor.get("/leaderboard?board=private&revision=1")
    assert names_in_table(first) == ["red", "blue"] and "corrected later" in first.text
    assert site.visitor.get("/leaderboard?revision=3").status_code == 404


def test_submissions_shows_the_public_rank_until_the_reveal_and_then_the_final_one(site):
    site.enter(red := site.team("red"), 0.9, 0.1)
    site.enter(site.team("blue"), 0.5, 0.5)
    site.enter(site.team("popular", baseline=True), 1, 1)
    assert "Public rank 1 of 2" in red.get("/submissions").text
    site.reveal()
    assert "Final rank 2 of 2" in red.get("/submissions").text


def test_a_poor_first_entry_does_not_flatten_the_chart_and_each_point_has_a_tooltip(site):
    red, blue = (site.team(f"A long name that starts the same way, {n}") for n in ("red", "blue"))
    site.enter(red, 0)
    good = [site.enter(*each)["public_score"] for each in ((blue, 0.8), (red, 0.85), (blue, 0.9))]
    chart = best_over_time(site.contest, boards.derive(site.contest, boards.BoardName.PUBLIC))
    assert chart.ticks[0] - chart.ticks[-1] < 3 * (good[-1] - good[0])
    figure = part(site.visitor.get("/leaderboard"), "chart", "figure")
    labels = re.findall(r"<li [^>]*>([^<]{8})", figure)
    assert labels == ["Best so ", "#1 A lon", "#2 A lon"]
    tooltips = [text_of(each) for each in re.findall(r'"point .*?<title>(.*?)</title>', figure)]
    assert len(tooltips) == 3 and tooltips[-1].endswith(f"{good[1]:.5f}, 2030-05-01 12:00 UTC")
