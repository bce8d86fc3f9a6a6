"""The numbers on the scoring page are the scorer's, and the page's code runs."""

import re
from fractions import Fraction
from pathlib import Path

import pytest

from kion_kit.release.folder import write_release
from kion_scorer import Evaluator
from tests.baselines.planted import planted_holdout
from tests.scorer.contest import labels_frame, lists_frame, roster

PAGE = (Path(__file__).parents[2] / "docs/reference/scoring.md").read_text(encoding="utf-8")


def numbers(text):
    return [int(each) for each in re.findall(r"\d+", text)]


def test_the_worked_example_is_what_the_scorer_computes():
    items = numbers(re.search(r"^\| item \|.*", PAGE, re.M)[0])
    rows = re.findall(r"^\| (\d) \|(.*)\|(.*)\|(.*)\| (0\.\d{4}) \|$", PAGE, re.M)
    labels = {int(user): dict.fromkeys(numbers(own), 1) for user, own, *_ in rows}
    evaluator = Evaluator(roster([1, 2, 3, 4], items), {"public": labels_frame(labels)})
    lists = lists_frame(dict.fromkeys([1, 2, 3, 4], items))
    for (user, _, ranks, calculation, stated), value in zip(
        rows, evaluator.lead_values(lists), strict=True
    ):
        assert numbers(ranks) == [n for n, item in enumerate(items, 1) if item in labels[int(user)]]
        precisions = sum(map(Fraction, re.findall(r"\d+/\d+", calculation)))
        assert precisions / numbers(calculation)[-1] == pytest.approx(value)
        assert stated == f"{value:.4f}"
    scores = evaluator.score(lists)["public"]["all"]
    assert f"({' + '.join(row[-1] for row in rows)}) / 3 = **{scores['map@10']:.4f}**" in PAGE
    del scores["coverage@10"]
    stated = dict(re.findall(r"^\| `(\w+)` \|.*\| (0\.\d{4}) \|$", PAGE, re.M))
    assert stated == {name.removesuffix("@10"): f"{value:.4f}" for name, value in scores.items()}


def test_a_participant_can_run_the_pages_commands_and_code(kion, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_release(planted_holdout().release, tmp_path / "release")
    blocks = dict(re.findall(r"^```(sh|python)\n(.*?)^```", PAGE, re.M | re.S))
    for line in blocks["sh"].splitlines():
        done = kion(*line.split()[1:])
        assert done.returncode == 0, done.stderr
    exec(blocks["python"], {})
    assert "Example users" in Path("popular.html").read_text(encoding="utf-8")
    assert "Wins, ties and losses" in Path("comparison.html").read_text(encoding="utf-8")
