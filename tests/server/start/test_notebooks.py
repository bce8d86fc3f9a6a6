"""The notebooks validate as the contest scores, and end in an entry."""

import json
import os
import sys
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from markdown_it import MarkdownIt
from nbclient import NotebookClient

from kion_kit import Release
from kion_kit.split import SplitOptions, split
from kion_scorer import Scorer
from kion_server.guide.notebooks import NOTEBOOKS
from kion_server.guide.notebooks.validation_plan import sqlite_columns
from tests.first_score import commands_on
from tests.server.helpers import FORMAT_1, PASSWORD
from tests.server.start.notebooks import code_of, fetch, run_here, without_install
from tests.server.web.reading import text_of

PAIR = ["user_id", "item_id"]
HOSTILE = 'when "\'\\ {x} $a$ *b* <i> """); raise SystemExit #'
ODD_IDS = ["007", "NA", "null", "a, b", 'say "hi"', "[1]", "Ёж"]


def events(days=42, count=3000):
    random = np.random.default_rng(0)
    ids = [*ODD_IDS, *map(str, range(100, 250))]
    weights = 1 / np.arange(1, len(ids) + 1)
    seconds = random.permutation(np.linspace(0, days * 86400 - 1, count).astype(int))
    return pl.DataFrame(
        {
            "user_id": random.integers(0, 300, count),
            "item_id": random.choice(ids, count, p=weights / weights.sum()),
            "timestamp": [datetime(2024, 1, 1) + timedelta(seconds=int(s)) for s in seconds],
            "rating": random.integers(0, 6, count),
            "kind": random.choice(["buy", "view"], count),
        }
    )


TIMES = events()
POSITIONS = TIMES.with_columns(position=pl.col("timestamp").rank().over("user_id").cast(int))
POSITIONS = POSITIONS.drop("timestamp")
NEITHER = TIMES.select(PAIR)
SHORT = events(days=20)


@pytest.fixture
def serve(open_site, tmp_path, monkeypatch):
    """Split a log and serve it. The notebook's folder is the current one, and it has a token."""

    def split_and_serve(log, **options):
        split(log, tmp_path / "contest", SplitOptions(secret_from=FORMAT_1, **options))
        site = open_site(tmp_path / "contest")
        monkeypatch.setenv("KION_TOKEN", site.organiser.add_team("red"))
        monkeypatch.chdir(tmp_path)
        return site

    return split_and_serve


def pairs_of(labels):
    return {(user, item) for user, items in labels.items() for item in items}


def assert_scores_match_the_scorers(variables, holdout):
    metric = holdout.release.manifest.metric_label
    parts = holdout.labels
    if "validation" in variables["labels"]:
        parts = {"validation": pl.concat(parts.values())}
    assert {part: pairs_of(labels) for part, labels in variables["labels"].items()} == {
        part: set(labels.select(PAIR).cast(pl.String).iter_rows()) for part, labels in parts.items()
    }
    assert len(variables["train"]) == len(holdout.release.interactions)
    scorer, users = Scorer(holdout.release, parts), holdout.release.targets.cast(pl.String)
    for name, model in variables["models"].items():
        lists = model(variables["train"], users)
        scores = scorer.score(pl.DataFrame({"user_id": users, "item_id": list(lists.values())}))
        expected = {part: groups["all"][metric] for part, groups in scores.items()}
        assert variables["scores"].loc[name].to_dict() == pytest.approx(expected)
    assert variables["scores"].to_numpy().max() > 0


RATED = {"publish": ("rating", "kind"), "rating_col": "rating"}
CONTESTS = {
    "weeks": (TIMES, {"hide_item_ids": False}),
    "one window": (TIMES, {"boards": "users", "window": "36h", "denominator": "min", "k": 1}),
    "ratings": (TIMES, {"metric": "ndcg", "relevant_from": 2, "k": 3, **RATED}),
    "condition": (TIMES, {"metric": "mrr", "label_where": "KIND = 'buy' AND rating > 1", **RATED}),
    "rare ids": (TIMES, {"metric": "precision", "min_user_events": 3, "min_item_events": 4}),
    "new items": (TIMES, {"metric": "pooled_recall", "new_items_only": True}),
    "last by time": (TIMES, {"metric": "hit_rate", "leave_last": 2}),
    "last by position": (POSITIONS, {"metric": "recall", "leave_last": 1}),
}


@pytest.mark.parametrize("contest", CONTESTS)
def test_the_starter_has_our_holdouts_labels_and_our_scorers_scores(serve, contest):
    log, options = CONTESTS[contest]
    site = serve(log, **options)
    variables = run_here(fetch(site, "starter"))
    assert_scores_match_the_scorers(variables, Release.load(site.folder).holdout())
    assert variables["entry"]["notices"] == []
    assert site.visitor.board("public", "score") == [(variables["entry"]["public_score"],)]


def test_the_starter_hides_as_many_random_events_as_our_holdout(serve):
    site = serve(NEITHER, holdout=True, hide_share=0.3, metric="ndcg", k=4)
    variables = run_here(fetch(site, "starter"))
    holdout = Release.load(site.folder).holdout()
    theirs = pl.from_pandas(variables["hidden"]["validation"]).cast(pl.Int64)
    ours = pl.concat(holdout.hidden.values())
    assert sorted(theirs["user_id"]) == sorted(ours["user_id"])
    train = pl.from_pandas(variables["train"]).cast(pl.Int64)
    same_cut = replace(holdout.release, interactions=train)
    assert_scores_match_the_scorers(
        variables, replace(holdout, release=same_cut, labels={"all": theirs.unique()})
    )


