import json
import math
import re
import subprocess
import sys
import unicodedata
import zipfile
from pathlib import Path

import polars as pl
import pytest

from kion_kit.hidden import write_labels
from kion_kit.manifest import Manifest
from kion_kit.release import Release
from kion_kit.release.folder import write_release
from kion_kit.submission import write_submission
from kion_scorer import Checker, Scorer
from tests.scorer.contest import labels_frame, lists_frame, roster

USERS = range(20)
FIRST, SECOND = dict.fromkeys(USERS, (1, 2)), dict.fromkeys(USERS, (2, 1))


@pytest.fixture
def contest(tmp_path, monkeypatch):
    """Item 1 wins the public board and item 2 the private one."""
    monkeypatch.chdir(tmp_path)
    events = pl.DataFrame({"user_id": [0, 1, 2], "item_id": [1, 2, 3]})
    items = pl.DataFrame({"item_id": [1, 2, 3], "artist": ["a", "a", "b"]})
    users = pl.DataFrame({"user_id": USERS})
    release = Release(Manifest(k=2), events, users, items, users["user_id"])
    write_release(release, tmp_path / "contest" / "release")
    private = {user: {2 if user < 15 else 3: 1} for user in USERS}
    public = {user: {1: 1} for user in USERS}
    write_labels(
        tmp_path / "contest", {"public": labels_frame(public), "private": labels_frame(private)}
    )
    for name, lists in {"first": FIRST, "second": SECOND, "half": {0: (1, 1)}}.items():
        write_submission(lists_frame(lists), f"{name}.csv")
    return tmp_path / "contest"


def test_check_needs_the_release_alone(kion, contest):
    (contest / "release").rename("download")
    assert kion("check", "first.csv", "download").stdout.startswith("OK")
    refused = kion("check", "half.csv", "download")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "19 target users missing" in refused.stderr
    lenient = kion("check", "half.csv", "download", "--lenient")
    assert lenient.returncode == 0 and "They score zero" in lenient.stderr
    assert kion("check", "nowhere.csv", "download").stderr.count("\n") == 1


def test_json_is_what_python_gives(kion, contest):
    done = kion("score", contest, "first.csv", "half.csv", "nowhere.csv", "--json")
    first, half, nowhere = map(json.loads, done.stdout.splitlines())
    assert first == {"file": "first.csv", **Scorer.load(contest).score("first.csv")}
    assert first["public"]["all"]["map@2"] == 1
    assert first["private"]["all"]["map@2"] == 0.375
    assert first["private"]["all"]["artist_precision@2"] == 0.75
    assert "item twice" in half["error"] and "No such file" in nowhere["error"]
    assert done.returncode == 1


def test_a_course_zip_is_ranked_marked_and_exported(kion, contest):
    with zipfile.ZipFile("course.zip", "w") as archive:
        for student, file in {"a": "first", "b": "half", "c": "second", "d\x1b": "second"}.items():
            archive.write(f"{file}.csv", f"{student}/submission.csv")
        archive.writestr("__MACOSX/a/._submission.csv", "")
        archive.writestr("a/notes.txt", "")
    done = kion("score", contest, "course.zip", "--csv", "ranking.csv")
    table = pl.read_csv("ranking.csv")
    assert [name[11] for name in table["file"]] == ["c", "d", "a", "b"]
    assert table["rank"].to_list() == [1, 1, 3, None]
    assert table["score"].to_list() == [0.75, 0.75, 0.375, None]
    assert table["difference"].to_list() == [0, 0, -0.375, None]
    assert table["low"][0] < 0.75 < table["high"][0] and table["p_value"][2] < 0.001
    assert table["public all map@2"].to_list() == [0.5, 0.5, 1, None]
    assert "identical to course.zip/c/submission.csv" in done.stdout
    assert re.search(r"b/submission.csv +refused", done.stdout.splitlines()[6])
    assert "\x1b" not in done.stdout
    assert "Skipped course.zip/a/notes.txt" in done.stderr


def zip_with_unflagged_names(names, encoding):
    """Python flags every name that is not ASCII, so the bytes are swapped in afterwards."""
    encoded = [name.encode(encoding) for name in names]
    stand_ins = [chr(ord("Q") + number) * len(name) for number, name in enumerate(encoded)]
    with zipfile.ZipFile("course.zip", "w") as archive:
        for stand_in in stand_ins:
            archive.write("first.csv", stand_in)
    content = Path("course.zip").read_bytes()
    for stand_in, name in zip(stand_ins, encoded, strict=True):
        content = content.replace(stand_in.encode(), name)
    Path("course.zip").write_bytes(content)


def scored_names(done):
    assert done.returncode == 0
    return [json.loads(line)["file"][len("course.zip/") :] for line in done.stdout.splitlines()]


def test_names_in_a_zip_from_macos_are_read_right(kion, contest):
    names = ["José.csv", "Зайцев.csv"]
    zip_with_unflagged_names([unicodedata.normalize("NFD", name) for name in names], "utf-8")
    done = kion("score", contest, "course.zip", "--json")
    assert scored_names(done) == names and "--zip-encoding" not in done.stderr


