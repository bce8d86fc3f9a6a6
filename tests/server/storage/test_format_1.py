import json
import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, Table

from kion_kit.hidden import read_key
from kion_kit.release import Release
from kion_server.organiser import restore
from kion_server.storage.database import Database
from tests.server.helpers import FORMAT_1, PASSWORD

PUBLIC = [("Красные", 0.59789), ("blue", 0.59789), ("popular", 0.12011)]
PRIVATE = [
    ("Красные", pytest.approx(0.3963156587421293)),
    ("blue", pytest.approx(0.3311589635854342)),
    ("popular", pytest.approx(0.05883824726471785)),
]


def test_a_competition_of_format_1_still_opens_scores_and_signs_in(open_site, tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "contest")
    assert Release.load(folder).targets.is_in(read_key(folder).users["user_id"].implode()).all()
    site = open_site(folder)
    site.wait(hours=1)
    for _ in ("as stored", "scored again"):
        assert site.visitor.board("public", "team", "score") == PUBLIC
        assert site.visitor.board("private", "team", "score") == PRIVATE
        assert site.visitor.board("sandbox") == ["blue"]
        assert site.visitor.json("/api/leaderboard?board=private")["revision"] == 2
        site.organiser.rescore()


def test_its_passwords_work_and_its_predictions_are_known_again(open_site, tmp_path):
    site = open_site(shutil.copytree(FORMAT_1, tmp_path / "contest"))
    member = site.browser()
    member.fill("/signin", name="member", password=PASSWORD)
    # The clock stands before the deadline, where the first entry was sent.
    again = member.upload(member.get("/api/submissions/2/file").content)
    assert (again.status_code, again.json()["id"], again.json()["picked"]) == (200, 2, True)


def database_of(folder):
    return closing(sqlite3.connect(folder / "server" / "contest.sqlite", isolation_level=None))


def test_its_backup_restores_with_every_row_and_gains_the_tests_against_the_winner(
    open_site, database_url, tmp_path
):
    folder = shutil.copytree(FORMAT_1, tmp_path / "contest")
    with zipfile.ZipFile(backup := tmp_path / "backup.zip", "w") as archive:
        for path in filter(Path.is_file, folder.rglob("*")):
            archive.write(path, path.relative_to(folder))
    restore(backup, tmp_path / "restored", database_url, "test")
    site = open_site(tmp_path / "restored", database_url)
    with database_of(folder) as old, site.contest.database.connect() as new:
        for table in ("teams", "accounts", "credentials", "invitations", "entries", "revisions"):
            ids = f"SELECT id FROM {table} ORDER BY id"
            assert new.exec_driver_sql(ids).all() == old.execute(ids).fetchall()
        stored = json.loads(
            old.execute("SELECT rows FROM revisions WHERE number = 2").fetchone()[0]
        )
    rows = site.visitor.json("/api/leaderboard?board=private")["rows"]
    assert all(was.items() <= row.items() for was, row in zip(stored, rows, strict=True))
    assert rows[1]["tied_with_winner"] is stored[1]["tied_with_above"]


@pytest.mark.parametrize("revealed", [True, False])
def test_finals_that_rounding_chose_stand_only_if_they_were_revealed(revealed, open_site, tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "contest")
    with database_of(folder) as old:
        # Three entries of one team that all showed 0.6. The last is the best on both boards.
        old.execute(
            "UPDATE entries SET team_id = (SELECT id FROM teams WHERE name = 'blue'), picked = 0, "
            "void = 0, sandbox = 0, public_score = 0.6 + id / 1000.0, private_score = id / 10.0 "
            "WHERE id > 3"
        )
        old.execute("UPDATE entries SET void = 1 WHERE id <= 3")
        if not revealed:
            old.execute("UPDATE contest SET revealed_at = NULL")
            old.execute("DELETE FROM revisions")
    site = open_site(folder)
    site.organiser.set_disqualified("popular", True)
    assert site.organiser.table("private")["entry_id"].to_list() == [5 if revealed else 6]


def move_to_postgres_as_format_1(folder, url):
    """So that the migration itself runs on PostgreSQL, with rows in every table."""
    file = folder / "server" / "contest.sqlite"
    with (
        closing(Database(file)) as old,
        closing(Database(url)) as new,
        old.connect() as reader,
        new.connect(write=True) as writer,
    ):
        settings = Config(attributes={"connection": writer})
        settings.set_main_option("script_location", "kion_server.storage:migrations")
        command.upgrade(settings, "0001")
        (tables := MetaData()).reflect(reader, only=lambda name, _: name != "alembic_version")
        for table in tables.sorted_tables:
            if rows := [dict(row) for row in reader.execute(table.select()).mappings()]:
                writer.execute(Table(table.name, MetaData(), autoload_with=writer).insert(), rows)
                writer.exec_driver_sql(
                    f"SELECT setval('{table.name}_id_seq', max(id)) FROM {table.name}"
                )
    file.unlink()


def test_its_personal_invitations_become_the_roster(open_site, database_url, tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "contest")
    with database_of(folder) as old:
        old.executemany(
            "INSERT INTO invitations (code, uses_left, account_id, person) VALUES (?, ?, ?, ?)",
            [
                (name, uses_left, account_id, json.dumps({"name": name}))
                for name, uses_left, account_id in (("ann", 0, 3), ("bo", 1, None), ("cy", 0, None))
            ],
        )
        old.execute(
            "INSERT INTO audit (at, actor, action, detail) "
            "SELECT at, actor, 'revoke invitation', 'cy' FROM audit LIMIT 1"
        )
    if database_url:
        move_to_postgres_as_format_1(folder, database_url)
    site = open_site(folder, database_url)
    assert site.visitor.board("private", "team", "score") == PRIVATE
    site.join("newcomer", "bo")
    assert site.organiser.table("roster")["name", "account", "status"].rows() == [
        ("ann", "member", "joined"),
        ("bo", "newcomer", "joined"),
        ("cy", None, "revoked"),
        (None, "blue", "not on the roster"),
    ]
    assert site.organiser.table("invitations")["status"][1:].to_list() == [
        "used",
        "used",
        "revoked",
    ]
