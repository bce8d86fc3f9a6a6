import json

import pytest

from benchmarks.formats import FORMATS
from benchmarks.harness import PEER_PYTHON, peer
from kion_scorer import Evaluator
from kion_scorer.beyond_accuracy import BeyondAccuracy
from tests.scorer.contest import labels_frame, lists_frame, random_contest, random_release, roster

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not PEER_PYTHON.exists(), reason="RecTools and ranx: `make bench` installs them"
    ),
]


def test_metrics_agree_with_rectools_and_ranx(tmp_path, monkeypatch):
    # Compiling ranx's kernels would take far longer than running them on so little.
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    lists, labels = random_contest(0, users=400, items=60, k=10, short=True, graded=True)
    file = tmp_path / "long.csv"
    file.write_bytes(FORMATS["long-rank"](lists_frame(lists)))
    labels_frame(labels, graded=True).write_csv(tmp_path / "labels.csv")
    answers = json.loads(peer("metrics", file, 10, tmp_path / "labels.csv").output.splitlines()[-1])
    assert {name: len(theirs) for name, theirs in answers.items()} == dict.fromkeys(
        ["rectools", "ranx", "ranx graded"], 6
    )
    for name, theirs in answers.items():
        pairs = labels_frame(labels, graded="graded" in name)
        ours = Evaluator(roster(range(400), range(60)), {"public": pairs}).score(file)["public"]
        assert {key: ours["all"][key] for key in theirs} == pytest.approx(theirs, abs=1e-12, rel=0)


def test_metrics_beyond_accuracy_agree_with_rectools(tmp_path):
    lists, labels = random_contest(0, users=200, items=60, k=10, short=True)
    release = random_release(0, users=200, items=60, k=10)
    file, events = tmp_path / "long.csv", tmp_path / "events.csv"
    file.write_bytes(FORMATS["long-rank"](lists_frame({user: lists[user] for user in labels})))
    release.interactions.write_csv(events)
    theirs = json.loads(peer("beyond_accuracy", file, 10, events).output.splitlines()[-1])
    evaluator = Evaluator(release, {"public": labels_frame(labels)})
    ours = BeyondAccuracy(evaluator, release).score(lists_frame(lists))["all"]
    assert ours == pytest.approx(theirs, abs=1e-12, rel=0)
