import io
import os
import re
import subprocess
import sys

import polars as pl
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from kion_kit.errors import KionError
from kion_kit.split import split
from kion_server.accounts.roster_file import read_people
from kion_server.admin import tables
from kion_server.contest import Contest
from kion_server.organiser import restore
from kion_server.storage.schema import Base
from tests.kit.reading.formats import ods, xlsx
from tests.server.helpers import alert_in, forms_in

ROSTER = "Name,Email,Team\nСтудент 1,one@example.org,A\nStudent 2,two@example.org,B\n"
AUDITED = [
    *("set", "add team", "invite", "revoke invitation", "invite roster", "view", "reset link"),
    *("grant", "add baseline", "post baseline", "void", "restore", "disqualify", "reinstate"),
    *("prune", "back up", "reveal"),
]


def test_every_action_works_from_the_page_and_is_audited(site):
    admin = site.admin()

    def do(action, file=None, **fields):
        if file:
            fields |= {"csrf": admin.csrf(), "do": action}
            page = admin.post("/admin/upload", data=fields, files={"file": file})
        else:
            page = admin.fill("/admin", do=action, **fields)
        assert page.status_code == 200, page.text
        shown = re.search(r'class="secret">(.*?)<', page.text)
        return shown and shown[1]

    do("settings", daily_quota="2")
    red = site.browser(do("add-team", team="red"))
    entry = site.enter(red, 0.5)["id"]
    do("revoke-invitation", code=do("invite", uses="3").partition("=")[2])
    do("roster", ROSTER.encode())
    assert do("reset-link", account="red").startswith(f"{site.address}/reset?code=")
    do("grant", team="red", attempts="2")
    assert red.left() == 3
    do("baseline", site.file(0.1), name="popular")
    for take, give, subject in (
        ("void", "unvoid", {"entry": entry}),
        ("disqualify", "reinstate", {"team": "red"}),
    ):
        do(take, **subject)
        assert site.visitor.board() == ["popular"]
        do(give, **subject)
        assert site.visitor.board() == ["red", "popular"]
    do("rescore")
    do("void", entry=site.enter(red, 0.1)["id"])
    do("prune")
    do("backup")
    backup = re.search(r"backup-[\d-]+\.zip", admin.get("/admin").text)[0]
    assert admin.get(f"/admin/backups/{backup}").content.startswith(b"PK")
    assert do("restore", backup=backup).endswith(backup.removesuffix(".zip"))
    do("close")
    do("reveal")
    for name in tables.names(site.contest):
        assert admin.get(f"/admin/tables/{name}").status_code == 200
    audit = pl.read_csv(admin.get("/admin/tables/audit.csv").content)
    assert set(audit.filter(actor="organiser's page")["action"]) == set(AUDITED)