@pytest.mark.parametrize(
    ("encoding", "names"), [("cp866", ["Иванов.csv", "Петров.csv"]), ("gbk", ["李.csv", "王.csv"])]
)
def test_names_in_a_zip_from_windows_take_an_option(kion, contest, encoding, names):
    zip_with_unflagged_names(names, encoding)
    without = kion("score", contest, "course.zip", "--json")
    assert len(scored_names(without)) == 2 and "--zip-encoding" in without.stderr
    done = kion("score", contest, "course.zip", "--json", "--zip-encoding", encoding)
    assert scored_names(done) == names and "--zip-encoding" not in done.stderr
    assert kion("score", contest, "course.zip", "--zip-encoding", "russian").returncode == 2


@pytest.mark.parametrize("users", [1, 2])
def test_a_tiny_board_gets_no_impossible_interval(kion, contest, users):
    labels = labels_frame({user: {1 + user: 1} for user in range(users)})
    write_labels(contest, {"public": labels, "private": labels})
    done = kion("score", contest, "first.csv", "second.csv", "--csv", "ranking.csv")
    row = pl.read_csv("ranking.csv").select("low", "high", "difference_low", "difference_high")
    assert row.row(1) == ((None,) * 4 if users == 1 else (0, 1, -1, 1))
    assert (" to " in done.stdout) == (users == 2)


def test_a_folder_is_ranked_on_the_chosen_board_leniently(kion, contest):
    folder = contest.parent / "sent"
    folder.mkdir()
    for name in ("first.csv", "second.csv", "half.csv"):
        (contest.parent / name).rename(folder / name)
    done = kion("score", contest, "sent", "--board", "public", "--lenient")
    rows = [line.split()[1:3] for line in done.stdout.splitlines()[3:6]]
    assert rows == [
        [str(Path("sent", "first.csv")), "1.00000"],
        [str(Path("sent", "second.csv")), "0.50000"],
        [str(Path("sent", "half.csv")), "0.05000"],
    ]
    assert done.returncode == 0


def test_every_printed_score_has_its_interval_and_its_users(kion, contest):
    def words(*files):
        return " ".join(kion("score", contest, *files).stdout.split())

    cold = Scorer.load(contest).estimate("second.csv", "private", users=range(3, 20))
    assert cold.value == 12 / 17
    for printed in (words("second.csv"), words("first.csv", "second.csv")):
        assert "private board, 20 users" in printed and "hot (3 users) cold (17 users)" in printed
        assert (
            f"1.00000 (0.29240 to 1.00000) 0.70588 ({cold.low:.5f} to {cold.high:.5f})" in printed
        )


def test_metrics_beyond_accuracy_come_only_on_request(kion, contest):
    plain = json.loads(kion("score", contest, "first.csv", "--json").stdout)
    options = ["--beyond-accuracy", "--csv", "all.csv"]
    more = json.loads(kion("score", contest, "first.csv", "--json", *options).stdout)
    # Each item has one event, and no two items share a user.
    added = {"novelty@2": math.log2(3), "diversity@2": 1, "popularity_bias@2": 1}
    assert not added.keys() & plain["public"]["all"].keys()
    assert more["public"]["all"] == pytest.approx(plain["public"]["all"] | added)
    assert pl.read_csv("all.csv")["private cold diversity@2"].item() == 1
    printed = kion("score", contest, "first.csv", "second.csv", "--beyond-accuracy").stdout
    assert printed.splitlines()[-1].split() == ["first.csv", "1.58", "1.00000", "1.00000"]


def test_plain_scoring_loads_nothing_that_only_a_report_needs(contest):
    code = (
        "import sys; from kion_cli.main import app;"
        "app(['score', 'contest', 'first.csv'], standalone_mode=False);"
        "print({'matplotlib', 'kion_scorer.beyond_accuracy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("set()\n")


def test_the_export_never_replaces_a_submission(kion, contest):
    before = (contest.parent / "first.csv").read_bytes()
    assert kion("score", contest, ".", "--csv", "first.csv").returncode == 2
    assert (contest.parent / "first.csv").read_bytes() == before


def test_checking_loads_neither_heavy_libraries_nor_the_reader_of_hidden(contest):
    code = (
        "import sys, kion_scorer; kion_scorer.Checker.load('contest').check('first.csv');"
        "print({'pandas', 'scipy', 'numba', 'pyarrow', 'kion_kit.hidden'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.slow
def test_the_official_kion_sample_is_valid(real_data):
    sample = real_data / "kion" / "sample_submission.csv.gz"
    views = pl.read_csv(real_data / "kion" / "item_views.csv").sort("views", descending=True)
    submission = Checker(roster(pl.read_csv(sample)["user_id"], views["item_id"])).check(sample)
    assert submission.items.shape == (193_113, 10)
    assert submission.notices == []
