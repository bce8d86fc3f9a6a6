"""Drafts, shared accounts, assistants, backups and memory."""

import shutil
import time
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from fastapi.routing import iter_route_contexts

from kion_kit.errors import KionError
from kion_kit.split import SplitOptions, split
from kion_server.contest import Contest
from kion_server.course import RESERVED_NAMES
from kion_server.organiser import Organiser, restore
from kion_server.web import app
from tests.platforms import is_private
from tests.server.helpers import PASSWORD, alert_in, forms_in


def routes(application):
    found = iter_route_contexts(application.routes)
    return [(method, route.path) for route in found for method in sorted(route.methods or ())]


def test_a_draft_looks_like_no_contest_except_to_an_organiser(term):
    draft, member, admin = term.draft("hw1"), term.join("member"), term.admin()
    script = term.browser(draft.organiser.add_team("early"))
    assert "Open to participants" in admin.get("/hw1/admin").text
    assert "Draft" in admin.get("/admin").text
    paths = [
        ("GET", ""),
        ("GET", "/static/site.css"),
        *routes(app.create_app(term.course).contests),
    ]
    for client in (term.visitor, member, script):
        assert "hw1" not in client.get("/").text
        for method, template in paths:
            path = template.replace("{entry_id}", "1").replace("{name}", "users.csv")
            ours, unknown = (client.request(method, f"/{name}{path}") for name in ("hw1", "hw9"))
            assert (ours.status_code, ours.text) == (404, unknown.text), path
    assert "hw1 is open" in alert_in(admin.fill("/hw1/admin", do="open"))
    assert 'href="/hw1/"' in term.visitor.get("/").text
    assert term.visitor.get("/hw1").headers["location"] == "/hw1/"
    assert not draft.organiser.open().changed


def test_a_folder_that_is_split_again_is_a_new_draft(term):
    first = term.add("hw1")
    first.enter(first.team("red"))
    shutil.rmtree(first.folder)
    assert term.visitor.get("/hw1/").status_code == 404
    second = term.draft("hw1")
    assert term.visitor.get("/hw1/").status_code == 404
    second.organiser.open()
    assert second.visitor.board() == []


def test_one_session_and_one_token_work_in_contests_with_their_own_teams_and_quotas(term):
    hw1, hw2 = term.add("hw1"), term.add("hw2")
    hw1.set(daily_quota=2)
    ann, bo = term.join("Ann"), hw2.join("Bo")
    login = {"name": "Ann", "password": PASSWORD}
    script = term.browser(term.visitor.post("/api/tokens", json=login).json()["token"])
    code = hw1.as_seen_by(ann).json("/api/team")["join_code"]
    hw1.as_seen_by(bo).fill("/account", do="merge", code=code)
    hw1.enter(hw1.as_seen_by(script), 0.5)
    hw2.enter(hw2.as_seen_by(bo), 0.2)
    teams = [each.as_seen_by(script).json("/api/team") for each in (hw1, hw2)]
    assert [(t["members"], t["attempts_left"]) for t in teams] == [(["Ann", "Bo"], 1), (["Ann"], 5)]
    assert (hw1.visitor.board(), hw2.visitor.board()) == (["Ann"], ["Bo"])
    assert hw2.as_seen_by(script).get("/api/submissions/1/file").status_code == 404
    wrong = hw2.as_seen_by(ann).fill("/account", do="password", old="wrong", new="x" * 9)
    assert "password is wrong" in alert_in(wrong)
    hw2.as_seen_by(ann).fill("/signout")
    assert ann.get("/hw1/api/team").status_code == 401


def test_one_contests_reveal_shows_nothing_of_another(term):
    hw1, hw2, ann = term.add("hw1"), term.add("hw2"), term.join("Ann")
    for contest in (hw1, hw2):
        contest.enter(contest.as_seen_by(ann), 0.5, 0.5)
    hw1.reveal()
    assert hw1.visitor.board("private") == ["Ann"]
    assert ann.get("/hw2/api/leaderboard?board=private").status_code == 403
    assert ann.json("/hw2/api/submissions")[0]["private_score"] is None


def test_a_team_of_one_gets_a_free_name_and_baselines_may_repeat_theirs(term, tmp_path):
    hw1, hw2 = term.add("hw1"), term.add("hw2")
    hw1.as_seen_by(term.join("Bo")).fill("/account", do="rename", team="Ann")
    assert term.join("Ann").json("/hw1/api/team")["name"] == "Ann 2"
    for contest in (hw1, hw2):
        (tmp_path / "popular.csv").write_bytes(contest.file(0.1))
        contest.organiser.post_baseline("popular", tmp_path / "popular.csv")
        assert contest.visitor.board("public", "team", "baseline") == [("popular", True)]
    with pytest.raises(KionError, match="is taken"):
        hw2.organiser.add_team("Bo")
    assert hw2.organiser.table("teams")["team"].to_list() == ["popular"]