def test_every_action_works_from_the_command_and_is_audited(site, kion, tmp_path, monkeypatch):
    monkeypatch.setenv("KION_DATABASE_URL", site.database_url or "")
    site.now = site.now.replace(year=2020)

    def admin(command, *arguments):
        done = kion("admin", command, site.folder, *arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    for name, content in (("roster.csv", ROSTER.encode()), ("popular.csv", site.file(0.1))):
        (tmp_path / name).write_bytes(content)
    (tmp_path / "rules.md").write_text("# Правила", encoding="utf-8-sig")
    assert re.search(
        r"daily_quota +2", admin("settings", "daily_quota=2", "--rules", tmp_path / "rules.md")
    )
    assert "<h1>Правила</h1>" in site.visitor.get("/").text
    red = site.browser(admin("add-team", "[red]red").splitlines()[-1])
    entry = site.enter(red, 0.5)["id"]
    admin("revoke-invitation", admin("invite", "--uses", 3))
    assert "Студент 1" in admin("invite", "--roster", tmp_path / "roster.csv")
    assert admin("reset-link", "[red]red", "--site", "https://x.example/c/").startswith(
        "https://x.example/c/reset"
    )
    admin("grant", "[red]red", 2)
    assert red.left() == 3
    admin("post-baseline", "popular", tmp_path / "popular.csv")
    for take, give, subject in (("void", "unvoid", entry), ("disqualify", "reinstate", "[red]red")):
        admin(take, subject, "--reason", "why")
        assert site.visitor.board() == ["popular"]
        admin(give, subject)
        assert site.visitor.board() == ["[red]red", "popular"]
    assert "[red]red" in admin("show", "private")
    admin("rescore")
    admin("void", site.enter(red, 0.1)["id"])
    admin("prune")
    admin("backup", "--out", tmp_path / "backup.zip")
    admin("close")
    admin("reveal")
    audit = pl.read_csv(io.StringIO(admin("export", "audit")))
    assert set(audit["action"]) == set(AUDITED)
    assert site.browser().get(admin("link", "--site", site.address)).headers["location"] == "/admin"


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ("add-team DIR/missing red", 1, "not a competition folder"),
        ("add-team DIR organiser", 1, "is taken"),
        ("add-team DIR red --database-url mysql://localhost/x", 1, "must look like postgresql"),
        ("grant DIR nobody", 1, "no team 'nobody'"),
        ("void DIR 99999999999999999999", 1, "no entry"),
        ("show DIR secrets", 1, "Choose from public"),
        ("reveal DIR", 1, "close it first"),
        ("settings DIR deadline=2030-05-31 23:59", 2, "Quote a value"),
        ("rescore DIR --log DIR/missing.csv", 1, "missing.csv"),
        ("rescore DIR --undo", 1, "no correction of the labels to undo"),
        ("export DIR item-ids --out DIR/release/ids.csv", 1, "somewhere else"),
        ("post-baseline DIR popular DIR/missing.csv", 1, "missing.csv"),
        ("backup DIR --out DIR/release/all.zip", 1, "somewhere else"),
        ("export DIR private --out DIR/release/p.csv", 1, "somewhere else"),
        ("restore DIR/release/users.csv --out DIR/new", 1, "damaged"),
        ("restore DIR/release/users.csv --out DIR", 1, "already exists"),
    ],
)
def test_a_mistake_gets_its_cause(folder, kion, arguments, code, cause):
    done = kion("admin", *(word.replace("DIR", str(folder)) for word in arguments.split()))
    assert done.returncode == code and cause in re.sub(r"[\s│]+", " ", done.stderr)
    assert not (folder / "new").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\r\n", "is empty"),
        ("Правила".encode("cp1251"), "not UTF-8"),
        ("# Rules".encode("utf-16-le"), "control characters"),
    ],
)
def test_a_bad_rules_file_leaves_the_rules_as_they_were(folder, kion, tmp_path, content, cause):
    (rules := tmp_path / "rules.md").write_bytes("# Правила\r\nText".encode("utf-8-sig"))
    kion("admin", "settings", folder, "--rules", rules)
    rules.write_bytes(content)
    assert cause in kion("admin", "settings", folder, "--rules", rules).stderr
    assert Contest(folder).state().settings.rules == "# Правила\nText"


def test_a_refused_baseline_leaves_no_team(folder, kion):
    done = kion("admin", "post-baseline", folder, "popular", folder / "release" / "items.csv")
    assert done.returncode == 1
    assert kion("admin", "add-team", folder, "popular").returncode == 0


def test_a_name_that_the_terminal_cannot_show_is_escaped(folder):
    command = [sys.executable, "-m", "kion_cli", "admin", "settings", folder, "title=Я"]
    narrow = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert b"\\u042f" in subprocess.run(command, env=narrow, capture_output=True, check=True).stdout


def test_the_export_has_a_row_for_each_person_on_the_roster(site, tmp_path):
    (roster := tmp_path / "roster.csv").write_text(ROSTER, encoding="utf-8")
    assert [site.organiser.invite_roster(roster).changed for _ in range(2)] == [True, False]
    code = site.organiser.table("invitations")["code"][0]
    entry = site.enter(site.join("first", code, team="red"), 0.5)
    site.join("walk-in")
    people = site.organiser.table("people")
    assert people[
        "name", "roster_team", "account", "team", "public_score", "private_rank"
    ].rows() == [
        ("Студент 1", "A", "first", "red", pytest.approx(entry["public_score"], abs=1e-5), 1),
        ("Student 2", "B", None, None, None, None),
        (None, None, "walk-in", "walk-in", None, None),
    ]


