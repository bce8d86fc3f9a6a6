"""`split`, `blend`, `score` and an upload at Kion's size and at ten times it, on simulated logs.

It needs 16 GB of memory and 8 GB of disk.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import KION, WORK, Run, best_of, run, simulated_log
from benchmarks.server import serving, upload, variants


def timings(log: Path, scratch: Path) -> Iterator[tuple[str, Run]]:
    contest, file = scratch / "contest", scratch / "blend.csv"
    yield "split", run([*KION, "split", log, "--out", contest])
    command = [*KION, "baseline", "blend", contest / "release", "--out", file]
    yield "blend", run(command, KION_CACHE=scratch / "cache")
    yield "score", run([*KION, "score", contest, file])
    token = run([*KION, "admin", "add-team", contest, "Red"]).output.split()[-1]
    files = variants(file)
    with serving(contest) as (port, peak):
        seconds = best_of(3, lambda: upload(port, token, next(files)))
    yield "upload", Run(seconds, peak[0], "")


def main() -> None:
    usual: dict[str, float] = {}
    for scale in (1, 10):
        log = simulated_log(scale)
        with tempfile.TemporaryDirectory(dir=WORK) as scratch:
            for name, done in timings(log, Path(scratch)):
                growth = done.seconds / usual.setdefault(name, done.seconds)
                print(
                    f"{name} at {scale}× Kion's size, simulated: {done.seconds:.3g} s, "
                    f"{growth:.1f}× the time, {done.peak_gb:.2f} GB",
                    flush=True,
                )


if __name__ == "__main__":
    main()
