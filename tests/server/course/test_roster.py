import codecs

import pytest

from kion_kit.errors import KionError
from kion_server.accounts.roster_changes import StoredPerson, compare
from kion_server.admin.course_actions import CourseOrganiser
from tests.server.helpers import PASSWORD, alert_in, forms_in

ROSTER = "Name,Email\nАнна Ли,ann@example.org\nBo Wu,bo@exmaple.org\nCy Oh,cy@example.org\n"
CORRECTED = (
    "Name,Email,Group\nDi Ng,di@example.org,B\nBo Wu,bo@example.org,A\nАнна Ли,ANN@example.org,A\n"
)


def can_join(term, name, code):
    return term.browser().fill("/join", name=name, password=PASSWORD, code=code).status_code == 303


def test_a_corrected_roster_updates_its_people_after_a_preview(term):
    term.roster(ROSTER)
    term.join("bo", term.code_of("Bo Wu"))
    anns_code, cys_code = term.code_of("Анна Ли"), term.code_of("Cy Oh")
    admin, before = term.admin(), term.organiser.table("roster")
    form, file = admin.form("/admin", do="roster"), ("class.csv", CORRECTED.encode())
    asked = admin.post("/admin/upload", data=form, files={"file": file})
    assert alert_in(asked).splitlines()[:2] == [
        "People: 1 added, 2 changed, 1 gone.",
        "Gone: Cy Oh (cy@example.org)",
    ]
    assert "email from bo@exmaple.org to bo@example.org" in alert_in(asked)
    assert term.organiser.table("roster").equals(before)
    assert "roster is saved" in alert_in(admin.post("/admin", data=forms_in(asked.text)[0]))
    assert term.organiser.table("grades")["name", "group", "account"].rows() == [
        ("Анна Ли", "A", None),
        ("Bo Wu", "A", "bo"),
        ("Di Ng", "B", None),
    ]
    assert term.code_of("Анна Ли") == anns_code and not can_join(term, "cy", cys_code)
    statuses = term.organiser.table("invitations")["status"].to_list()
    assert statuses == ["live", "used", "revoked", "live"]
    assert admin.get("/admin/tables/roster.csv").content.startswith(codecs.BOM_UTF8)


def test_nobody_leaves_the_roster_unasked_and_who_returns_has_their_account(term, tmp_path):
    term.roster(ROSTER)
    term.join("cy", term.code_of("Cy Oh"))
    (second_group := tmp_path / "second.csv").write_text("Name,Email\nCy Oh,other@example.org\n")
    with pytest.raises(KionError, match="nobody confirmed"):
        CourseOrganiser(term.course).invite_roster(second_group)
    term.roster(CORRECTED)
    assert "cy" not in term.organiser.table("grades")["account"]
    term.roster(ROSTER)
    CourseOrganiser(term.course).invite_roster(second_group, keep_unlisted=True)
    assert term.organiser.table("roster")["account"].to_list() == [None, None, "cy", None]


def test_a_code_is_reissued_and_an_account_linked_and_unlinked(term):
    term.roster(ROSTER)
    organiser, lost = term.organiser, term.code_of("Cy Oh")
    organiser.revoke_invitation(lost)
    assert organiser.table("roster")["status"][2] == "revoked"
    replaced, live = (organiser.reissue("CY@example.org") for _ in range(2))
    assert [can_join(term, "cy", code) for code in (lost, replaced, live)] == [False, False, True]
    anns_code = term.code_of("Анна Ли")
    term.join("walk-in")
    organiser.link_account("Анна Ли", "walk-in")
    assert not can_join(term, "second", anns_code)
    for refused, cause in (
        (lambda: organiser.reissue("cy@example.org"), "has the account cy"),
        (lambda: organiser.link_account("Bo Wu", "cy"), "is the account of Cy Oh"),
        (lambda: organiser.link_account("Cy Oh", "walk-in"), "Unlink that one first"),
        (lambda: organiser.link_account("Bo Wu", "organiser"), "not a participant"),
        (lambda: organiser.reissue("nobody"), "Nobody on the roster"),
    ):
        with pytest.raises(KionError, match=cause):
            refused()
    organiser.unlink_account("cy@example.org")
    assert organiser.table("roster")["account", "status"].rows() == [
        ("walk-in", "joined"),
        (None, "invited"),
        (None, "invited"),
        ("cy", "not on the roster"),
    ]


def person(name, **keys):
    return {"name": name} | {column.replace("_", " "): text for column, text in keys.items()}


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        # A spreadsheet dropped the leading zeros, and the surname changed.
        ([person("A B", student_id="00731")], [person("A C", student_id="731")], (0, 1, 0)),
        # The number finds the person whose email and name both changed.
        ([person("A", email="a@x", id="731")], [person("B", email="b@x", id="731")], (0, 1, 0)),
        # A namesake with another email and another number is someone else.
        ([person("A", email="a@x", id="731")], [person("A", email="b@x", id="732")], (1, 0, 1)),
        # An id that only counts the rows must not hand the first account to the second person.
        ([person("A", id="1"), person("B", id="2")], [person("B", id="1")], (0, 1, 1)),
        ([person("A", id="-")], [person("A", id="-"), person("B", id="-")], (1, 0, 0)),
        ([person("Пётр Ким")], [person("ким петр", group="A")], (0, 1, 0)),
    ],
)
def test_people_are_matched_by_email_number_or_name(old, new, counts):
    changes = compare([StoredPerson(n, fields, True, False) for n, fields in enumerate(old)], new)
    assert (len(changes.added), len(changes.changed), len(changes.gone)) == counts
    assert [each.fields["name"] for each in changes.gone] == ["A"] * counts[2]


def test_of_a_person_whom_format_1_listed_twice_the_row_with_the_account_stays():
    rows = [person("A", email="a@x"), person("A", email="a@x", group="1")]
    stored = [StoredPerson(n, fields, n == 0, False) for n, fields in enumerate(rows)]
    assert compare(stored, rows[1:]).gone == stored[1:]


def test_an_email_on_two_rows_is_refused(term):
    with pytest.raises(KionError, match=r"Two rows of the roster have bo@exmaple\.org"):
        term.roster(f"{ROSTER}Bob Wu,BO@exmaple.org\n")
    assert term.organiser.table("roster").is_empty()


def test_a_signed_in_person_makes_no_second_account_and_a_dead_link_shows_no_form(term):
    member = term.join("member")
    assert member.get("/join").headers["location"] == "/account"
    again = member.fill("/join", name="twin", password=PASSWORD, code=term.organiser.invite())
    assert "need no second account" in alert_in(again)
    link = term.organiser.reset_link("member")
    assert 'name="password"' in term.visitor.get(link).text
    term.wait(days=3)
    dead = term.visitor.get(link)
    assert dead.status_code == 403 and 'name="password"' not in dead.text
