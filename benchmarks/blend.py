"""From CSV to submission with an empty cache, beside RecTools' two-stage model."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.harness import (
    KION,
    WORK,
    Run,
    compare,
    large_competitions,
    peer,
    run,
)
from kion_baselines import create
from kion_scorer import Scorer

TREES = sum(ranker.trees for ranker in create("blend").config.rankers.values())
"""The peer gets as many trees as `blend` has in all, so that the work is equal."""


def ours(recipe: str, competition: Path, scratch: Path) -> tuple[Run, Path]:
    out = scratch / f"{recipe}.csv"
    command = [*KION, "baseline", recipe, competition / "release", "--out", out]
    return run(command, KION_CACHE=scratch / f"cache-{recipe}"), out


def outcome(result: Run, file: Path, scorer: Scorer) -> str:
    scores = (
        f"{board} {groups['all']['map@10']:.4f}"
        for board, groups in scorer.score(file, lenient=True).items()
    )
    return f"{result.peak_gb:.2f} GB, MAP@10 {', '.join(scores)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="*", default=["blend", "blend-full"])
    options = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    for title, competition, window in large_competitions():
        scorer = Scorer.load(competition)
        with tempfile.TemporaryDirectory(dir=WORK) as scratch:
            file = Path(scratch) / "peer.csv"
            theirs = peer("two_stage", competition / "release", window, TREES, file)
            print(f"RecTools on {title}: {outcome(theirs, file, scorer)}", flush=True)
            for recipe in options.recipes:
                result, file = ours(recipe, competition, Path(scratch))
                compare(f"{recipe} on {title}", result.seconds, "RecTools", theirs.seconds)
                print(f"  {outcome(result, file, scorer)}", flush=True)


if __name__ == "__main__":
    main()