def test_a_roster_is_read_as_a_spreadsheet_saves_it_or_refused_with_the_cause(tmp_path):
    def read(text, encoding="utf-8"):
        (path := tmp_path / "roster.csv").write_bytes(text.encode(encoding))
        return read_people(path)

    untidy = "Spring course;;\r\n\r\n" + ROSTER.replace(",", " ; ").replace("\n", "\r\n;;\r\n")
    assert read(untidy.replace("Name", "NAME"), "utf-8-sig") == read(ROSTER)
    assert read("```\nname\nСтудент 1\n```\n") == [{"name": "Студент 1"}]
    assert read("Student Name,Student Email,No\nAnn Lee,ann@example.org,007\n") == [
        {"student name": "Ann Lee", "student email": "ann@example.org", "no": "007"}
    ]
    assert read(f"{ROSTER}Total,,2\n") == read(ROSTER)
    for header in ("Student Name", "E-mail address", "studentId", "Name of pupil", "ФИО студента"):
        assert read(f"{header}\nAnn Lee\nBo Wu\n")[1] == {header.lower(): "Bo Wu"}
    for text, encoding, cause in (
        (ROSTER, "cp1251", "Save it as CSV UTF-8"),
        (ROSTER, "utf-16-le", "Save it as CSV UTF-8"),
        (ROSTER.partition("\n")[2], "utf-8", "needs a header"),
        ("name\nStudent\nStudent\n", "utf-8", "twice: Student"),
    ):
        with pytest.raises(KionError, match=cause):
            read(text, encoding)


@pytest.mark.parametrize("workbook", [xlsx, ods])
def test_the_page_takes_a_roster_as_a_workbook(site, workbook):
    rows = [["Student Name", "Student Email", "No"], ["Lee, Ann", "ann@example.org", 20300017]]
    admin, file = site.admin(), (f"class.{workbook.__name__}", workbook({"Class": rows}))
    admin.post("/admin/upload", data=admin.form("/admin", do="roster"), files={"file": file})
    invited = site.organiser.table("invitations")["student name", "student email", "no"]
    assert invited.rows() == [("Lee, Ann", "ann@example.org", "20300017")]


@pytest.mark.parametrize("kind", ["user", "item"])
def test_the_id_maps_lead_from_the_release_back_to_the_log(log, kion, tmp_path, kind):
    split(log, folder := tmp_path / "contest")
    column = f"{kind}_id"
    exported = pl.read_csv(io.StringIO(kion("admin", "export", folder, f"{kind}-ids").stdout))
    assert exported.columns == ["source_id", column]
    published = pl.read_csv(folder / "release" / "interactions.csv").join(exported, column)
    training = pl.read_csv(log).filter(pl.col("timestamp") < "2024-01-15")
    assert sorted(published["source_id"]) == sorted(training[column])


def test_an_action_that_changes_nothing_says_so_and_is_not_audited(
    site, kion, tmp_path, monkeypatch
):
    monkeypatch.setenv("KION_DATABASE_URL", site.database_url or "")
    site.now = site.now.replace(year=2020)
    kept, void = (site.enter(site.team(name))["id"] for name in ("red", "blue"))
    for name, content in (("a.csv", site.file(0.1)), ("b.csv", site.file(0.2))):
        (tmp_path / name).write_bytes(content)
        site.organiser.post_baseline("popular", tmp_path / name)
    for entry in (void, 4):
        site.organiser.set_void(entry, True)
    site.organiser.set_disqualified("blue", True)
    site.organiser.revoke_invitation(code := site.organiser.invite())
    site.organiser.close()
    before = site.audited()
    for arguments, exit_code, says in (
        (("void", void), 0, "Entry 2 of blue is void already"),
        (("unvoid", kept), 0, "Entry 1 of red is not void"),
        (("reinstate", "RED"), 0, "Team red is not disqualified"),
        (("disqualify", "blue"), 0, "Team blue is disqualified already"),
        (("revoke-invitation", code), 0, code),
        (("settings", "daily_quota=5"), 0, "these values already"),
        (("rescore",), 0, "scored again: 4"),
        (("post-baseline", "popular", tmp_path / "a.csv"), 0, "as entry 3"),
        (("post-baseline", "popular", tmp_path / "b.csv"), 1, "entry 4, which is void"),
        (("grant", "red"), 1, "closed, so red cannot upload"),
        (("grant", "popular"), 1, "popular is a baseline"),
    ):
        done = kion("admin", arguments[0], site.folder, *arguments[1:])
        said = done.stdout + done.stderr
        assert (done.returncode, says in said, "Nothing" in said) == (exit_code, True, True), said
    assert site.audited() == before


