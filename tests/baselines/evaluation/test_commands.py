import json
import re
import sys
from dataclasses import asdict, replace
from types import ModuleType

import numpy as np
import polars as pl
import pytest

from kion_baselines import DenseModel, backtest, create, recommend
from kion_baselines.models.registry import MODELS, recipe_names
from kion_baselines.runtime.cache import key_of
from kion_baselines.runtime.libraries import import_compiled
from kion_kit import Release
from kion_kit.errors import KionError
from kion_kit.manifest import Columns, HoldoutRule, Manifest
from kion_kit.release.folder import write_release
from kion_scorer import Scorer
from kion_scorer.beyond_accuracy import BeyondAccuracy
from tests.baselines.planted import planted_holdout, planted_log


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted") / "release"
    release = planted_holdout().release
    items = release.items.with_columns(title="<b>" + pl.col("title"))
    write_release(replace(release, items=items), folder)
    return folder


def test_baseline_leaves_a_submission_a_record_and_a_report(kion, release, tmp_path):
    out = tmp_path / "blend.csv"
    done = kion(
        "baseline",
        "blend",
        release,
        "--out",
        out,
        "--seed",
        3,
        "--param",
        "label_windows=2",
        "--export",
        tmp_path / "frames",
    )
    assert done.returncode == 0, done.stderr
    assert kion("check", out, release).returncode == 0
    record = json.loads((tmp_path / "blend.run.json").read_text())
    assert (record["seed"], record["config"]["label_windows"]) == (3, 2)
    score = record["validation_score"]
    assert score["low"] < record["validation"]["all"]["map@10"] < score["high"]
    assert done.stdout == (
        "Validation map@10: {value:.4f} (95% interval {low:.4f} to {high:.4f}, {users} users), "
        "on simulated data\n"
    ).format(**score)
    assert record["stages"]["Training the rankers"]["seconds"] > 0
    assert record["versions"]["polars"] == pl.__version__
    report = (tmp_path / "blend.report.html").read_text()
    for part in ("Candidate recall", "Feature importance", "&lt;b&gt;Work", "Simulated data"):
        assert part in report
    assert report.count("<svg") == 3, "each plot is drawn once"
    assert "The score of " in report, "features are explained"
    assert "<b>" not in report and not re.search(r"(src|href)=.https?:", report)
    assert pl.read_parquet(tmp_path / "frames" / "training")["window"].unique().to_list() == [1, 2]


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["popular", "--param", "half_life"], 2, "KEY=VALUE"),
        (["popular", "--param", "half_life=-1"], 1, "greater than 0"),
        (["missing.toml"], 1, "No such file"),
        (["MISSING.TOML"], 1, "No such file"),
        (["missing.py:Model"], 1, "No such file"),
        (["no.such.module:Model"], 1, "no module no.such.module"),
        (["json:JSONDecoder"], 1, "is not a model"),
        (["popular", "--param", 'segments=["shoe_size"]'], 1, "shoe_size"),
    ],
)
def test_baseline_refuses_with_a_reason_and_writes_nothing(
    kion, release, tmp_path, arguments, code, message
):
    done = kion("baseline", arguments[0], release, "--out", tmp_path / "out.csv", *arguments[1:])
    assert (done.returncode, message in done.stderr) == (code, True), done.stderr
    assert not list(tmp_path.iterdir())


def test_nothing_is_written_into_a_release(kion, release):
    done = kion("baseline", "popular", release, "--out", release / "sample_submission.csv")
    assert done.returncode == 1 and "inside the release" in done.stderr


