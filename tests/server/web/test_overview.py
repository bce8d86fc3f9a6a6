"""The overview and the data page explain a contest with nothing typed by its organiser."""

import math
import re
from typing import get_args

import polars as pl
import pytest

from kion_kit.manifest import Columns, Manifest, Metric
from kion_kit.split import SplitOptions, split
from kion_server.guide.example import worked_example
from tests.server.web.reading import part, text_of


@pytest.fixture
def site(folder, open_site):
    return open_site(folder)


@pytest.fixture
def rated_log(tmp_path):
    """Each of 60 users rates a different item on each of 28 days, so no user is cold."""
    rows = [
        (user, (user + day) % 40, f"2024-01-{day + 1:02}", 1 + (user * day) % 10)
        for user in range(60)
        for day in range(28)
    ]
    frame = pl.DataFrame(rows, ["user_id", "item_id", "timestamp", "rating"], orient="row")
    frame.write_csv(path := tmp_path / "ratings.csv")
    return path


@pytest.fixture
def overview_of(rated_log, tmp_path, open_site):
    def overview(options):
        split(rated_log, tmp_path / "contest", SplitOptions(**options))
        return open_site(tmp_path / "contest").visitor.get("/")

    return overview


TWO_WEEKS = "Public board 15 January 2024 – 21 January 2024 Private board 22 January 2024 – 28 Jan"
HALVES = "A secret half of the target users"


@pytest.mark.parametrize(
    ("options", "said", "not_said"),
    [
        ({}, ["before 15 January 2024", TWO_WEEKS, "already has it"], [HALVES, "cold", "Only"]),
        ({"boards": "users"}, ["Both boards 22 January 2024 – 28 January 2024", HALVES], []),
        ({"boards": "users", "window": "1d"}, ["Both boards 28 January 2024 These"], []),
        (
            {"boards": "users", "window": "36h", "end": "2024-01-28"},
            ["26 January 2024, 12:00 – 28 January 2024, 00:00"],
            [],
        ),
        ({"holdout": True, "hide_share": 0.3}, ["A random 30% of each", HALVES], ["2024", "UTC"]),
        ({"holdout": True, "keep": 5}, ["you get the first 5 items", "are 12 target"], ["random"]),
        (
            {"holdout": True, "keep": 5, "empty_share": 0.25},
            ["For 25% of the target users, every item", "3 of them are cold"],
            ["Each of them has events"],
        ),
        ({"leave_last": 2}, ["The last 2 events of each", "hidden events"], ["random", "period"]),
        ({"new_items_only": True}, ["in your data does not count"], ["counts even if"]),
        (
            {"min_user_events": 3, "min_item_events": 2},
            ["Users with fewer than 3 training", "Items with fewer than 2 training"],
            [],
        ),
        ({"relevant_from": 8}, ["Only events with a rating of 8 or more count"], []),
        ({"label_where": "rating < 9"}, ["meet the condition rating < 9 count"], []),
    ],
)
def test_the_overview_describes_each_kind_of_split(overview_of, options, said, not_said):
    task = text_of(part(overview_of(options), 'id="task"'))
    assert [words for words in said if words not in task] == []
    assert [words for words in not_said if words in task] == []
    assert not re.search(r"\.[A-Z]", task), "two sentences have no space between them"


@pytest.mark.parametrize(
    ("is_test", "said"),
    [
        (pl.col("item_id") % 5 == pl.col("user_id") % 5, "set some events aside as test data"),
        (pl.col("timestamp") > "2024-01-25", "Both boards 26 January 2024 – 28 January 2024"),
    ],
)
def test_an_own_test_file_is_not_described_by_a_guessed_rule(rated_log, overview_of, is_test, said):
    events, test = pl.read_csv(rated_log), rated_log.with_name("test.csv")
    events.filter(is_test).write_csv(test)
    events.remove(is_test).write_csv(rated_log)
    task = text_of(part(overview_of({"test": test}), 'id="task"'))
    assert said in task and HALVES in task and "random" not in task


def evaluate(arithmetic):
    python = re.sub(r"log₂(\d+)", r"log2(\1)", arithmetic)
    return eval(python, {"log2": math.log2})


@pytest.mark.parametrize("k", [1, 2, 10])
@pytest.mark.parametrize(
    "rules",
    [
        *({"metric": metric} for metric in get_args(Metric)),
        {"denominator": "min"},
        {"metric": "ndcg", "columns": Columns(rating="rating"), "relevant_from": 8},
    ],
)
def test_the_examples_arithmetic_gives_the_scorers_numbers(rules, k):
    example = worked_example(Manifest(k=k, **rules))
    equations = [example.calculation, *example.user_calculations.values()]
    assert " = " in example.calculation
    for arithmetic, value in (each.split(" = ") for each in equations if " = " in each):
        assert evaluate(arithmetic) == pytest.approx(float(value), abs=1e-4)