def test_an_assistant_acts_under_their_own_name_until_removed(term):
    hw1, assistant = term.add("hw1"), term.browser()
    assistant.fill(term.organiser.add_assistant("Vera"), password=PASSWORD)
    assistant.fill("/hw1/admin", do="close")
    assert hw1.organiser.table("audit")["actor", "action"].rows() == [("Vera", "set")]
    assert term.organiser.table("roster").is_empty()
    with pytest.raises(KionError, match="not an assistant"):
        term.organiser.remove_assistant("organiser")
    term.organiser.remove_assistant("vera")
    term.join("student")
    assert assistant.get("/hw1/admin").status_code == 303


def test_only_an_organiser_reaches_the_courses_admin_routes(term):
    member, asked = term.join("member"), routes(app.create_app(term.course))
    assert {path.split("/")[1] for _, path in asked} - {""} <= set(RESERVED_NAMES)
    for method, template in asked:
        if template.startswith("/admin"):
            for client, refusal in ((term.visitor, 303), (member, 403)):
                path, form = template.replace("{name}", "grades"), {"csrf": client.csrf()}
                assert client.request(method, path, data=form).status_code == refusal, path


def test_an_idle_contest_holds_no_labels(open_term, term, monkeypatch):
    token = term.add("hw1").organiser.add_team("red")
    monkeypatch.setattr(app, "IDLE_CHECK_SECONDS", 0.01)
    restarted = open_term(term.folder, term.database_url)["hw1"]
    assert restarted.contest._scorer is None
    restarted.enter(red := restarted.browser(token), 0.1)
    assert restarted.contest._scorer is not None
    restarted.wait(minutes=10)
    for _ in range(3000):
        if restarted.contest._scorer is None:
            break
        time.sleep(0.01)
    assert restarted.contest._scorer is None
    restarted.enter(red, 0.2)


def test_a_visitors_board_does_not_read_the_courses_database(term, monkeypatch):
    board = f"{term.draft('hw1').address}/api/leaderboard"
    with Contest(term.folder / "hw1", term.database_url) as in_another_process:
        Organiser(in_another_process).open()
    assert term.visitor.get(board).status_code == 200
    monkeypatch.setattr(term.course.database, "connect", None)
    assert term.visitor.get(board).status_code == 200


def test_one_backup_holds_the_course(term, open_term, tmp_path, request):
    hw1, ann = term.add("hw1"), term.join("Ann")
    term.draft("hw2").set(title="Second")
    hw1.set(points="0.1: 5")
    hw1.enter(hw1.as_seen_by(ann), 0.5, 0.5)
    hw1.reveal()
    assert "whole course" in hw1.organiser.back_up(tmp_path / "all.zip").message
    url = term.database_url and request.getfixturevalue("postgres")()
    restore(tmp_path / "all.zip", tmp_path / "restored", url, "test")
    assert is_private(tmp_path / "restored" / "hw2" / "hidden")
    copy = open_term(tmp_path / "restored", url)
    copy.now, again = term.now, copy.browser()
    again.fill("/signin", name="Ann", password=PASSWORD)
    assert again.get("/hw1/api/submissions/1/file").content == hw1.file(0.5, 0.5)
    assert copy.organiser.table("grades")["account", "hw1"].rows() == [("Ann", 5)]
    assert (again.get("/hw2/").status_code, copy["hw2"].contest.title) == (404, "Second")
    assert copy["hw1"].enter(copy["hw1"].as_seen_by(copy.join("Bo")))["id"] == 2


def test_a_served_folder_cannot_change_its_accounts_by_being_moved(term, folder, tmp_path):
    shutil.copytree(term.add("hw1").folder, tmp_path / "out")
    Contest(folder).close()
    shutil.move(folder, term.folder / "moved")
    with pytest.raises(KionError, match="first used outside this course"):
        term["moved"]
    assert "first used outside" in term.admin().get("/admin").text
    assert term.visitor.get("/").status_code == 200
    with pytest.raises(KionError, match=r"belongs to a course|different contests"):
        Contest(tmp_path / "out")


@pytest.fixture
def from_one_log(term, log):
    """The second release holds the week that the first contest's public board hides."""
    split(log, term.folder / "early", SplitOptions(end=datetime(2024, 1, 22)))
    split(log, term.folder / "late")
    return term["early"], term["late"]