def test_backtest_agrees_with_scoring_a_holdout_by_hand(kion, release):
    done = kion(
        "backtest",
        release,
        "--models",
        "itemknn",
        "--folds",
        1,
        "--json",
        "--param",
        "itemknn.last=2",
    )
    best, *rules = map(json.loads, done.stdout.splitlines())
    yardstick = next(rule for rule in rules if rule["model"] == "plain-popular")
    assert best["over_simple_rule"] == best["folds"][0] / max(rule["folds"][0] for rule in rules)
    holdout = Release.load(release).holdout()
    labels = {"all": pl.concat(holdout.labels.values())}
    lists = recommend("itemknn", holdout.release, last=2).to_pandas()
    assert best["next"] == Scorer(holdout.release, labels).score(lists)["all"]
    by_hand = Scorer(holdout.release, labels).estimate(lists, "all").summary()
    assert best["score"] == pytest.approx(asdict(by_hand))
    assert (best["model"], yardstick["model"]) == ("itemknn", "plain-popular")
    assert best["over_plain_popular"] > 2 and yardstick["from_best"]["p_value"] < 0.001
    assert "after" not in best


def test_backtest_prints_both_horizons_and_draws_a_page(kion, release, tmp_path):
    page = tmp_path / "backtest.html"
    done = kion(
        "backtest", release, "--models", "popular", "--folds", 2, "--depths", "--report", page
    )
    for part in (
        "next hot",
        "next cold",
        "after hot",
        "fit s",
        "predict s",
        "simulated",
        "By depth",
    ):
        assert part in done.stdout
    assert re.search(r"next cold \(\d+ users\)", done.stdout)
    popular = [line for line in done.stdout.splitlines() if re.match(r" ?popular +0", line)]
    intervals = [len(re.findall(r"0\.\d{4} to [01]\.\d{4}", line)) for line in popular]
    assert intervals == [1, 2, 3]
    assert page.read_text().count('<figure class="wide"><svg') == 2
    too_many = kion("backtest", release, "--models", "popular", "--folds", 9)
    assert too_many.returncode == 1 and "Fold 9 has no events before" in too_many.stderr


def test_groups_by_title_get_their_own_pooled_recall():
    rules = Manifest(holdout=HoldoutRule(empty_share=0.3), metric="pooled_recall")
    log = replace(planted_log(), manifest=rules)
    result = backtest(log, [], folds=1)
    holdout = log.holdout(seed=1)
    evaluator = Scorer(holdout.release, {"public": pl.concat(holdout.labels.values())})
    lists = recommend("plain-popular", holdout.release)
    expected = evaluator.score(lists)["public"]["cold"]["pooled_recall@10"]
    record = next(each for each in result.records() if each["model"] == "plain-popular")
    assert record["next"]["title only"]["pooled_recall@10"] == pytest.approx(expected)
    assert result.score("plain-popular", group="title only").value == pytest.approx(expected)


def test_tune_gives_intervals_even_from_a_journal_without_them(kion, release, tmp_path):
    command = ["tune", "itemknn", release, "--trials", 1, "--out", tmp_path / "a.toml"]
    first = kion(*command)
    score = r"trial 1: map@10 0\.\d{4} \(95% interval 0\.\d{4} to 0\.\d{4}, \d+ users\)"
    assert re.search(score, first.stdout) and re.search(score, first.stderr)
    journal = tmp_path / "a.trials.log"
    lines = journal.read_bytes().splitlines(keepends=True)
    kept = [line for line in lines if b'"score"' not in line]
    assert len(kept) == len(lines) - 1
    journal.write_bytes(b"".join(kept))
    assert kion(*command).stdout == first.stdout


def test_tune_starts_from_a_file_of_parameters_and_again_after_an_edit(kion, release, tmp_path):
    start, out = tmp_path / "start.toml", tmp_path / "out.toml"
    for seen_items in ("true", "false"):
        start.write_text(f'model = "popular"\n[parameters]\nrepeats = {seen_items}\nsegments = []')
        done = kion("tune", start, release, "--trials", 1, "--out", out, "--vary", "trials=0,1")
        assert "Finished trial 1" in done.stderr
        config = create(str(out)).config
        assert (config.repeats, config.segments) == (seen_items == "true", [])


