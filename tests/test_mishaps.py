"""Ctrl-C, a full disk, a read-only folder and a wrong path: one line, and nothing half-written."""

import os
import resource
import signal
import subprocess
import sys
import time

import pytest

from kion_kit.simulate import simulate
from kion_kit.split import split

pytestmark = pytest.mark.slow

# Each takes its input as {log} or {contest}, and writes {out}.
COMMANDS = {
    "simulate": "simulate --scale 0.01 --out {out}",
    "split": "split {log} --out {out}",
    "report": "report {contest} --out {out}",
    "baseline": "baseline popular {contest} --out {out}",
    "backtest": "backtest {contest} --models popular --folds 1 --report {out}",
    "score": "score {contest} {contest}/release/sample_submission.csv --csv {out}",
    "demo": "demo --no-serve --out {out}",
    "backup": "admin backup {contest} --out {out}",
    "export": "admin export {contest} audit --out {out}",
    "restore": "admin restore {backup} --out {out}",
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    simulate(folder / "log", 0.01)
    split(folder / "log", folder / "contest")
    paths = {"log": folder / "log", "contest": folder / "contest"}
    assert start("backup", **paths, out=folder / "backup.zip").wait() == 0
    return paths | {"backup": folder / "backup.zip"}


def start(name, prefix=(), before=None, **paths):
    words = COMMANDS[name].format(**paths).split()
    command = [*prefix, sys.executable, "-B", "-m", "kion_cli", *words]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=before
    )


def assert_one_line(process, folder, code, *reasons):
    errors = process.communicate(timeout=300)[1]
    lines = [line for line in errors.splitlines() if not line.startswith(("Simulating", "Running"))]
    assert (process.returncode, len(lines)) == (code, 1), errors
    assert any(reason in lines[0] for reason in reasons), errors
    assert not list(folder.iterdir())


@pytest.mark.parametrize("name", COMMANDS)
def test_a_disk_that_takes_no_more(name, inputs, tmp_path):
    def shrink_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))

    if name in ("baseline", "backtest", "report"):  # Compiled code and fonts are stored first.
        assert start(name, **inputs, out=tmp_path / "warm").wait() == 0
    folder = tmp_path / "full"
    folder.mkdir()
    assert_one_line(
        start(name, before=shrink_the_disk, **inputs, out=folder / "out"),
        folder,
        1,
        "too large",
        "disk I/O error",  # What SQLite says where it cannot tell the cause.
        "its disk is full",
    )


@pytest.mark.parametrize("name", COMMANDS)
def test_a_read_only_folder(name, inputs, tmp_path):
    tmp_path.chmod(0o500)
    like_a_user = ["setpriv", "--bounding-set", "-dac_override"] if os.geteuid() == 0 else []
    assert_one_line(
        start(name, like_a_user, **inputs, out=tmp_path / "out"), tmp_path, 1, "Permission denied"
    )


@pytest.mark.parametrize("name", sorted(COMMANDS.keys() - {"simulate", "demo"}))
def test_a_wrong_path(name, tmp_path):
    missing = tmp_path / "missing"
    assert_one_line(
        start(name, log=missing, contest=missing, backup=missing, out=tmp_path / "out"),
        tmp_path,
        1,
        str(missing),
    )


def test_ctrl_c(tmp_path):
    # A job that a shell runs in the background inherits an ignored SIGINT.
    process = start(
        "demo", before=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), out=tmp_path / "out"
    )
    while process.poll() is None and not list(tmp_path.glob(".draft-*/submissions")):
        time.sleep(0.01)
    process.send_signal(signal.SIGINT)
    assert_one_line(process, tmp_path, 130, "Interrupted")
