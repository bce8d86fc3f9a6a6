import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.server.conftest import need


@pytest.fixture
def open_page(site):
    """Opens a browser of its own. No page may have a script error or break the security policy."""
    chromium = need("Chromium", shutil.which("chromium") or shutil.which("chromium-browser"))
    complaints = []
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)

        def new_page(**options):
            page = browser.new_page(base_url=site.address, locale="en-GB", **options)
            page.on("dialog", lambda dialog: dialog.accept())
            page.on("pageerror", lambda error: complaints.append(error.message))
            page.on("console", lambda m: "Security" in m.text and complaints.append(m.text))
            return page

        yield new_page
    assert complaints == []
