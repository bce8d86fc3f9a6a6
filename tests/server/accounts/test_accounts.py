import logging
import re

import pytest
from sqlalchemy import select

from kion_server.accounts import accounts
from kion_server.storage.schema import Account, Base
from tests.server.helpers import PASSWORD, Visitor


def sign_in(visitor, name, password=PASSWORD):
    return visitor.post("/api/tokens", json={"name": name, "password": password})


def test_joining_takes_an_invitation_unless_sign_up_is_open(site):
    def join(name, code="", password=PASSWORD):
        return site.browser().fill("/join", name=name, password=password, code=code).status_code

    once, revoked = site.organiser.invite(1), site.organiser.invite()
    site.organiser.revoke_invitation(revoked)
    assert [join("first"), join("first", revoked), join("first", once, "short")] == [403, 403, 422]
    assert [join("first", f" {once.upper()} "), join("second", once)] == [303, 403]
    site.set(open_signup="yes")
    assert [join(name) for name in ("second", "FIR\u200dST", "Organiser", " ")] == [
        303,
        422,
        422,
        422,
    ]
    assert site.organiser.table("teams")["team"].to_list() == ["first", "second"]


def test_a_token_works_until_it_is_revoked_and_is_no_session(site):
    browser = site.join("Участник")
    script = site.browser(sign_in(site.visitor, "участник").json()["token"])
    assert script.json("/api/team")["members"] == ["Участник"]
    assert site.browser(next(iter(browser.cookies.values()))).get("/api/team").status_code == 401
    assert site.browser().fill("/signin", token=script.token).status_code == 401
    assert script.fill("/account", do="token").status_code == 403
    token_id = re.search(r'name="token" value="(\d+)"', browser.get("/account").text)[1]
    assert "not yours" in site.join("other").fill("/account", do="revoke", token=token_id).text
    assert script.get("/api/team").status_code == 200
    browser.fill("/account", do="revoke", token=token_id)
    assert script.get("/api/team").status_code == 401
    assert script.upload(site.file()).status_code == 401


def test_a_team_that_was_given_a_token_signs_in_to_the_pages_with_it(site):
    browser = site.browser()
    browser.fill("/signin", token=site.organiser.add_team("red"))
    site.enter(browser)
    assert sign_in(site.visitor, "red", "").status_code == 401


def test_revoking_a_token_ends_the_sessions_that_it_opened(site):
    token = site.organiser.add_team("red")
    owner, thief, other = site.browser(), site.browser(), site.browser()
    owner.get(site.organiser.sign_in_link("red"))
    second = re.search(r"kion_\w{48}", owner.fill("/account", do="token").text)[0]
    thief.fill("/signin", token=token)
    other.fill("/signin", token=second)
    owner.post("/account", data=owner.form("/account", do="revoke"))
    assert [each.get("/api/team").status_code for each in (owner, thief, other)] == [200, 401, 200]
    last = other.post("/account", data=other.form("/account", do="revoke"))
    assert "is revoked" in last.text and other.get("/api/team").status_code == 401


def test_a_reset_ends_a_lockout(site):
    site.join("member")
    for _ in range(accounts.TRIES_PER_NAME):
        sign_in(site.visitor, "member", "guess")
    assert sign_in(site.visitor, "member").status_code == 429
    site.browser().fill(site.organiser.reset_link("member"), password=PASSWORD)
    assert sign_in(site.visitor, "member").status_code == 201


def test_sessions_end_on_signing_out_on_a_new_password_and_with_age(site):
    first = site.join("member")
    second, third, copied = site.browser(), site.browser(), site.browser()
    for browser in (second, third):
        browser.fill("/signin", name="member", password=PASSWORD)
    copied.cookies = third.cookies
    third.fill("/signout")
    assert copied.get("/account").headers["location"] == "/signin"
    assert first.fill("/account", do="password", old="wrong", new="new password").status_code == 401
    first.fill("/account", do="password", old=PASSWORD, new="new password")
    assert (first.get("/api/team").status_code, second.get("/api/team").status_code) == (200, 401)
    site.wait(days=30)
    assert first.get("/api/team").status_code == 401


def test_links_work_once_and_a_reset_shuts_out_whoever_held_the_account(site):
    old = site.join("member")
    script = site.browser(sign_in(site.visitor, "member").json()["token"])
    reset = site.organiser.reset_link("member")
    assert site.browser().get(reset.replace("reset", "link")).status_code == 403
    assert [site.browser().fill(reset, password=p).status_code for p in ("x" * 8, "y" * 8)] == [
        303,
        403,
    ]
    assert [each.get("/api/team").status_code for each in (old, script)] == [401, 401]
    assert sign_in(site.visitor, "member", "x" * 8).status_code == 201
    link, stale = site.organiser.sign_in_link(), site.organiser.sign_in_link()
    assert [site.browser().get(link).status_code for _ in range(2)] == [303, 403]
    site.wait(days=1)
    assert site.browser().get(stale).status_code == 403