@pytest.mark.parametrize(
    ("rules", "formula", "score"),
    [
        ({}, "AP@10 = (1/r1 + 2/r2 + … + h/rh) / R", 0.4167),
        ({"denominator": "min", "k": 2}, "h/rh) / min(R, 2)", 0.25),
        ({"metric": "ndcg"}, "NDCG@10 = DCG / IDCG", 0.5857),
        ({"metric": "ndcg", "relevant_from": 4}, "the user's rating", 0.5731),
        ({"metric": "recall"}, "Recall@10 = h / R", 0.8333),
        ({"metric": "pooled_recall"}, "Σ h / Σ R", 0.75),
        ({"metric": "precision"}, "Precision@10 = h / 10", 0.15),
        ({"metric": "hit_rate"}, "min(h, 1)", 1),
        ({"metric": "mrr"}, "RR@10 = 1 / r1", 0.6667),
    ],
)
def test_each_metric_has_its_formula_and_a_worked_example(overview_of, rules, formula, score):
    explanation = text_of(part(overview_of(rules), 'id="metric"'))
    assert formula in explanation and explanation.endswith(f"= {score}")


def test_the_overview_follows_the_phase_and_names_the_winners_only_after_the_reveal(site):
    red, blue = site.team("red"), site.team("blue")
    site.enter(site.team("popular", baseline=True), 1, 1)
    site.enter(red, 0.9, 0.2)
    site.enter(blue, 0.2, 0.9)
    site.set(opens_at="2030-05-02 00:00Z", deadline="2030-05-03 00:00Z")
    phrases = ("Upload predictions", "Pick two finals", "not started", "has passed", "is over")

    def shown():
        text = text_of(red.get("/").text)
        assert "Closed Closed" not in text
        return [phrase for phrase in (*phrases, "1 blue") if phrase in text]

    assert shown() == ["Pick two finals", "not started"]
    site.wait(days=1)
    assert shown() == ["Upload predictions", "Pick two finals"]
    site.wait(days=1)
    assert shown() == ["has passed"]
    site.organiser.reveal()
    assert shown() == ["is over", "1 blue"]
    final = dict(site.visitor.board("private", "team", "score"))
    winners = text_of(part(site.visitor.get("/"), "winners", "ol"))
    assert winners == f"1 blue {final['blue']:.5f} 2 red {final['red']:.5f}"
    site.set(board_needs_signin="yes")
    assert "blue" not in site.visitor.get("/").text and "1 blue" in shown()


def test_anyone_reads_about_the_columns_and_only_participants_see_rows(site):
    (site.folder / "release" / "notes.txt").write_text("Read me")
    first_row = (site.folder / "release" / "interactions.csv").read_text().splitlines()[1]
    team = site.team("red")

    def sees_rows(visitor):
        page = visitor.get("/data")
        text = text_of(page.text)
        assert "timestamp When the event happened" in text
        assert "notes.txt 7 bytes A file that the organiser added" in text
        assert ("/api/data/" in page.text) == (first_row.replace(",", " ") in text)
        return "/api/data/" in page.text

    assert [sees_rows(site.visitor), sees_rows(team)] == [False, True]
    site.set(opens_at="2030-05-02 00:00Z")
    assert [sees_rows(site.visitor), sees_rows(team), sees_rows(site.admin())] == [
        False,
        False,
        True,
    ]


def test_a_feature_is_described_by_its_values_without_showing_one(site):
    path = site.folder / "release" / "items.csv"
    row = pl.int_range(pl.len())
    features = {"year": pl.when(row % 4 > 0).then(1990 + row % 2), "genre": pl.lit("drama")}
    pl.read_csv(path).with_columns(**features).write_csv(path)
    text = text_of(site.visitor.get("/data").text)
    assert "year Numbers, with 2 distinct values. Filled in 75% of the rows." in text
    assert "genre Text, with 1 distinct value. Filled in 100% of the rows." in text
    assert "drama" not in text


def test_the_report_leads_back_to_the_data(site, monkeypatch):
    monkeypatch.setattr("kion_kit.report.data_report", lambda release: "<main><h1>Report</h1>")
    assert '<a href="/data">← Back to the data</a>' in site.team("red").get("/report").text


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("/nope", "There is no page at this address."),
        ("/signout", "cannot be opened in this way"),
        ("/leaderboard?page=0", "wrong value for “page”"),
        ("/leaderboard?board=best", "wrong value for “board”"),
    ],
)
def test_a_wrong_address_gets_a_plain_sentence(site, address, message):
    assert message in text_of(site.visitor.get(address).text)


def test_an_upload_after_the_session_ended_says_to_sign_in_again(site):
    answer = site.visitor.upload(site.file())
    assert answer.status_code == 401 and "Your session has ended" in answer.json()["detail"]


def test_a_corrected_log_that_does_not_exist_is_named_as_a_path(site):
    answer = site.admin().fill("/admin", do="rescore", log="nope")
    assert "There is no file or folder at 'nope'" in text_of(answer.text)
