import shutil
import zipfile
from datetime import timedelta

import pytest

from tests.server.conftest import need
from tests.server.helpers import PASSWORD, START


@pytest.mark.slow
def test_a_whole_contest_in_chromium(folder, open_site):
    from playwright.sync_api import expect, sync_playwright

    chromium = need("Chromium", shutil.which("chromium") or shutil.which("chromium-browser"))
    site, complaints = open_site(folder), []
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)

        def open_page(**options):
            page = browser.new_page(base_url=site.address, locale="en-GB", **options)
            page.on("dialog", lambda dialog: dialog.accept())
            page.on("pageerror", lambda error: complaints.append(error.message))
            page.on("console", lambda m: "Security" in m.text and complaints.append(m.text))
            return page

        def click(page, name, role="button"):
            page.get_by_role(role, name=name, exact=True).first.click()

        def upload(content):
            file = {"name": "mine.csv", "mimeType": "text/csv", "buffer": content}
            member.locator("[type=file]").set_input_files(file)
            click(member, "Upload")

        organiser = open_page()
        organiser.goto(site.organiser.sign_in_link())
        organiser.locator("[name=deadline]").fill("2030-05-03 18:00 Europe/Moscow")
        organiser.locator("[name=rules]").fill("## House rules")
        click(organiser, "Save settings")
        expect(organiser.get_by_role("status")).to_have_text("Settings saved.")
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
        expect(member.locator("svg").first).to_be_visible()

        member.goto("/submissions")
        verdict = member.locator("output")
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
        click(member, "Save finals")
        expect(member.get_by_text("Finals saved.")).to_be_visible()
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
    assert complaints == []
