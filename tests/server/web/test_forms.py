"""A second click and a stale tab."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select

from kion_server.organiser import restore
from kion_server.storage.schema import Base
from tests.server.helpers import PASSWORD, alert_in


def double_click(site, browser, page, form, **options):
    """Two requests at once, both with the cookie from before either answer."""
    tabs = [site.browser(), site.browser()]
    for tab in tabs:
        tab.cookies = browser.cookies
    with ThreadPoolExecutor(2) as pool:
        return tabs, list(pool.map(lambda tab: tab.post(page, data=form, **options), tabs))


def secret_in(answer):
    return re.search(r'class="secret">(.*?)<', answer.text)[1]


@pytest.mark.parametrize("action", ["join", "reset", "password"])
def test_a_double_click_that_signs_in_leaves_the_browser_signed_in(site, action):
    browser = site.browser() if action == "join" else site.join("member")
    if action == "join":
        page, typed = "/join", {"name": "member", "code": site.organiser.invite(1)}
    elif action == "reset":
        page, typed = site.organiser.reset_link("member"), {}
    else:
        page, typed = "/account", {"old": PASSWORD, "new": "another password"}
    wanted = {"do": action} if action == "password" else {}
    form = browser.form(page, **wanted) | typed | {"password": PASSWORD}
    tabs, answers = double_click(site, browser, page, form)
    # A slower second click comes with the new cookie.
    answers.append(tabs[0].post(page, data=form))
    assert {answer.status_code for answer in answers} == {200 if wanted else 303}
    assert [tab.json("/api/team")["members"] for tab in tabs] == [["member"]] * 2
    assert site.browser().post(page, data=form).status_code == 403


def test_a_double_click_acts_once_and_gets_the_same_answer_twice(site):
    admin, member, host = site.admin(), site.join("member"), site.join("host")
    secrets = {}
    for browser, page, do, typed in (
        (admin, "/admin", "grant", {"team": "host", "attempts": "2"}),
        (admin, "/admin", "add-team", {"team": "red"}),
        (admin, "/admin", "invite", {}),
        (member, "/account", "token", {}),
        (member, "/account", "revoke", {}),
        (member, "/account", "new-code", {}),
        (member, "/account", "merge", {"code": host.json("/api/team")["join_code"]}),
        (admin, "/admin", "backup", {}),
        (admin, "/admin", "close", {}),
    ):
        _, (first, second) = double_click(site, browser, page, browser.form(page, do=do) | typed)
        assert first.status_code == second.status_code == 200, do
        assert alert_in(first) == alert_in(second) and "Nothing" not in alert_in(first)
        if do in ("add-team", "invite", "token"):
            secrets[do] = secret_in(first)
            assert secret_in(second) == secrets[do]
    assert host.left() == 7
    assert site.browser(secrets["add-team"]).json("/api/team")["name"] == "red"
    with site.contest.database.read() as session:
        stored = repr([session.execute(select(t)).all() for t in Base.metadata.sorted_tables])
    assert secrets["add-team"] not in stored and secrets["token"] not in stored


def test_a_form_sent_again_later_says_so_unless_its_values_differ(site):
    admin, red = site.admin(), site.team("red")
    form = admin.form("/admin", do="grant") | {"team": "red", "attempts": "1"}
    admin.post("/admin", data=form)
    site.wait(minutes=1)
    assert "not run again" in alert_in(admin.post("/admin", data=form))
    admin.post("/admin", data=form | {"attempts": "2"})
    assert red.left() == 5 + 1 + 2


def test_a_file_form_is_a_repeat_only_with_the_same_file(site):
    admin = site.admin()
    form = admin.form("/admin", do="baseline") | {"name": "popular"}
    for quality, entry in ((0.1, 1), (0.2, 2)):
        files = {"file": site.file(quality)}
        _, answers = double_click(site, admin, "/admin/upload", form, files=files)
        assert {alert_in(each) for each in answers} == {f"Posted popular as entry {entry}."}


def test_a_stale_tab_overwrites_nothing_newer(site):
    member = site.join("member")
    site.enter(member)
    for page, do, field in (
        ("/account", "rename", "team"),
        ("/account", "new-code", "unused"),
        ("/submissions", "note", "note"),
    ):
        stale = member.form(page, do=do)
        member.post(page, data=member.form(page, do=do) | {field: "newer"})
        before = member.json("/api/team"), member.json("/api/submissions")
        refused = member.post(page, data=stale | {field: "older"})
        assert refused.status_code == 409 and "has changed" in alert_in(refused)
        assert (member.json("/api/team"), member.json("/api/submissions")) == before


@pytest.mark.parametrize("restored", [False, True])
def test_revoke_in_an_older_tab_spares_a_newer_token(site, open_site, tmp_path, restored):
    member = site.join("member")
    member.fill("/account", do="token")
    old_tab = member.form("/account", do="revoke")
    member.post("/account", data=member.form("/account", do="revoke"))
    if restored:
        site.organiser.back_up(tmp_path / "backup.zip")
        restore(tmp_path / "backup.zip", tmp_path / "restored", None, "test")
        session, site = next(iter(member.cookies.values())), open_site(tmp_path / "restored")
        member = site.browser()
        member.cookies[f"kion_session{member.base_url.port}"] = session
    newer = site.browser(secret_in(member.fill("/account", do="token")))
    assert "Nothing changed" in alert_in(member.post("/account", data=old_tab))
    assert newer.get("/api/team").status_code == 200


def test_a_new_team_does_not_inherit_a_merged_teams_rate_limit(site):
    site.set(refusal_limit=1)
    host, joiner = site.join("host"), site.join("joiner")
    assert [joiner.upload(b"junk").status_code for _ in range(2)] == [422, 429]
    joiner.fill("/account", do="merge", code=host.json("/api/team")["join_code"])
    assert site.team("new").upload(site.file()).status_code == 201


def test_every_form_has_one_button_so_enter_does_what_it_says(site):
    member = site.join("member")
    site.enter(member)
    pages = [site.admin().get("/admin"), *map(member.get, ("/account", "/submissions", "/signin"))]
    forms = re.findall(r"<form.*?</form>", "".join(page.text for page in pages), re.DOTALL)
    assert len(forms) > 20 and {form.count("<button") for form in forms} == {1}


def test_a_refusal_shows_what_was_typed_in_its_own_form_only(site):
    page = site.admin().fill("/admin", do="reinstate", team="misspelt").text
    forms = re.findall(r"<form.*?</form>", page, re.DOTALL)
    assert ["Reinstate" in form for form in forms if "misspelt" in form] == [True]