def test_a_deadline_in_the_past_is_asked_about(site, kion, monkeypatch):
    admin = site.admin()
    asked = admin.fill("/admin", do="settings", deadline="2020-05-01 11:00Z", daily_quota="7")
    assert "closes at once" in alert_in(asked)
    assert site.visitor.json("/api/contest")["phase"] == "running"
    admin.post("/admin", data=forms_in(asked.text)[0])
    contest = site.visitor.json("/api/contest")
    assert (contest["phase"], contest["daily_quota"]) == ("closed", 7)
    site.set(deadline="")
    monkeypatch.setenv("KION_DATABASE_URL", site.database_url or "")
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr("typer.confirm", lambda *_, **__: False)
    for extra, phase in (((), "running"), (("--yes",), "closed")):
        kion("admin", "settings", site.folder, "deadline=2020-05-01 11:00Z", *extra)
        assert site.visitor.json("/api/contest")["phase"] == phase


def test_identical_predictions_from_different_teams_are_listed(site):
    red, blue = site.team("red"), site.team("blue")
    first = site.enter(red, 0.5)["id"]
    site.enter(blue, 0.5, variant=1)
    site.enter(blue, 0.5)
    assert site.organiser.table("identical")["team", "same_as"].rows() == [
        ("red", first),
        ("blue", first),
    ]


def test_the_migrations_build_the_schema(site):
    with site.contest.database.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_a_database_from_a_later_version_is_refused(site):
    with site.contest.database.connect(write=True) as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(KionError, match="A later kion-kit"):
        Contest(site.folder, site.database_url)


def test_actions_that_score_nothing_load_no_heavy_library(folder, kion):
    kion("admin", "add-team", folder, "red")
    command = [sys.executable, "-X", "importtime", "-m", "kion_cli", "admin", "disqualify"]
    done = subprocess.run([*command, folder, "red"], capture_output=True, text=True, check=True)
    loaded = set(done.stderr.split())
    assert "sqlalchemy" in loaded and not {"alembic", "numpy", "polars"} & loaded


@pytest.mark.slow
def test_a_sqlite_backup_restores_into_postgres(folder, open_site, postgres, kion, tmp_path):
    site = open_site(folder)
    red = site.team("Красные")
    site.enter(red, 0.5, 0.5)
    site.reveal()
    site.organiser.back_up(backup := tmp_path / "backup.zip")
    out, url = tmp_path / "moved", postgres()
    assert kion("admin", "restore", backup, "--out", out, "--database-url", url).returncode == 0
    moved = open_site(out, url)
    moved.now = site.now
    for board in ("public", "private"):
        path = f"/api/leaderboard?board={board}"
        assert moved.visitor.json(path) == site.visitor.json(path)
    assert moved.enter(moved.browser(red.token), 0.6)["id"] == 2
    moved.enter(moved.join("newcomer"))
    with pytest.raises(KionError, match="already holds a contest"):
        restore(backup, tmp_path / "again", url, "test")
    assert not (tmp_path / "again").exists()
    for wrong_pair in ((out, None), (folder, postgres())):
        with pytest.raises(KionError, match="different contests"):
            Contest(*wrong_pair)
