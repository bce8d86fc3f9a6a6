"""The commands of the "Get started" page."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from kion_server.guide.wheel import running_wheel
from tests.first_score import commands_on
from tests.server.helpers import alone_and_in_a_course

ROOT = Path(__file__).parents[3]
SAME_IN_EVERY_SHELL = re.compile(r'([\w. -]|"[\w.:/+\[\]~-]+")+')

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def commands(site, **headers):
    found = commands_on(site.visitor.get("/start", headers=headers).text)
    assert all(SAME_IN_EVERY_SHELL.fullmatch(command) for command in found)
    return [shlex.split(command) for command in found]


@alone_and_in_a_course
def test_anyone_can_fetch_the_wheel_that_the_page_names(site):
    install, login, *_ = commands(site)
    assert install[:2] == ["pip", "install"] and login == ["kion", "login", site.address]
    assert site.visitor.get(install[2]).content == running_wheel().content
    outdated = site.visitor.get(install[2].replace("+h", "+0"))
    assert outdated.status_code == 404 and "Copy the command" in outdated.json()["detail"]
    assert commands(site, **{"Accept-Language": "ru"}) == commands(site)


@alone_and_in_a_course
def test_commands_name_the_public_address_or_else_the_one_that_the_visitor_used(site):
    for recorded, expected in (
        ("http://127.0.0.1:8000", "http://classroom:81"),
        ("http://[::1]:8000", "http://classroom:81"),
        ("https://example.org/kion", "https://example.org/kion"),
    ):
        site.contest.course.record_site(recorded)
        install, login, *_ = commands(site, Host="classroom:81")
        assert install[2].startswith(f"{expected}/api/package/")
        assert login[2] == expected + site.contest.path


@pytest.mark.slow
@pytest.mark.parametrize("in_course", [True])
def test_the_pages_commands_lead_to_a_scored_entry_in_a_new_environment(
    site, tmp_path, monkeypatch
):
    monkeypatch.setenv("PIP_CONSTRAINT", (ROOT / "constraints.txt").as_uri())
    monkeypatch.setenv("PIP_COMPILE", "no")
    invitation = f"{site.course_address}/join?code={site.organiser.invite()}"
    laptop = tmp_path / "Мой ноутбук"
    driver = [sys.executable, ROOT / "tests" / "first_score.py", site.address, invitation, laptop]
    printed = subprocess.run(driver, stdout=subprocess.PIPE, text=True, check=True).stdout
    score = json.loads(printed.splitlines()[-1])["public_score"]
    assert score > 0 and site.visitor.board("public", "team", "score") == [("student", score)]
    installed = laptop.glob("environment/**/site-packages/kion_kit-*.dist-info")
    assert [path.name for path in installed] == [f"kion_kit-{running_wheel().version}.dist-info"]
