"""Grading rules, the gradebook and extensions."""

import io
import zipfile

import polars as pl
import pytest

from kion_kit.errors import KionError
from kion_server.admin.spreadsheets import as_xlsx
from kion_server.policy.settings import ContestSettings
from tests.server.helpers import alert_in
from tests.server.web.reading import text_of


def rule(**typed):
    return ContestSettings().changed(typed).grading_rule


def test_a_baseline_must_be_beaten_and_a_score_reached():
    graded = rule(points="popular: 4; 0,25 : 0.1;", rank_points="2–3: 0,2; 1: 1")
    scores_and_ranks = [(0.1, 9), (0.2, 4), (0.25, 3), (0.3, 1)]
    points = [graded.points(*each, {"popular": 0.1}) for each in scores_and_ranks]
    assert (points, graded.most_points) == ([0, 4, 4.3, 5.1], 5.1)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ({"points": "popular 4"}, "a colon and points"),
        ({"points": "popular: nan"}, "a colon and points"),
        ({"points": "12: 3"}, "no score is above 1"),
        ({"points": "a: 1; A: 2"}, "twice"),
        ({"rank_points": "1-3: 2; 3-5: 1"}, "overlap"),
        ({"rank_points": "5-2: 1"}, "not a rank or a range"),
        ({"daily_quota": "many"}, "daily_quota: write a whole number"),
        ({"team_size": "0"}, "must be at least 1"),
        ({"deadline": "2030-02-30 12:00Z"}, "not a date and time that exists"),
    ],
)
def test_a_setting_that_cannot_be_read_is_refused_in_plain_words(typed, cause):
    with pytest.raises(KionError, match=cause):
        rule(**typed)


def test_times_are_handed_back_as_they_were_given(site):
    site.set(deadline="2030-05-31 23:59 Europe/Moscow", daily_quota=1)
    assert site.organiser.settings().as_typed()["deadline"] == "2030-05-31 23:59+03:00"
    assert site.visitor.json("/api/contest")["deadline"] == "2030-05-31T20:59:00Z"
    site.enter(team := site.team("red"))
    assert team.upload(site.file(0.5)).json()["detail"].endswith("after 2030-05-02 00:00 UTC.")
    site.wait(microseconds=5)
    site.organiser.close()
    assert site.organiser.settings().as_typed()["deadline"] == "2030-05-01 12:00:01 UTC"


def test_equal_scores_get_equal_points_and_students_see_only_their_own(term):
    hw1 = term.add("hw1")
    hw1.enter(hw1.team("popular", baseline=True), 0.2, 0.2)
    with pytest.raises(KionError, match="no baseline 'poplar'"):
        hw1.set(points="poplar: 4")
    hw1.set(points="popular: 4", rank_points="1: 3; 2: 2; 3: 1")
    students = {name: hw1.as_seen_by(term.join(name)) for name in ("Ann", "Bob", "Cyd", "Dee")}
    for variant, (student, quality) in enumerate(
        zip(students.values(), (0.6, 0.6, 0.2, 0.9), strict=True)
    ):
        hw1.enter(student, 0.5, quality, variant=variant)
    hw1.organiser.set_disqualified("Dee", True)
    assert "cannot change its name" in alert_in(
        students["Dee"].fill("/account", do="rename", team="x")
    )
    assert "passing now" in students["Cyd"].get("/").text
    people = hw1.organiser.table("people")["private_rank", "entries", "provisional"]
    assert people.rows() == [(1, 1, True), (1, 1, True), (3, 1, True), (None, 1, True)]
    assert term.organiser.table("grades")["hw1"].to_list() == [None] * 4
    hw1.reveal()
    assert term.organiser.table("grades")["hw1", "total", "remarks"].rows() == [
        (7, 7, None),
        (7, 7, None),
        (1, 1, None),
        (0, 0, "hw1: disqualified"),
    ]
    assert "not passed" in students["Cyd"].get("/").text
    own = text_of(students["Cyd"].get(f"{term.address}/grades").text)
    assert "hw1 1 7 Total 1" in own and "Ann" not in own
    hw1.organiser.set_void(1, True)
    assert term.organiser.table("grades")["hw1", "total"].row(0) == (None, None)


def test_an_extension_keeps_one_team_running_and_the_reveal_waiting(term):
    hw1 = term.add("hw1")
    term.roster("Name,Email\nAnn Lee,ann@example.org\n")
    ann, bo = (
        hw1.as_seen_by(term.join(*each)) for each in (("ann", term.code_of("Ann Lee")), ["bo"])
    )
    with pytest.raises(KionError, match="none to extend"):
        hw1.organiser.extend("ann", "2030-05-04 00:00Z")
    hw1.set(deadline="2030-05-02 00:00Z")
    hw1.organiser.extend("ann@example.org", "2030-05-04 00:00Z")
    code = bo.json("/api/team")["join_code"]
    hw1.wait(days=1)
    assert [each.json("/api/contest")["phase"] for each in (ann, bo)] == ["running", "closed"]
    assert "2030-05-04" in ann.get(f"{term.address}/").text
    assert bo.upload(hw1.file(0.5)).status_code == 403
    entries = [hw1.enter(ann, quality)["id"] for quality in (0.1, 0.2, 0.3)]
    assert not hw1.organiser.prune().changed
    assert ann.fill("/submissions", do="pick", entry=entries[0], picked="on").status_code == 200
    assert "fixed at the deadline" in alert_in(ann.fill("/account", do="merge", code=code))
    with pytest.raises(KionError, match="extension until 2030-05-04 00:00 UTC"):
        hw1.organiser.reveal()
    hw1.wait(days=2)
    assert ann.upload(hw1.file(0.5)).status_code == 403
    hw1.organiser.reveal()
    assert hw1.visitor.board("private") == ["ann"]


def test_an_extension_is_taken_back_and_is_not_handed_on_by_a_merge(site):
    site.set(deadline="2030-05-02 00:00Z")
    host, guest = site.join("host"), site.join("guest")
    site.team("other")
    for name in ("host", "other"):
        site.organiser.extend(name, "2030-05-04 00:00Z")
    site.organiser.extend("other", "")
    merged = guest.fill("/account", do="merge", code=host.json("/api/team")["join_code"])
    assert "earlier of your two deadlines" in alert_in(merged)
    site.wait(days=1)
    assert site.organiser.reveal().changed


def test_a_workbook_holds_text_as_text():
    texts = ["=1+1", "{=1+1}", "https://example.org", "Анна", "007"]
    frame = pl.DataFrame(
        {"=name": texts, "points": [1.5, None, 0, 2, 3], "empty": [None] * 5}, strict=False
    )
    content = as_xlsx(frame)
    assert pl.read_excel(content)["=name", "points"].equals(frame["=name", "points"])
    sheet = zipfile.ZipFile(io.BytesIO(content)).read("xl/worksheets/sheet1.xml")
    assert b"<f" not in sheet and b"hyperlink" not in sheet