def test_guessing_a_password_is_limited_in_every_replica(site, open_site):
    site.join("member")
    replicas = [site.visitor, open_site(site.folder, site.database_url).visitor]
    assert {sign_in(replicas[n % 2], "member", "guess").status_code for n in range(10)} == {401}
    assert sign_in(site.visitor, "member").status_code == 429
    site.wait(minutes=10)
    assert sign_in(site.visitor, "member").status_code == 201


@pytest.mark.slow
def test_a_class_behind_one_address_meets_no_limit(site, monkeypatch):
    monkeypatch.setattr(accounts, "_hash", lambda password: password)
    monkeypatch.setattr(accounts, "_matches", lambda typed, known: typed == known.password_hash)
    code = site.organiser.invite()
    for number in range(150):
        name = f"student {number}"
        accounts.join(site.contest.course, name, PASSWORD, code, "", "127.0.0.1")
        assert sign_in(site.visitor, name, "a typo").status_code == 401
    assert sign_in(site.visitor, "student 0").status_code == 201


def test_merges_keep_to_the_size_the_total_quota_and_the_deadline(site):
    site.set(team_size=2, total_quota=1)
    host, guest, third = (site.join(name) for name in ("host", "guest", "third"))
    code = host.json("/api/team")["join_code"]
    site.enter(host)
    site.enter(third)
    assert "2 entries" in third.fill("/account", do="merge", code=code).text
    assert guest.fill("/account", do="merge", code=code).status_code == 200
    assert "3 people" in third.fill("/account", do="merge", code=code).text
    site.set(team_size=3, total_quota="")
    site.organiser.set_disqualified("third", True)
    assert "disqualified team cannot" in third.fill("/account", do="merge", code=code).text
    site.organiser.close()
    assert "fixed at the deadline" in guest.fill("/account", do="rename", team="late").text


def test_a_session_changes_nothing_without_its_csrf_token(site):
    browser, other = site.join("member"), site.join("other")
    rename = {"do": "rename", "team": "renamed"}
    for token, headers in (
        ("", {}),
        (other.csrf(), {}),
        (browser.csrf(), {"Sec-Fetch-Site": "cross-site"}),
    ):
        answer = browser.post("/account", data=rename | {"csrf": token}, headers=headers)
        assert answer.status_code == 403
    assert browser.post("/api/submissions", files={"file": site.file()}).status_code == 403
    assert browser.put("/api/finals", json={"entries": []}).status_code == 403
    assert (
        site.browser().post("/signin", data={"name": "member", "password": PASSWORD}).status_code
        == 403
    )
    assert site.admin().post("/admin/upload", files={"file": b"name\nx\n"}).status_code == 403
    assert (browser.json("/api/team")["name"], browser.left()) == ("member", 5)


def test_no_secret_is_stored_or_logged_and_cookies_are_safe(site, caplog):
    caplog.set_level(logging.INFO, "kion")
    site.join("member")
    token, link = sign_in(site.visitor, "member").json()["token"], site.organiser.sign_in_link()
    site.browser(token).get("/api/team")
    with Visitor(site.address) as browser:
        cookie = browser.get(link, headers={"X-Forwarded-Proto": "https"}).headers["set-cookie"]
    assert all(flag in cookie for flag in ("HttpOnly", "SameSite=lax", "Secure"))
    with site.contest.database.read() as session:
        stored = repr([session.execute(t.select()).all() for t in Base.metadata.sorted_tables])
        hashed = session.scalar(select(Account.password_hash).filter_by(name="member"))
    assert hashed.startswith("$argon2id$") and "GET /link 303" in caplog.text
    for secret in (PASSWORD, token, link.partition("=")[2], re.search("=(\\w+)", cookie)[1]):
        assert secret not in stored + caplog.text


def test_what_people_type_stays_text(site):
    markup = "=1+1<script>alert(1)</script>"
    site.set(rules=f"# Rules\n**Be fair.** {markup} [link](javascript:alert(1))", title=markup)
    browser = site.join(f"{markup}\x1b\0\u202e")
    entry = browser.upload(site.file(), f'../{markup[:12]}"ф.csv', note=markup).json()
    admin = site.admin()
    pages = [browser.get(path) for path in ("/", "/leaderboard", "/submissions", "/account")]
    pages += [admin.get(f"/admin/tables/{name}") for name in ("entries", "teams", "people")]
    for page in pages:
        assert "&lt;script&gt;" in page.text and "<script>" not in page.text
        assert "script-src 'self';" in page.headers["content-security-policy"]
    assert "<strong>Be fair.</strong>" in pages[0].text and 'href="javascript' not in pages[0].text
    assert site.visitor.board() == [markup]
    disposition = browser.get(f"/api/submissions/{entry['id']}/file").headers["content-disposition"]
    assert re.fullmatch(r"attachment; filename\*=utf-8''[\w%.]+", disposition, re.ASCII)
    assert not re.search(r'(^|,)"?=', admin.get("/admin/tables/entries.csv").text, re.MULTILINE)