def test_a_release_with_the_answers_of_an_unclosed_contest_is_not_opened(term, from_one_log):
    early, late = from_one_log
    for _ in ("a draft", "running"):
        with pytest.raises(KionError, match=r"late holds \d\d% of the answers to early"):
            late.organiser.open()
        early.organiser.open()
    early.set(deadline="2030-05-02 00:00Z")
    with pytest.raises(KionError, match="Nothing was opened"):
        late.organiser.open()
    late.set(opens_at="2030-05-02 00:00Z")
    late.organiser.open()
    early.team("red")
    for leaking in (
        lambda: late.set(opens_at=""),
        lambda: early.set(deadline="2030-05-03 00:00Z"),
        lambda: early.organiser.extend("red", "2030-05-03 00:00Z"),
    ):
        with pytest.raises(KionError, match="answers to early"):
            leaking()
    asked = term.admin().fill("/early/admin", do="extend", who="red", until="2030-05-03 00:00Z")
    assert "confirmed" in forms_in(asked.text)[0]


def test_a_contest_whose_answers_are_out_already_is_not_opened(term, log):
    split(log, term.folder / "late", SplitOptions(holdout=True))
    term["late"].organiser.open()
    term["late"].organiser.close()
    split(log, term.folder / "again", SplitOptions(holdout=True))
    with pytest.raises(KionError, match="answers to again"):
        term["again"].organiser.open()


def test_contests_from_different_users_of_one_log_open_together(term, kion, log):
    for name, *options in (("a", "1/2", "--end", "2024-01-22"), ("b", "2/2")):
        assert (
            kion("split", log, "--out", term.folder / name, "--user-part", *options).returncode == 0
        )
    assert all(term[name].organiser.open().changed for name in "ba")


def test_a_leak_is_found_where_most_users_have_most_items(term, tmp_path):
    random = np.random.default_rng(0)
    users, items = np.nonzero(random.random((300, 20)) < 0.9)
    pl.DataFrame({"user_id": users, "item_id": items}).write_csv(log := tmp_path / "dense.csv")
    for name in "ab":
        split(
            log,
            term.folder / name,
            SplitOptions(holdout=True, hide_share=0.5 if name == "a" else 0.1),
        )
    with pytest.raises(KionError, match="answers to a"):
        term["b"].organiser.open()


def test_a_log_becomes_a_course_from_the_terminal(kion, log, tmp_path):
    course = tmp_path / "course"
    for command in (
        ("admin", "new-course", course, "--title", "Autumn"),
        ("split", log, "--out", course / "hw1"),
        ("admin", "post-baselines", course / "hw1", "--models", "plain-popular,popular"),
        ("admin", "settings", course / "hw1", "points=Plain-Popular: 4"),
        ("admin", "open", course / "hw1"),
        ("admin", "add-assistant", course, "Vera"),
        ("admin", "remove-assistant", course / "hw1", "Vera"),
        ("admin", "export", course, "grades", "--out", tmp_path / "grades.xlsx"),
    ):
        done = kion(*command)
        assert done.returncode == 0, done.stderr
    assert "Autumn" in kion("admin", "settings", course).stdout
    assert "plain-popular" in kion("admin", "show", course / "hw1", "public").stdout
    shutil.copytree(course / "hw1", course / "admin")
    for command, cause in (
        (("admin", "new-course", course), "is a course already"),
        (("admin", "new-course", tmp_path), "holds other files"),
        (("admin", "close", course), "this is for one contest"),
        (("admin", "show", course, "public"), "belongs to a contest"),
        (("admin", "open", course / "admin"), "Rename the folder"),
        (("admin", "settings", course / "hw1", "open_signup=yes"), "on the course"),
        (("admin", "post-baselines", course / "hw1", "--models", "poplar"), "poplar"),
        (("admin", "backup", course, "--out", course / "hw1/release/all.zip"), "somewhere else"),
        (("serve", course / "hw1", "--port", 0), "is part of a course"),
    ):
        done = kion(*command)
        assert done.returncode == 1 and cause in done.stderr, done.stderr


def test_the_client_signs_in_to_a_contest_and_is_told_when_it_names_the_course(term, kion):
    hw1 = term.add("hw1")
    token = hw1.organiser.add_team("red")
    assert "address of a course" in kion("leaderboard", "--server", term.address).stderr
    assert kion("login", f"{hw1.address}/leaderboard", "--token", token).returncode == 0
    sample = hw1.folder / "release" / "sample_submission.csv"
    assert kion("submit", sample, "--yes").stdout.startswith("Entry 1")
