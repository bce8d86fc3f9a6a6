"""The pages in Chromium: on a phone, in dark mode, in Russian, and as time passes."""

from datetime import timedelta

import pytest
from playwright.sync_api import expect

from tests.server.helpers import START
from tests.server.web.test_browser import click

pytestmark = pytest.mark.slow

PHONE = {"viewport": {"width": 360, "height": 740}}
LONG_NAME = "Щ" * 60
WIDTH_OF_CONTENT = """() => Math.max(...[...document.querySelectorAll("body *")]
    .filter((each) => !each.closest("svg, pre, .scroll"))
    .map((each) => each.getBoundingClientRect().right))"""


@pytest.fixture
def site(folder, open_site):
    return open_site(folder)


def signed_in(site, open_page, name, **options):
    page = open_page(**options)
    page.goto(site.organiser.sign_in_link(name))
    return page


def test_nothing_runs_off_a_phone_in_either_language_or_any_phase(site, open_page):
    site.enter(site.team(LONG_NAME), 0.9, 0.1)
    site.enter(site.team("blue"), 0.5, 0.5)
    site.enter(site.team(LONG_NAME[1:], baseline=True), 0.2, 0.2)
    site.set(title=LONG_NAME, opens_at="2030-05-02 00:00Z", deadline="2030-05-03 00:00Z")
    member, visitor = signed_in(site, open_page, LONG_NAME, **PHONE), open_page(**PHONE)
    paths = ("/", "/start", "/data", "/submissions", "/leaderboard", "/account")
    for phase in ("upcoming", "running", "closed", "revealed"):
        if phase == "revealed":
            site.organiser.reveal()
        for language in ("en", "ru"):
            for page, path in [(visitor, "/join"), *((member, path) for path in paths)]:
                page.goto(f"{path}?lang={language}")
                assert page.evaluate(WIDTH_OF_CONTENT) <= 360, (phase, language, path)
        site.wait(days=1)
    member.goto("/leaderboard?board=public")
    table, chart = (member.locator(each).bounding_box()["y"] for each in ("table", ".chart"))
    assert table < chart


def test_the_report_is_dark_fits_a_phone_and_leads_back(site, open_page):
    site.team("red")
    page = signed_in(site, open_page, "red", color_scheme="dark", **PHONE)
    page.goto("/report")
    plot = page.locator("svg:visible").first
    expect(plot.locator("path").first).to_have_css("fill", "rgb(21, 30, 49)")
    for each in page.locator("table, svg:visible").all():
        box = each.bounding_box()
        assert box["x"] + box["width"] <= 360
    click(page, "← Back to the data", "link")
    expect(page.get_by_role("link", name="Download all as a zip")).to_be_visible()


def test_the_status_bar_follows_a_teammates_last_attempt_and_the_deadline(site, open_page):
    site.set(daily_quota=1, deadline="2030-05-01 13:00Z")
    team = site.team("red")
    page = signed_in(site, open_page, "red")
    page.clock.install(time=START)
    page.goto("/submissions")
    click(page, "Русский", "link")
    status = page.locator("#status")
    expect(status).to_contain_text("Осталась 1 попытка")
    expect(status).to_contain_text("1 мая 2030")
    site.enter(team, 0.5)
    file = {"name": "mine.csv", "mimeType": "text/csv", "buffer": site.file(0.9)}
    page.locator("[type=file]").set_input_files(file)
    click(page, "Загрузить")
    expect(page.locator("#upload output")).to_contain_text("Не принято")
    expect(status).to_contain_text("Осталось 0 попыток")
    site.now = START + timedelta(hours=2)
    page.clock.fast_forward("02:00:00")
    expect(status).to_contain_text("Приём закрыт")


def test_the_browser_asks_before_another_button_drops_unsaved_rules(site, open_page):
    page, questions = signed_in(site, open_page, "organiser"), []
    page.on("dialog", lambda dialog: questions.append(dialog.type))
    for button, asked in (("Save settings", []), ("Create invitation", ["beforeunload"])):
        page.locator("[name=rules]").fill(f"Typed before {button}")
        with page.expect_event("load"):
            click(page, button)
        assert questions == asked