def test_the_starter_keeps_the_first_items_of_a_share_of_the_users(serve):
    site = serve(POSITIONS, holdout=True, keep=3, target_share=0.5, empty_share=0.2)
    variables = run_here(fetch(site, "starter"))
    ours = Release.load(site.folder).holdout().release
    targets, train = set(variables["hidden"]["validation"]["user_id"]), variables["train"]
    kept = train[train["user_id"].isin(targets)].groupby("user_id")["position"].agg(tuple)
    assert len(targets) == len(ours.targets) and set(kept) == {(1, 2, 3)}
    assert len(kept) == ours.targets.is_in(ours.hot_users().implode()).sum() < len(targets)


def test_the_starter_shortens_windows_that_would_leave_nothing_to_train_on(serve):
    notebook = fetch(site := serve(SHORT), "starter")
    release = Release.load(site.folder)
    assert release.holdout().release.interactions.is_empty()
    shortened = replace(release, manifest=release.manifest.model_copy(update={"window": "2d"}))
    assert_scores_match_the_scorers(run_here(notebook), shortened.holdout())
    assert "these windows are shorter" in json.dumps(notebook)


@pytest.mark.parametrize(
    ("condition", "columns"),
    [("Kind IN ('buy')", ["kind"]), ("price > 1", []), ("kind ILIKE 'b%'", []), (None, [])],
)
def test_a_condition_is_applied_only_if_sqlite_can_run_it_on_the_release(condition, columns):
    assert sqlite_columns(condition, TIMES) == columns


def test_what_the_organiser_typed_stays_text_and_the_password_is_asked_for(serve, monkeypatch):
    site = serve(TIMES.rename({"timestamp": HOSTILE}), time_col=HOSTILE)
    site.set(title=HOSTILE)
    member = site.join("Аня")
    monkeypatch.delenv("KION_TOKEN")
    monkeypatch.setattr("builtins.input", lambda _: "Аня")
    monkeypatch.setattr("getpass.getpass", lambda _: PASSWORD)
    notebook = fetch(site, "starter")
    variables = run_here(notebook)
    assert variables["TIME"] == site.contest.manifest.columns.time
    assert "'\\ {x}" in variables["TIME"] and len(member.json("/api/submissions")) == 1
    heading = notebook.cells[0].source.splitlines()[0]
    assert text_of(MarkdownIt().render(heading)) == f"{HOSTILE}: starter notebook"
    assert "$" not in heading
    assert member.json("/start/starter.ipynb") == site.visitor.json("/start/starter.ipynb")
    with pytest.raises(RuntimeError, match=r"401.*unknown or revoked"):
        variables["call_server"]("team", token="wrong")


def test_the_two_stage_notebook_installs_as_the_page_does(serve):
    site = serve(TIMES)
    install = commands_on(site.visitor.get("/start").text)[0]
    assert code_of(fetch(site, "two-stage"))[0].replace(" --quiet", "") == f"%{install}"


def test_both_notebooks_come_in_russian_with_the_same_code(serve):
    site = serve(TIMES)
    assert site.visitor.get("/start/other.ipynb").status_code == 404
    for name in NOTEBOOKS:
        assert f'href="/start/{name}.ipynb"' in site.visitor.get("/start").text
        english, russian = fetch(site, name), fetch(site, name, **{"Accept-Language": "ru"})
        assert [code.replace('"ru"', '"en"') for code in code_of(russian)] == code_of(english)
        lines = [
            {
                line
                for cell in each.cells
                if cell.cell_type == "markdown"
                for line in cell.source.splitlines()
            }
            for each in (english, russian)
        ]
        assert lines[0] & lines[1] == {""}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("log", "options"),
    [(POSITIONS, {"holdout": True, "keep": 3, "hide_item_ids": False}), (SHORT, {})],
    ids=["positions", "short"],
)
def test_the_two_stage_notebook_runs_on_awkward_logs(serve, log, options):
    site = serve(log, **options)
    entry = run_here(fetch(site, "two-stage"))["entry"]
    assert site.visitor.board("public", "score") == [(entry["public_score"],)]
    assert entry["public_score"] > 0


REAL_LOGS = {
    "movietweetings": {"end": "2013-09-09"},
    "30music/plays.parquet": {"end": "2014-12-31"},
    "gowalla/train.txt": {"test": "gowalla/test.txt", "metric": "recall", "k": 20},
}
# In the starter's kernel, importing kion-kit or Polars fails, as it does in Colab.
ONLY_PANDAS = """import sys
sys.modules.update(dict.fromkeys(["polars", "httpx", "kion_kit", "kion_cli"]))"""


@pytest.mark.slow
@pytest.mark.parametrize("source", REAL_LOGS)
def test_both_notebooks_run_on_real_logs_and_two_stages_beat_popularity(
    serve, real_data, source, monkeypatch
):
    options = REAL_LOGS[source]
    if "test" in options:
        options = options | {"test": real_data / options["test"]}
    site = serve(real_data / source, **options)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent))
    starter, two_stage = fetch(site, "starter"), without_install(fetch(site, "two-stage"))
    starter.cells[1].source = f"{ONLY_PANDAS}\n{starter.cells[1].source}"
    for notebook in (starter, two_stage):
        NotebookClient(notebook).execute()
    second, first = site.browser(os.environ["KION_TOKEN"]).json("/api/submissions")
    assert second["public_score"] > first["public_score"] > 0
