"""A whole term in Chromium, from a roster to a gradebook that is checked cell by cell."""

import csv
import json
import shutil
from fractions import Fraction

import polars as pl
import pytest
from playwright.sync_api import expect

from tests.server.helpers import PASSWORD
from tests.server.web.conftest import open_page  # noqa: F401
from tests.server.web.test_browser import click

pytestmark = pytest.mark.slow

EMAILS = {
    "Анна Ли": "ann@example.org",
    "Bo Wu": "bo@example.org",
    "Cy Oh": "cy@example.org",
    "Di Ng": "di@example.org",
    "Ed Absent": "ed@example.org",
}
FIRST_ROSTER = {**EMAILS, "Bo Wu": "bo@exmaple.org", "Fay Left": "fay@example.org"}
del FIRST_ROSTER["Di Ng"]
SCORE_TO_REACH = "0.5"
POINTS = {"baseline": 4, "score": 2.5, "ranks": {1: 3, 2: 1, 3: 1}}


@pytest.fixture
def database_url():
    return None


@pytest.fixture
def site(term):
    return term


def private_map(folder, file):
    """MAP@10 from its definition, in exact fractions, with none of the server's code."""
    labels = pl.read_parquet(folder / "hidden" / "labels.parquet").filter(board="private")
    lists = {
        int(user): json.loads(items)
        for user, items in [*csv.reader(file.decode().splitlines())][1:]
    }
    precisions = []
    for user, relevant in labels.group_by("user_id").agg("item_id").iter_rows():
        ranks = [rank for rank, item in enumerate(lists[user], 1) if item in relevant]
        precisions.append(sum(Fraction(hits, r) for hits, r in enumerate(ranks, 1)) / len(relevant))
    return sum(map(Fraction, precisions)) / len(precisions)


def expected_points(folder, baseline, finals):
    """`finals` has the one file that counts for each team, which is a tuple of its members."""
    scores = {team: private_map(folder, file) for team, file in finals.items()}
    points = dict.fromkeys(EMAILS, 0)
    for team, score in scores.items():
        rank = 1 + sum(other > score for other in scores.values())
        earned = POINTS["ranks"].get(rank, 0)
        earned += POINTS["baseline"] * (score > private_map(folder, baseline))
        earned += POINTS["score"] * (score >= Fraction(SCORE_TO_REACH))
        points |= dict.fromkeys(team, earned)
    return points


def as_file(content, name="file.csv"):
    return {"name": name, "mimeType": "text/csv", "buffer": content}


def send_form(page, action, **fields):
    form = page.locator(f"form:has([name=do][value={action}])")
    for name, value in fields.items():
        field = form.locator(f"[name={name}]")
        field.set_input_files(as_file(value)) if name == "file" else field.fill(value)
    with page.expect_navigation():
        form.locator("button").click()
    expect(page.locator("main > .alert.bad")).to_have_count(0)


def table_on(page):
    header, *rows = page.locator("table tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent.trim()))"
    )
    return [dict(zip(header, row, strict=True)) for row in rows]