def test_a_runs_novelty_counts_the_events_of_all_users(kion, release, tmp_path):
    assert kion("baseline", "plain-popular", release, "--out", tmp_path / "a.csv").returncode == 0
    holdout = Release.load(release).holdout()
    evaluator = Scorer(holdout.release, {"public": pl.concat(holdout.labels.values())})
    lists = recommend("plain-popular", holdout.release)
    novelty = BeyondAccuracy(evaluator, holdout.release).score(lists)["all"]["novelty@10"]
    report = (tmp_path / "a.report.html").read_text(encoding="utf-8")
    assert f'novelty@10</td><td class="number">{novelty:.2f}<' in report


class AlwaysEight(DenseModel):
    predicts_ratings = True

    def fit(self, history):
        pass

    def score_items(self, history, users):
        return np.full((len(users), history.n_items), 8.0)


def test_rmse_is_over_every_hidden_rating_not_only_the_relevant():
    rules = Manifest(holdout=HoldoutRule(), relevant_from=5, columns=Columns(rating="rating"))
    log = replace(planted_log(), manifest=rules)
    records = {each["model"]: each for each in backtest(log, [AlwaysEight()], folds=1).records()}
    hidden = pl.concat(log.holdout(seed=1).hidden.values())["rating"]
    assert set(hidden) == {2, 9}
    assert records["AlwaysEight"]["next"]["all"]["rmse"] == pytest.approx(
        ((hidden - 8) ** 2).mean() ** 0.5
    )
    assert "rmse" not in records["plain-popular"]["next"]["all"]


def test_models_lists_everything_with_parameters(kion):
    listing = kion("models").stdout
    assert all(name in listing for name in [*MODELS, *recipe_names()])
    assert re.search(r"weighting=auto +The similarity", kion("models", "itemknn").stdout)


def test_every_model_and_recipe_has_the_contract_suite():
    import importlib
    from pathlib import Path

    from tests.baselines.contract import Contract

    for module in ("models", "blend"):
        for path in (Path(__file__).parents[1] / module).glob("test_*.py"):
            importlib.import_module(f"tests.baselines.{module}.{path.stem}")

    def covered(kind):
        return {kind.name}.union(*map(covered, kind.__subclasses__()))

    assert {*MODELS, *recipe_names()} - covered(Contract) == {"plain-popular"}


def test_a_missing_openmp_is_one_line(tmp_path, monkeypatch):
    (tmp_path / "compiled.py").write_text(
        'raise OSError("libgomp.so.1: cannot open shared object")'
    )
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(KionError, match="apt-get install libgomp1"):
        import_compiled("compiled")


def test_the_reports_pooled_recall_is_that_of_the_record(kion, tmp_path):
    release = planted_holdout().release
    rules = release.manifest.model_copy(update={"metric": "pooled_recall"})
    write_release(replace(release, manifest=rules), tmp_path / "release")
    assert (
        kion("baseline", "popular", tmp_path / "release", "--out", tmp_path / "a.csv").returncode
        == 0
    )
    cold = json.loads((tmp_path / "a.run.json").read_text())["validation"]["cold"]
    report = re.sub(r"<[^>]+>", " ", (tmp_path / "a.report.html").read_text())
    value, low, high = map(
        float, re.findall(r"cold +\d+ +([\d.]+) +([\d.]+) to ([\d.]+)", report)[0]
    )
    assert value == pytest.approx(cold["pooled_recall@10"], abs=1e-3)
    assert 0 <= low < value < high <= 1


def test_an_own_module_is_in_the_cache_key_whatever_its_name(tmp_path, monkeypatch, unedited_code):
    def key_with(text):
        helper = ModuleType("kion_features")
        helper.__file__ = str(tmp_path / "kion_features.py")
        (tmp_path / "kion_features.py").write_text(text)
        monkeypatch.setitem(sys.modules, "kion_features", helper)
        return key_of(AlwaysEight())

    assert key_with("SIGN = 1") == key_with("SIGN = 1") != key_with("SIGN = -1")
