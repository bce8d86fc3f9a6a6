"""What every benchmark shares: its inputs, the peers' environment, timing and the printed row."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent
WORK = ROOT / "benchmarks" / "work"
PEER_PYTHON = ROOT / ".venv-peers" / "bin" / "python"
KION = (sys.executable, "-m", "kion_cli")


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_gb: float
    output: str


def run(command: Sequence[object], **environment: object) -> Run:
    """Run a command to its end, with its wall time and peak resident memory."""
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    started = time.perf_counter()
    with subprocess.Popen(
        [str(word) for word in command], stdout=subprocess.PIPE, text=True, env=variables
    ) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {command}")
    return Run(time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9, output)


def peer(script: str, *arguments: object) -> Run:
    """Run `benchmarks/peers/<script>.py` in the peers' environment."""
    return run([PEER_PYTHON, ROOT / "benchmarks" / "peers" / f"{script}.py", *arguments])


def best_of(repeats: int, work: Callable[[], object]) -> float:
    """The least time, in seconds, that `work` takes."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def compare(work: str, ours: float, peer_name: str, theirs: float) -> None:
    print(f"{work}: {ours:.3g} s; {peer_name} {theirs:.3g} s; {theirs / ours:.1f}×", flush=True)


def simulated_log(scale: float = 1) -> Path:
    """A folder with a simulated log of `scale` times Kion's size, and its side tables."""
    folder = WORK / f"simulated-log-{scale:g}"
    if not folder.exists():
        run([*KION, "simulate", "--scale", scale, "--out", folder])
    return folder


def simulated_competition(scale: float = 1) -> Path:
    """That log, split with the default options."""
    folder = WORK / f"simulated-competition-{scale:g}"
    if not folder.exists():
        run([*KION, "split", simulated_log(scale), "--out", folder])
    return folder


def real_data() -> Path | None:
    return Path(os.environ["KION_DATA"]) if "KION_DATA" in os.environ else None


def large_competitions() -> Iterator[tuple[str, Path, str]]:
    """A name, a folder and the window as pandas spells it: Kion's size, and Globo if it is here."""
    yield "simulated Kion", simulated_competition(), "7D"
    if data := real_data():
        folder = WORK / "globo"
        if not folder.exists():
            rules = ["--window", "1d", "--boards", "users", "--end", "2017-10-17"]
            run([*KION, "split", data / "globo" / "clicks.parquet", "--out", folder, *rules])
        yield "Globo", folder, "1D"
