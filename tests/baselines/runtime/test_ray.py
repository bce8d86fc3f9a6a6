"""A real cluster of two nodes on loopback gives what one process gives."""

import json
import subprocess
import sys
from dataclasses import replace

import polars as pl
import pytest

from kion_kit.release.folder import write_release
from tests.baselines.planted import planted_holdout

pytestmark = pytest.mark.slow

# The first worker to score a block after the flag is set kills itself, and takes the flag along.
FRAGILE = """
import os, signal
from pathlib import Path
from kion_baselines.models.neighbours.itemknn import ItemKNN

class Fragile(ItemKNN):
    def score(self, history, users):
        if len(users) == 4096:
            import ray
            if ray.is_initialized():
                Path("{folder}", "node-" + ray.get_runtime_context().get_node_id()).touch()
            try:
                os.rename("{folder}/kill", "{folder}/killed")
            except FileNotFoundError:
                pass
            else:
                os.kill(os.getpid(), signal.SIGKILL)
        return super().score(history, users)
"""


@pytest.fixture(scope="module")
def address():
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "object_store_memory": 200 << 20, "node_ip_address": "127.0.0.1"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Keeps every address on loopback.
        cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
        try:
            cluster.add_node(**node, num_gpus=1)  # Ray takes our word that the node has a GPU.
            yield cluster.address
        finally:
            cluster.shutdown()


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """With enough cold targets for several blocks."""
    folder = tmp_path_factory.mktemp("ray") / "release"
    release = planted_holdout().release
    write_release(replace(release, targets=pl.Series("user_id", range(30_000))), folder)
    return folder


def kion(*arguments):
    command = [sys.executable, "-m", "kion_cli", *map(str, arguments)]
    return subprocess.run(
        command, stdout=subprocess.PIPE, text=True, check=True, timeout=600
    ).stdout


def test_a_blend_is_the_same_on_a_cluster_that_loses_a_worker(
    address, release, tmp_path, monkeypatch
):
    (tmp_path / "fragile.py").write_text(FRAGILE.format(folder=tmp_path))
    blend = ["baseline", "blend", release, "--no-report", "--param", "label_windows=2"]
    blend += ["--param", f"sources.own.model={tmp_path}/fragile.py:Fragile"]
    (tmp_path / "kill").touch()
    kion(*blend, "--out", tmp_path / "cluster.csv", "--ray", address)
    assert (tmp_path / "killed").exists()
    assert len(list(tmp_path.glob("node-*"))) == 2
    monkeypatch.setenv("KION_CACHE", str(tmp_path / "another-cache"))
    kion(*blend, "--out", tmp_path / "local.csv")
    assert (tmp_path / "cluster.csv").read_bytes() == (tmp_path / "local.csv").read_bytes()


def test_a_backtest_is_the_same_on_a_cluster(address, release):
    command = ["backtest", release, "--models", "itemknn,als", "--folds", 2, "--json"]
    local, spread = (
        [
            (each["model"], each["next"], each["after"])
            for each in map(json.loads, lines.splitlines())
        ]
        for lines in (kion(*command), kion(*command, "--ray", address))
    )
    assert len(local) == 4 and local == spread


def on_cluster(address, expression):
    """A new process, since Ray reads the variable that keeps it on loopback when it is imported."""
    code = (
        "import os, ray, torch; from kion_baselines.runtime.workers import cluster, spread\n"
        f"with cluster({address!r}): print({expression})"
    )
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300)


def test_a_job_that_kills_every_worker_is_explained(address):
    done = on_cluster(address, "list(spread(lambda *_: os._exit(1), None, [1], threads=True))")
    assert "KionError: The Ray cluster could not finish a job (WorkerCrashedError)" in done.stderr


def test_a_fit_goes_to_the_node_with_a_gpu_and_scoring_asks_for_none(address):
    gpus = "list(spread(lambda *_: len(ray.get_gpu_ids()), None, range(3), threads=threads))"
    done = on_cluster(address, f"[{gpus} for threads in (False, True)]")
    assert done.stdout == "[[1, 1, 1], [0, 0, 0]]\n", done.stderr
