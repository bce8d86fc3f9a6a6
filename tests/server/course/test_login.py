"""One student's terminal, with several contests."""

import json
import shutil

import pytest

from kion_cli.client import Client
from kion_cli.login_file import Login
from kion_server.organiser import Organiser
from tests.server.helpers import PASSWORD


@pytest.fixture
def student(term, monkeypatch, tmp_path):
    monkeypatch.setattr("typer.prompt", lambda *_, **__: PASSWORD)
    monkeypatch.chdir(tmp_path)
    term.add("hw1")
    return term.join("Ann")


def test_one_login_serves_every_contest_and_each_keeps_its_download(term, student, kion, tmp_path):
    term.add("hw2"), term.draft("final")
    signed_in = kion("login", f"{term.address}/hw1/start", "--name", "Ann")
    assert "with team Ann" in signed_in.stdout and "are: hw1, hw2." in signed_in.stderr
    kion("download", "--out", "first")
    kion("download", "--out", "second", "--contest", "hw2")
    for name, folder in (("hw1", "first"), ("hw2", "second")):
        with Client.saved(contest=name) as client:
            assert client.local_release() == tmp_path / folder
    (tmp_path / "mine.csv").write_bytes(term["hw2"].file(0.5))
    mistaken = kion("submit", "mine.csv")
    assert mistaken.returncode == 1 and f"Contest: {term.address}/hw1" in mistaken.stderr
    assert kion("submit", "mine.csv", "--contest", "hw2").returncode == 0
    assert [len(student.json(f"/{name}/api/submissions")) for name in ("hw1", "hw2")] == [0, 1]
    assert "Ann" in kion("leaderboard", "--contest", "hw2").stdout
    assert "are: hw1, hw2." in kion("download", "--contest", "final").stderr


def test_login_takes_the_courses_invitation_and_commands_then_ask_for_a_contest(
    term, student, kion
):
    assert kion("login", f"{term.address}/join?code=1", "--name", "Ann").returncode == 0
    assert "--contest NAME" in kion("download").stderr
    assert kion("download", "--contest", "hw1").returncode == 0
    assert "unknown or revoked" in kion("login", term.address, "--token", "wrong").stderr


def test_a_contest_with_a_cyrillic_name_works_as_the_page_and_the_notebook_write_it(
    term, student, kion
):
    shutil.copytree(term.splits / "hw2", term.folder / "дз2")
    Organiser(term["дз2"].contest).open()
    assert f'kion login "{term.address}/дз2"' in student.get("/дз2/start").text
    kion("login", f"{term.address}/дз2", "--name", "Ann")
    address = f"{term.address}/%D0%B4%D0%B72"
    assert address in student.get("/дз2/start/two-stage.ipynb").text
    with Client.signed_in(address) as client:
        assert client.team()["name"] == "Ann"


def test_a_notebook_with_no_saved_login_asks_for_one_and_stores_nothing(term, student, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda _: "Ann")
    monkeypatch.setattr("getpass.getpass", lambda _: PASSWORD)
    with Client.signed_in(f"{term.address}/hw1") as client:
        assert client.team()["name"] == "Ann" and Login.stored() is None


def test_earlier_logins_are_kept_and_each_token_stays_with_its_issuer():
    Login.remember("https://a.example/course/hw1", "course", "https://a.example/course")
    Login.remember("https://a.example/lone", "lone", None)
    Login.remember("https://b.example", "other", None)
    tokens = {
        "https://a.example/course/hw2": "course",
        "https://a.example/lone": "lone",
        "https://a.example/lone/below": None,
        "https://a.example/course2": None,
        "https://a.example": None,
        None: "other",
    }
    assert {server: Login.current(server).token for server in tokens} == tokens


def test_an_earlier_versions_file_is_read_and_a_damaged_one_is_replaced(tmp_path):
    (file := tmp_path / "config" / "login.json").parent.mkdir()
    file.write_text(json.dumps({"server": "https://a.example", "token": "old", "releases": {}}))
    assert Login.current().token == "old"
    file.write_text("{")
    Login.remember("https://a.example", "new", None)
    assert Login.current().token == "new"
