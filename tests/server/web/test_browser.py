import zipfile
from datetime import timedelta

import pytest
from playwright.sync_api import expect

from tests.server.helpers import PASSWORD, START

pytestmark = pytest.mark.slow


@pytest.fixture
def site(folder, open_site):
    return open_site(folder)


def click(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).first.click()


def test_a_whole_contest_in_chromium(site, open_page):
    def upload(content):
        file = {"name": "mine.csv", "mimeType": "text/csv", "buffer": content}
        member.locator("[type=file]").set_input_files(file)
        click(member, "Upload")

    organiser = open_page()
    organiser.goto(site.organiser.sign_in_link())
    organiser.locator("[name=deadline]").fill("2030-05-03 18:00 Europe/Moscow")
    organiser.locator("[name=rules]").fill("## House rules")
    click(organiser, "Save settings")
    expect(organiser.get_by_role("status")).to_have_text("Settings saved: deadline, rules.")
    click(organiser, "Create invitation")
    invitation = organiser.locator(".secret").inner_text()

    # A phone in another zone, joining by keyboard alone.
    member = open_page(timezone_id="Asia/Tokyo", viewport={"width": 360, "height": 740})
    member.clock.set_fixed_time(START)
    member.goto(invitation)
    member.locator("[name=name]").focus()
    member.keyboard.type("участник")
    for text in (PASSWORD, "Красные"):
        member.keyboard.press("Tab")
        member.keyboard.type(text)
    member.keyboard.press("Enter")
    expect(member.get_by_role("heading", name="House rules")).to_be_visible()
    status = member.locator("#status")
    expect(status).to_contain_text("4 May 2030, 00:00 GMT+9 (in 2 d 3 h)")

    click(member, "Data", "link")
    with member.expect_download() as download:
        click(member, "Download all as a zip", "link")
    sample = zipfile.ZipFile(download.value.path()).read("sample_submission.csv")
    click(member, "Open the report", "link")
    expect(member.locator("svg:visible").first).to_be_visible()

    member.goto("/submissions")
    verdict = member.locator("#upload output")
    upload(sample + sample.splitlines(keepends=True)[1])
    expect(verdict).to_contain_text(f"line {len(sample.splitlines()) + 1}")
    expect(status).to_contain_text("5 attempts left")
    upload(sample)
    expect(verdict).to_contain_text("Public score 0.")
    expect(status).to_contain_text("4 attempts left")
    dropped = member.evaluate_handle(
        "text => { const data = new DataTransfer();"
        " data.items.add(new File([text], 'dropped.csv')); return data }",
        site.file(0.1, 0.9).decode(),
    )
    member.dispatch_event(".drop", "drop", {"dataTransfer": dropped})
    click(member, "Upload")
    expect(status).to_contain_text("3 attempts left")
    upload(site.file(0.8, 0.1))
    expect(status).to_contain_text("2 attempts left")
    for entry in (2, 3):
        member.get_by_label(f"Pick entry {entry} as a final").check()
        expect(member.get_by_text(f"Entry {entry} is picked")).to_be_visible()
    member.get_by_text("Add a note").first.click()
    member.get_by_label("Note of entry 3").fill("the risky one")
    click(member, "Save note")
    expect(member.locator("summary", has_text="the risky one")).to_be_visible()
    site.enter(site.team("rival"), 0.9, 0.5)

    site.now = START + timedelta(days=3)
    upload(site.file(1, 1))
    expect(verdict).to_contain_text("The deadline was")
    organiser.reload()
    click(organiser, "Reveal results")
    expect(organiser.get_by_role("status")).to_contain_text("revealed")

    click(member, "Leaderboard", "link")
    expect(member.get_by_role("heading", level=1)).to_have_text("Private leaderboard")
    expect(member.locator("tr.own td")).to_contain_text(["1", "▲1", "Красные"])
    click(member, "Sandbox", "link")
    upload(site.file(1, 1))
    expect(verdict).to_contain_text("Sandbox score")
    expect(member.locator("tr.own")).to_contain_text("Красные")
    assert site.visitor.board("private", "entry_id") == [(2,), (4,)]

    for path in ("/", "/data", "/submissions", "/leaderboard", "/account"):
        member.goto(path)
        assert member.locator("html").evaluate("page => page.scrollWidth") <= 360


def test_a_tick_is_saved_at_once_and_no_page_shows_another_state(site, open_page):
    team = site.team("red")
    for quality in (0.1, 0.2, 0.3):
        site.enter(team, quality)
    page, teammate = open_page(), open_page()
    for each in (page, teammate):
        each.goto(site.organiser.sign_in_link("red"))
        each.goto("/submissions")

    def expect_ticks(page, *entries):
        for entry in (1, 2, 3):
            expect(page.locator(f"#pick-{entry}")).to_be_checked(checked=entry in entries)
        picked = {entry["id"] for entry in team.json("/api/submissions") if entry["picked"]}
        assert picked == set(entries)

    def tick(page, entry, answer):
        page.locator(f"#pick-{entry}").click()
        expect(page.locator("#pick-status")).to_contain_text(answer)

    page.get_by_text("Add a note").first.click()
    page.get_by_label("Note of entry 3").fill("half typed")
    tick(page, 1, "Entry 1 is picked")
    expect(page.get_by_label("Note of entry 3")).to_have_value("half typed")
    click(page, "Leaderboard", "link")
    tick(teammate, 2, "Entry 2 is picked")
    tick(teammate, 3, "Untick one first")
    expect_ticks(teammate, 1, 2)
    page.go_back()
    expect_ticks(page, 1, 2)
    site.organiser.set_void(3, True)
    file = {"name": "again.csv", "mimeType": "text/csv", "buffer": site.file(0.3)}
    page.locator("[type=file]").set_input_files(file)
    click(page, "Upload")
    expect(page.locator("#upload output")).to_contain_text("Entry 3 is void")


def test_two_clicks_on_a_slow_connection_act_once_and_enter_does_what_it_says(site, open_page):
    def click_twice(page, name):
        page.wait_for_load_state()
        network = page.context.new_cdp_session(page)
        network.send("Network.enable")
        speeds = {"downloadThroughput": -1, "uploadThroughput": -1}
        network.send(
            "Network.emulateNetworkConditions", {"offline": False, "latency": 300} | speeds
        )
        button = page.get_by_role("button", name=name, exact=True).first
        with page.expect_event("load"):
            button.evaluate("button => { button.click(); setTimeout(() => button.click(), 150) }")

    member = open_page()
    member.goto(f"/join?code={site.organiser.invite(1)}")
    member.locator("[name=name]").fill("member")
    member.locator("[name=password]").fill(PASSWORD)
    click_twice(member, "Create account")
    click(member, "Account", "link")
    click_twice(member, "Create token")
    assert site.browser(member.locator(".alert .secret").inner_text()).left() == 5
    expect(member.get_by_role("button", name="Revoke")).to_have_count(1)
    click_twice(member, "Revoke")
    expect(member.get_by_role("status")).to_contain_text("The token is revoked")

    organiser = open_page()
    organiser.goto(site.organiser.sign_in_link())
    site.organiser.set_disqualified("member", True)
    organiser.get_by_label("Team to reinstate").fill("member")
    organiser.keyboard.press("Enter")
    expect(organiser.get_by_role("status")).to_have_text("Team member is reinstated.")
