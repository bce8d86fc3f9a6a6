"""What users of other contest platforms report, one test for each."""

import errno
import io
import re
import zipfile
from concurrent.futures import ThreadPoolExecutor
from html import unescape

import polars as pl
import pytest

from kion_kit.hidden import read_labels, write_labels
from kion_server import submitting
from kion_server.organiser import restore
from kion_server.web.app import SLOTS
from tests.platforms import is_private
from tests.server.helpers import forms_in


def test_an_entry_is_on_the_board_when_its_upload_returns(site):
    assert site.visitor.board() == []
    entry = site.enter(site.team("red"), 0.5)
    assert site.visitor.board("public", "score") == [(entry["public_score"],)]


@pytest.mark.parametrize(
    ("step", "fault", "status", "cause"),
    [
        ("sync", OSError(errno.ENOSPC, "No space left"), 507, "disk is full"),
        ("sync", OSError(errno.EIO, "I/O error", "/srv/private"), 503, "storage failed"),
        ("contest_row", RuntimeError("after the entry was added"), 500, "Internal"),
    ],
)
def test_a_server_fault_costs_no_attempt(site, monkeypatch, step, fault, status, cause):
    def fail(*_):
        raise fault

    team = site.team("red")
    with monkeypatch.context() as patch:
        patch.setattr(submitting, step, fail)
        answer = site.browser(team.token).upload(site.file())
    assert answer.status_code == status
    assert cause in answer.text and "/srv" not in answer.text
    assert (team.left(), site.stored_files()) == (5, 0)
    site.enter(team)


def test_one_team_can_be_given_more_attempts(site):
    site.set(daily_quota=1, total_quota=1)
    red, blue = site.team("red"), site.team("blue")
    site.organiser.grant("Red", 2)
    assert (red.left(), blue.left()) == (3, 1)
    statuses = [red.upload(site.file(variant=n)).status_code for n in range(4)]
    assert statuses == [201, 201, 201, 429]


def test_scoring_again_changes_no_count_id_or_time(site):
    assert "again: 0." in site.organiser.rescore().message
    team = site.team("red")
    site.enter(team, 0.5)
    before = team.json("/api/submissions"), team.left()
    site.wait(hours=1)
    assert "again: 1." in site.organiser.rescore().message
    assert (team.json("/api/submissions"), team.left()) == before


def test_refused_files_have_a_rate_limit_of_their_own(site):
    site.set(refusal_limit=3)
    red, blue = site.team("red"), site.team("blue")
    assert [red.upload(b"junk").status_code for _ in range(4)] == [422, 422, 422, 429]
    assert blue.upload(b"junk").status_code == 422
    site.wait(minutes=10)
    site.enter(red)
    assert red.left() == 4


@pytest.mark.parametrize("status", [200, 429, 403], ids=["repeated", "over quota", "late"])
def test_uploads_that_make_no_entry_have_a_rate_limit(site, open_site, status):
    site.set(daily_quota=1, repeat_limit=3)
    red, blue = site.team("red"), site.team("blue")
    first = site.enter(red)
    site.enter(blue)
    if status == 403:
        site.organiser.close()
    answers = [red.upload(site.file(variant=int(status != 200))) for _ in range(3)]
    assert [(each.status_code, "Too many" in each.text) for each in answers] == [
        (status, False)
    ] * 3
    stopped = open_site(site.folder, site.database_url).browser(red.token).upload(site.file())
    assert stopped.status_code == 429 and "Too many repeated" in stopped.text
    assert 600 <= int(stopped.headers["retry-after"]) <= 602
    assert blue.upload(site.file()).status_code == 200
    site.wait(minutes=10)
    again = red.upload(site.file())
    assert (again.status_code, again.json()["id"], site.stored_files()) == (200, first["id"], 2)


def test_repeats_that_are_sent_at_once_cannot_pass_the_limit_together(site):
    site.set(repeat_limit=2)
    site.enter(team := site.team("red"))
    with ThreadPoolExecutor(20) as pool:
        statuses = list(pool.map(lambda file: team.upload(file).status_code, [site.file()] * 20))
    # Those that are being scored when the limit is reached still get their answer.
    assert 2 <= statuses.count(200) <= 1 + SLOTS["scoring"] and set(statuses) == {200, 429}


def test_a_deadline_carries_a_zone_and_saving_the_form_never_moves_it(site):
    admin = site.admin()
    refused = admin.fill("/admin", do="settings", deadline="2030-05-31")
    assert refused.status_code == 422 and "zone" in refused.text
    page = admin.fill("/admin", do="settings", deadline="2030-05-31 23:59 Europe/Moscow").text
    for zone in ("Asia/Tokyo", "America/New_York", "UTC"):
        shown = unescape(re.search(r'name="deadline" value="([^"]+)"', page)[1])
        page = admin.fill("/admin", do="settings", deadline=shown, timezone=zone).text
        assert site.visitor.json("/api/contest")["deadline"] == "2030-05-31T20:59:00Z"
    assert '<time datetime="2030-05-31T20:59:00+00:00" data-style="left">' in page
    open_form = dict(re.findall(r'name="([\w-]+)" value="([^"]*)"', page))
    site.set(deadline="2030-06-07 12:00Z")
    admin.fill("/admin", **open_form | {"do": "settings", "daily_quota": "7"})
    saved = site.visitor.json("/api/contest")
    assert (saved["deadline"], saved["daily_quota"]) == ("2030-06-07T12:00:00Z", 7)


