"""Pruned and lost files, a full disk, and a stalled database."""

import shutil
import sqlite3
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy.exc import OperationalError

from kion_server.organiser import restore
from kion_server.storage import database
from tests.server.helpers import PASSWORD


def with_files(team):
    entries = team.json("/api/submissions")
    statuses = {e["id"]: team.get(f"/api/submissions/{e['id']}/file").status_code for e in entries}
    assert statuses == {entry["id"]: 200 if entry["has_file"] else 404 for entry in entries}
    return sorted(entry["id"] for entry in entries if entry["has_file"])


def test_pruning_keeps_what_can_decide_a_rank_and_changes_no_score_or_quota(site):
    team = site.team("red")
    for quality in ((0.1, 0.2), (0.2, 0.3), (0.3, 1.0), (0.8, 0.1), (0.9, 0.1)):
        site.enter(team, *quality)
    team.put("/api/finals", json={"entries": [1, 2]})
    site.organiser.set_void(5, True)

    def scores():
        return [site.organiser.table(name).rows() for name in ("entries", "private")], team.left()

    before = scores()
    assert "may still pick as finals: 1" in site.organiser.prune().message
    assert with_files(team) == [1, 2, 3, 4]
    site.organiser.close()
    site.organiser.prune()
    assert with_files(team) == [1, 2, 4] and site.stored_files() == 3
    assert not site.organiser.prune().changed and scores() == before


def test_an_entry_that_was_pruned_early_can_still_be_picked_and_win(site):
    team, rival = site.team("red"), site.team("rival")
    for quality in ((0.1, 0.9), (0.8, 0.1), (0.9, 0.1)):
        site.enter(team, *quality)
    site.enter(rival, 0.5, 0.5)
    site.organiser.prune(unpicked=True)
    assert with_files(team) == [2, 3]
    team.put("/api/finals", json={"entries": [1]})
    site.reveal()
    assert site.visitor.board("private") == ["red", "rival"]


@pytest.mark.parametrize("damage", ["deleted", "overwritten"])
def test_a_lost_file_blocks_nothing(site, open_site, kion, tmp_path, damage):
    red = site.team("red")
    site.enter(red, 0.9, 0.9)
    (path,) = site.contest.uploads.iterdir()
    path.unlink() if damage == "deleted" else path.write_bytes(b"\0\0\0")
    site.enter(site.team("blue"), 0.5, 0.5)
    site.enter(site.team("green"), 0.1, 0.1)
    assert red.get("/api/submissions/1/file").status_code == (404 if damage == "deleted" else 200)
    assert "keep their scores: 1" in site.organiser.rescore().message
    site.organiser.back_up(tmp_path / "backup.zip")
    restore(tmp_path / "backup.zip", tmp_path / "restored", None, "test")
    assert open_site(tmp_path / "restored").visitor.board() == ["red", "blue", "green"]
    site.organiser.close()
    assert site.organiser.reveal().message.endswith(": red.")
    rows = site.visitor.board("private", "team", "tied_with_winner", "behind_rank")
    assert rows == [("red", None, None), ("blue", None, None), ("green", None, 2)]
    assert "behind #2" in site.visitor.get("/leaderboard").text
    assert "behind #2" in kion("leaderboard", "--server", site.address, "--board", "private").stdout


def test_a_database_with_no_room_blocks_no_look_or_backup(site, monkeypatch, tmp_path, caplog):
    def full():
        cause = sqlite3.OperationalError("database or disk is full")
        cause.sqlite_errorname = "SQLITE_FULL"
        raise database.DatabaseFailure(OperationalError("INSERT", {}, cause))

    site.enter(site.team("red"))
    monkeypatch.setattr(site.contest.database, "write", full)
    assert site.organiser.table("public")["team"].to_list() == ["red"]
    site.organiser.back_up(tmp_path / "backup.zip")
    assert "server/contest.sqlite" in zipfile.ZipFile(tmp_path / "backup.zip").namelist()
    assert caplog.text.count("not in the audit log") == 2


@pytest.mark.slow
def test_the_commands_work_on_a_disk_that_is_really_full(folder, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    private_mounts = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    mount = f"mount -t tmpfs -o size=16m tmpfs {disk}"
    if (
        not shutil.which("unshare")
        or subprocess.run([*private_mounts, mount], check=False).returncode
    ):
        pytest.skip("this user cannot mount a small file system")
    script = f"""
        {mount}; cp -r {folder} {disk}/contest; cd {disk}
        admin() {{ {sys.executable} -m kion_cli admin "$@"; cat /dev/zero >> filler || true; }}
        admin add-team contest red
        admin show contest teams
        admin export contest teams --out {tmp_path}/teams.csv
        admin backup contest --out {tmp_path}/backup.zip
        admin close contest
        admin prune contest
    """
    subprocess.run([*private_mounts, script], check=True)
    assert "red" in (tmp_path / "teams.csv").read_text()
    assert zipfile.ZipFile(tmp_path / "backup.zip").testzip() is None


@pytest.mark.slow
def test_postgres_ends_a_stalled_writer(folder, postgres, open_site, monkeypatch):
    monkeypatch.setattr(database, "IDLE_SECONDS", 2)
    site = open_site(folder, url := postgres())
    site.join("member")
    with (
        closing(database.Database(url)) as replica,
        pytest.raises(database.DatabaseFailure),
        replica.write(),
    ):
        answer = site.visitor.post("/api/tokens", json={"name": "member", "password": PASSWORD})
    assert answer.status_code == 201


@pytest.mark.slow
def test_a_writer_that_cannot_be_ended_fails_the_health_check_but_not_the_board(
    folder, postgres, open_site, monkeypatch
):
    import psycopg

    monkeypatch.setattr(database, "LOCK_SECONDS", 3)
    monkeypatch.setattr(database, "STALLED_SECONDS", 1)
    site = open_site(folder, url := postgres())
    site.enter(site.team("red"))
    # More sign-ins than the server has threads for its ordinary requests.
    with psycopg.connect(url) as foreign, ThreadPoolExecutor(50) as pool:
        foreign.execute("SELECT pg_advisory_xact_lock(%s)", [database._WRITER_LOCK])
        body = {"name": "nobody", "password": PASSWORD}
        waiting = [pool.submit(site.visitor.post, "/api/tokens", json=body) for _ in range(50)]
        while site.visitor.get("/api/health").status_code == 200:
            assert not any(each.done() for each in waiting)
        assert site.visitor.board() == ["red"]
        assert not any(each.done() for each in waiting)
        assert {each.result().status_code for each in waiting} == {503}
    assert site.visitor.get("/api/health").status_code == 200