def test_three_contests_go_from_a_roster_to_the_gradebook(term, open_page):  # noqa: F811
    organiser, students, baselines = open_page(), {}, {}

    def upload_roster(emails):
        organiser.goto("/admin")
        rows = ["Name,Email", *(f"{name},{email}" for name, email in emails.items())]
        send_form(organiser, "roster", file="\n".join(rows).encode())

    def join(*names):
        organiser.goto("/admin/tables/roster")
        codes = {row["name"]: row["code"] for row in table_on(organiser)}
        for name in names:
            students[name] = page = open_page(viewport={"width": 390, "height": 800})
            page.goto(f"/join?code={codes[name]}")
            page.locator("[name=name]").fill(name.split()[0])
            page.locator("[name=password]").fill(PASSWORD)
            click(page, "Create account")
            page.wait_for_url(f"{term.address}/")

    def start(name, deadline):
        shutil.copytree(term.splits / name, term.folder / name)
        organiser.goto("/admin")
        click(organiser, name, "link")
        baselines[name] = term[name].file(0.2, 0.2)
        send_form(organiser, "baseline", name="popular", file=baselines[name])
        points = f"popular: {POINTS['baseline']}; {SCORE_TO_REACH}: {POINTS['score']}"
        send_form(
            organiser, "settings", deadline=deadline, points=points, rank_points="1: 3; 2-3: 1"
        )
        send_form(organiser, "open")

    def enter(student, name, quality, verdict="Public score", **options):
        page, file = students[student], term[name].file(quality, quality, **options)
        page.goto("/")
        page.locator(".contests a", has_text=name).click()
        click(page, "Submissions", "link")
        page.locator("#upload [type=file]").set_input_files(as_file(file))
        click(page, "Upload")
        expect(page.locator("#upload output")).to_contain_text(verdict)
        return file

    def reveal(name):
        organiser.goto(f"/{name}/admin")
        send_form(organiser, "reveal")

    organiser.goto(term.organiser.sign_in_link())
    upload_roster(FIRST_ROSTER)
    join("Анна Ли", "Bo Wu", "Cy Oh", "Fay Left")
    finals = {}

    # A team of two, and a void entry that would have won.
    start("hw1", "2030-05-02 00:00Z")
    students["Анна Ли"].goto("/hw1/account")
    students["Bo Wu"].goto("/hw1/account")
    send_form(
        students["Bo Wu"], "merge", code=students["Анна Ли"].locator("#team-code").inner_text()
    )
    enter("Cy Oh", "hw1", 1.0)
    send_form(organiser, "void", entry="2")
    finals["hw1"] = {
        ("Анна Ли", "Bo Wu"): enter("Bo Wu", "hw1", 0.9),
        ("Cy Oh",): enter("Cy Oh", "hw1", 0.1),
    }
    term.wait(days=1)
    reveal("hw1")

    upload_roster(EMAILS)
    expect(organiser.get_by_role("alertdialog")).to_contain_text("1 added, 1 changed, 1 gone")
    click(organiser, "Yes, go on")
    expect(organiser.get_by_role("status")).to_contain_text("The roster is saved")
    join("Di Ng")

    # An extension, and two equal scores.
    start("hw2", "2030-05-03 00:00Z")
    send_form(organiser, "extend", who="di@example.org", until="2030-05-04 00:00Z")
    finals["hw2"] = {
        ("Анна Ли",): enter("Анна Ли", "hw2", 0.4),
        ("Bo Wu",): enter("Bo Wu", "hw2", 0.4, variant=1),
    }
    term.wait(days=1)
    organiser.goto("/hw2/admin")
    click(organiser, "Reveal results")
    expect(organiser.get_by_role("alert")).to_contain_text("the reveal waits")
    finals["hw2"]["Di Ng",] = enter("Di Ng", "hw2", 0.3)
    term.wait(days=1)
    reveal("hw2")

    # A copy of the baseline, and a winner who is disqualified after the reveal.
    start("final", "2030-05-05 00:00Z")
    enter("Bo Wu", "final", 1.0)
    finals["final"] = {
        ("Анна Ли",): enter("Анна Ли", "final", 0.2),
        ("Cy Oh",): enter("Cy Oh", "final", 0.95),
        ("Di Ng",): enter("Di Ng", "final", 0.5),
    }
    term.wait(days=1)
    reveal("final")
    send_form(organiser, "disqualify", team="Bo")

    points = {n: expected_points(term.folder / n, baselines[n], finals[n]) for n in finals}
    assert {earned for each in points.values() for earned in each.values()} >= {0, 1, 5, 7, 9.5}
    remarks = {
        "Bo Wu": "final: disqualified",
        "Cy Oh": "hw2: no entry",
        "Di Ng": "hw1: no entry",
        "Ed Absent": "hw1: no entry; hw2: no entry; final: no entry",
    }
    expected = {
        name: {
            "name": name,
            "email": email,
            "account": name.split()[0] if name in students else "",
            **{contest: each[name] for contest, each in points.items()},
            "total": sum(each[name] for each in points.values()),
            "remarks": remarks.get(name, ""),
        }
        for name, email in EMAILS.items()
    }
    organiser.goto("/admin/tables/grades")
    copies = [table_on(organiser)]
    for link, read in (("Export as CSV", pl.read_csv), ("Export for Excel", pl.read_excel)):
        with organiser.expect_download() as download:
            click(organiser, link, "link")
        copies.append(read(download.value.path().read_bytes()).fill_null("").to_dicts())
    for rows in copies:
        numeric = [
            row | {column: float(row[column]) for column in (*points, "total")} for row in rows
        ]
        assert len(rows) == len(EMAILS) and {row["name"]: row for row in numeric} == expected

    students["Cy Oh"].goto("/grades")
    own = [float(row["Points"]) for row in table_on(students["Cy Oh"])]
    assert own == [expected["Cy Oh"][column] for column in (*points, "total")]


def test_another_button_asks_before_it_discards_unsaved_settings(term, open_page):  # noqa: F811
    page, asked = open_page(), []
    page.on("dialog", lambda dialog: asked.append(dialog.type))
    page.goto(term.organiser.sign_in_link())
    send_form(page, "settings", rules="Saved")
    assert asked == []
    page.locator("[name=rules]").fill("Not saved")
    send_form(page, "invite")
    assert asked == ["beforeunload"]
