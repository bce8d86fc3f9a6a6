"""`kion split` beside pandas with RecTools' TimeRangeSplitter, CSV to CSV, on a simulated log."""

import tempfile
from pathlib import Path

from benchmarks.harness import KION, WORK, Run, compare, peer, run, simulated_log

TABLES = ("interactions.csv", "items.csv", "sample_submission.csv")


def ours(log: Path) -> tuple[Run, list[int]]:
    with tempfile.TemporaryDirectory(dir=WORK) as out:
        return run([*KION, "split", log, "--out", out]), line_counts(Path(out))


def theirs(log: Path) -> tuple[Run, list[int]]:
    with tempfile.TemporaryDirectory(dir=WORK) as out:
        return peer("split", log, out), line_counts(Path(out))


def line_counts(competition: Path) -> list[int]:
    counts = []
    for name in TABLES:
        with (competition / "release" / name).open("rb") as file:
            counts.append(
                sum(chunk.count(b"\n") for chunk in iter(lambda: file.read(1 << 20), b""))
            )
    return counts


def main() -> None:
    log = simulated_log()
    # Each side runs twice and keeps its better time, so that neither pays for a cold disk cache.
    (kit, rows), (pandas, peer_rows) = (
        min((side(log) for _ in range(2)), key=lambda result: result[0].seconds)
        for side in (ours, theirs)
    )
    if rows != peer_rows:
        raise SystemExit(f"The two releases differ in their line counts: {rows}, {peer_rows}")
    compare("split 5.5M simulated events", kit.seconds, "pandas + RecTools", pandas.seconds)
    print(f"  peak memory: {kit.peak_gb:.2f} GB; pandas + RecTools {pandas.peak_gb:.2f} GB")


if __name__ == "__main__":
    main()