def test_a_form_left_open_keeps_the_rules_that_were_set_meanwhile(site):
    site.set(rules="First\nrules")
    admin = site.admin()
    open_form = dict(re.findall(r'name="([\w-]+)" value="([^"]*)"', admin.get("/admin").text))
    site.set(rules="Later rules")
    for sent, status in (("First\r\nrules", 200), ("Edited", 409)):
        page = admin.fill("/admin", **open_form | {"do": "settings", "rules": sent})
        assert (page.status_code, site.contest.state().settings.rules) == (status, "Later rules")
    assert ">Edited</textarea>" in page.text
    admin.post("/admin", data=forms_in(page.text)[0] | {"rules": "Edited"})
    assert site.contest.state().settings.rules == "Edited"


def test_no_hidden_score_or_reference_file_is_shown(site):
    team = site.team("red")
    entry = site.enter(team, 0.5, 0.5)
    assert (entry["private_score"], entry["groups"]) == (None, None)
    for board in ("private", "sandbox"):
        assert team.get(f"/api/leaderboard?board={board}").status_code == 403
    tables = ["interactions.csv", "items.csv", "sample_submission.csv", "users.csv"]
    assert [file["name"] for file in team.json("/api/data")] == ["competition.toml", *tables]


def test_a_later_equal_score_does_not_take_first_place(site, monkeypatch):
    late, early = site.team("late"), site.team("early")
    site.enter(early, 0.5)
    header, *rows = site.file(0.5).splitlines(keepends=True)
    site.wait(seconds=1)
    late.upload(header + b"".join(reversed(rows)))
    site.enter(early, 0.5, variant=1)
    assert site.organiser.table("entries")["public_score"].n_unique() == 1
    assert site.visitor.board("public", "team", "entry_id")[0] == ("early", 1)
    # A lead counts even where it is too small to show.
    exact = submitting.score_columns

    def a_hair_better(*arguments):
        columns = exact(*arguments)
        return columns | {"public_score": columns["public_score"] + 1e-9}

    monkeypatch.setattr(submitting, "score_columns", a_hair_better)
    site.enter(late, 0.5, variant=2)
    site.enter(early, 0.5, variant=2)
    assert site.visitor.board("public", "team", "entry_id") == [("late", 4), ("early", 5)]


def test_changed_labels_leave_no_old_score_up(site, open_site):
    site.enter(site.team("red"), 0.9, 0.1)
    site.enter(site.team("blue"), 0.1, 0.9)
    labels = read_labels(site.folder)
    write_labels(site.folder, {"public": labels["private"], "private": labels["public"]})
    assert site.visitor.board() == ["red", "blue"]
    restarted = open_site(site.folder, site.database_url)
    assert restarted.visitor.board() == site.visitor.board() == ["blue", "red"]
    # The first process still held the old labels.
    assert site.enter(site.team("green"), 0.1, 0.9)["public_score"] == pytest.approx(
        site.visitor.board("public", "score")[0][0]
    )
    assert site.organiser.table("audit").filter(pl.col("action") == "rescore").height == 1


def test_a_zip_made_on_macos_is_scored(site):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("work/final/submission.csv", site.file(0.5))
        archive.writestr("__MACOSX/work/final/._submission.csv", b"\0\5\26\7")
        archive.writestr("work/.DS_Store", b"\0\0\0\1Bud1")
    zipped = site.team("red").upload(packed.getvalue(), "Archive.zip").json()
    assert zipped["public_score"] == site.enter(site.team("blue"), 0.5)["public_score"]


def test_the_command_fails_over_quota_with_the_reason_and_the_remedy(site, kion, tmp_path):
    site.set(daily_quota=1)
    site.enter(team := site.team("red"))
    (path := tmp_path / "second.csv").write_bytes(site.file(0.5))
    kion("login", site.address, "--token", team.token)
    done = kion("submit", path)
    assert (done.returncode, done.stdout) == (1, "")
    assert "attempts for today" in done.stderr and "again after 2030-05-02 00:00" in done.stderr


def test_an_outage_loses_nothing_that_was_backed_up(site, open_site, tmp_path):
    team = site.team("red")
    entry = site.enter(team, 0.5)
    site.organiser.back_up(backup := tmp_path / "backup.zip")
    restore(backup, out := tmp_path / "restored", None, "test")
    restored = open_site(out)
    again = restored.browser(team.token)
    assert restored.visitor.json("/api/leaderboard") == site.visitor.json("/api/leaderboard")
    assert again.get(f"/api/submissions/{entry['id']}/file").content == site.file(0.5)
    assert (again.left(), restored.enter(again, 0.6)["id"]) == (4, entry["id"] + 1)
    for private in (backup, out / "hidden", out / "server", *out.glob("hidden/*")):
        assert is_private(private)


def test_a_team_shares_one_quota_and_keeps_it_through_a_merge(site):
    host, guest = site.join("host"), site.join("guest")
    for variant in range(2):
        site.enter(host, 0.2, variant=variant)
        site.enter(guest, 0.8, variant=variant)
    site.organiser.grant("guest", 1)
    guest.fill("/account", do="merge", code=host.json("/api/team")["join_code"])
    assert (host.left(), guest.left()) == (2, 2)
    assert site.visitor.board("public", "team", "entries") == [("host", 4)]
    assert host.upload(site.file(0.8)).status_code == 200
    site.enter(guest, 0.3)
    assert host.left() == 1
