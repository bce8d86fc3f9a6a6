import re
import shutil
import zipfile
from dataclasses import replace
from html import unescape
from pathlib import Path

import polars as pl
import pytest

from kion_kit.errors import KionError
from kion_kit.hidden import write_labels
from kion_kit.manifest import Columns, Manifest
from kion_kit.release import Release
from kion_kit.release.folder import write_release
from kion_kit.submission import write_submission
from kion_scorer import Evaluator
from kion_scorer.report import write_report
from kion_scorer.report.board import ReportedBoard
from kion_scorer.report.scores import history_length_plot
from tests.platforms import is_private
from tests.scorer.contest import labels_frame, lists_frame

USERS = pl.Series("user_id", range(6))
# Users 0 and 1 have two events, user 2 has one, and the others are cold.
EVENTS = {"user_id": [0, 0, 1, 1, 2], "item_id": [4, 3, 3, 4, 3], "position": [2, 1, 1, 2, 1]}
TITLES = {"item_id": [1, 2, 3, 4], "title": ["<b>One", "Two", "Three", None]}
RELEASE = Release(
    Manifest(k=2, columns=Columns(position="position")),
    pl.DataFrame(EVENTS),
    USERS.to_frame(),
    pl.DataFrame(TITLES),
    USERS,
)
PUBLIC = labels_frame({user: {1: 1} for user in USERS})
PRIVATE = labels_frame({user: {2: 1, 987654: 1} for user in USERS})
# On the public board A scores 1, 1, 1/2, 1/2, 0, 0 and B scores 0, 1/2, 1/2, 1, 0, 0.
LISTS = {
    "a.csv": dict(enumerate([(1, 2), (1, 2), (2, 1), (2, 1), (2, 3), (2, 77)])),
    "b.csv": dict(enumerate([(2, 3), (2, 1), (3, 1), (1, 2), (2, 3), (2, 3)])),
    "zero.csv": dict.fromkeys(USERS, (3, 4)),
    "partial.csv": {0: (1, 1)},
}


@pytest.fixture
def report(kion, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_release(RELEASE, tmp_path / "contest" / "release")
    write_labels(tmp_path / "contest", {"public": PUBLIC, "private": PRIVATE})
    for name, lists in LISTS.items():
        write_submission(lists_frame(lists), name)

    def run(*arguments, code=0):
        done = kion("score", "contest", "--board", "public", *arguments, "--report", "page.html")
        assert done.returncode == code, done.stderr
        return words("page.html")

    return run


def words(path):
    page = Path(path).read_text(encoding="utf-8")
    assert "<b>" not in page and "<script" not in page
    return unescape(" ".join(re.sub(r"<[^>]+>", " ", page).split()))


def test_one_file_gets_scores_by_segment_every_metric_and_examples(report):
    text = report("a.csv")
    for segment in (
        "all 6 0.5000",
        "hot 3 0.8333",
        "cold 3 0.1667",
        "1 1 0.5000 -",
        "2–4 2 1.0000",
    ):
        assert segment in text
    assert "hit_rate@2 0.6667 (" in text
    assert "popularity_bias@2 0.2500 0.0000 0.5000" in text
    assert (
        "User 0. Training events: 2. Labels: 1. map@2: 1.0000. history, latest first recommended "
        "labels item 4 1. <b>One ✓ <b>One Three 2. Two"
    ) in text


def test_two_files_show_on_which_users_they_differ(report):
    text = report("a.csv", "b.csv")
    assert "A: a.csv 0.5000" in text and "B: b.csv 0.3333" in text
    assert "The scores differ for 3 users. The difference is not significant" in text
    assert "hot 3 0.8333 0.3333 +0.5000" in text and "cold 3 0.1667 0.3333 -0.1667" in text
    assert "A wins ties B wins all 2 3 1 hot 2 1 0 cold 0 2 1 1 0 1 0 2–4 2 0 0" in text
    _, won_by_a, won_by_b = re.split("These are the users for whom . wins", text)
    assert re.findall(r"User (\d)", won_by_a) == ["0", "1"]
    assert re.findall(r"User (\d)", won_by_b) == ["3"]


def test_a_wide_interval_does_not_flatten_the_plot():
    board = ReportedBoard(Evaluator(RELEASE, {"public": PUBLIC}), RELEASE, "public")
    only_one_hit = lists_frame(LISTS["zero.csv"] | {3: (2, 1)})
    figure = history_length_plot(board, {"A": board.score(only_one_hit).lead})
    assert figure.axes[0].get_ylim() == pytest.approx((0, 2 * 0.5 / 3))


def test_a_report_holds_nothing_of_the_other_board(report):
    assert "987654" in report("a.csv", "b.csv", "--board", "private")
    before = report("a.csv", "b.csv")
    write_labels("contest", {"public": PUBLIC, "private": labels_frame({0: {4: 1}})})
    assert report("a.csv", "b.csv") == before
    assert is_private(Path("page.html"))


def test_of_a_zip_of_many_the_best_two_are_compared(report):
    with zipfile.ZipFile("all.zip", "w") as archive:
        for number, name in enumerate(["zero.csv", "b.csv", "partial.csv", "a.csv", "zero.csv"]):
            archive.write(name, f"{number}{name}")
    text = report("all.zip", code=1)
    assert "A: all.zip/1b.csv 0.3333" in text and "B: all.zip/3a.csv 0.5000" in text


def test_lenient_and_equal_files_get_a_report(report):
    shutil.copy("partial.csv", "copy.csv")
    text = report("partial.csv", "copy.csv", "--lenient", "--json")
    assert "A: partial.csv 0.1667" in text and "Every user has the same score" in text


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["contest", "--report", "a.csv", "b.csv"], 2, "report.html"),
        (["contest", "a.csv", "--report", "contest/release/a.html"], 1, "inside the release"),
        (["contest", "a.csv", "--csv", "contest/release/a.csv"], 1, "inside the release"),
        (["contest", "partial.csv", "--report", "a.html"], 1, "users missing"),
        (["contest/release", "a.csv", "--report", "a.html"], 1, "contest/release --out local"),
    ],
)
def test_a_refusal_writes_nothing(kion, report, arguments, code, message):
    def files():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    before = files()
    done = kion("score", *arguments)
    assert done.returncode == code and message in done.stderr.replace("\\", "/")
    assert files() == before


def test_python_takes_frames_text_ids_and_a_release_with_no_events(tmp_path):
    release = replace(
        RELEASE,
        interactions=RELEASE.interactions.clear().cast({"item_id": pl.String}),
        items=pl.DataFrame({"item_id": ["007", "x"]}),
    )
    evaluator = Evaluator(release, {"public": labels_frame({0: {"007": 1}})})
    lists = lists_frame({user: ["x", "007"] for user in USERS})
    write_report(evaluator, release, {"mine": lists}, tmp_path / "a.html")
    assert "1. item x item 007 2. item 007 ✓" in words(tmp_path / "a.html")
    with pytest.raises(KionError, match="one or two"):
        write_report(evaluator, release, {}, tmp_path / "a.html")


@pytest.mark.parametrize("folder", ["format-1/contest", "format-2/course/hw1"])
def test_folders_of_earlier_formats_get_a_report(kion, tmp_path, folder):
    contest = Path(__file__).parents[1] / "fixtures" / folder
    sample = contest / "release" / "sample_submission.csv"
    assert kion("score", contest, sample, "--report", tmp_path / "a.html").returncode == 0
    assert "novelty@" in words(tmp_path / "a.html")
