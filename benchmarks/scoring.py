"""Checking and scoring a submission of the official Kion sample's size, on simulated labels."""

import json
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.formats import FORMATS
from benchmarks.harness import best_of, compare, peer
from kion_kit.manifest import BOARDS, Manifest
from kion_kit.release.labels import Labels
from kion_kit.release.roster import Roster
from kion_scorer import Evaluator

USERS, ITEMS, K = 193_113, 15_706, 10
# Kion's last week has 167,348 users and 424,436 events; here each board is a week like it.
BOARD_USERS, BOARD_EVENTS = 167_348, 424_436


def contest(scale: int) -> tuple[Roster, Labels, pl.DataFrame]:
    """Labels and varied lists, both drawn by Zipf's law with Kion's exponent."""
    random = np.random.default_rng(0)
    users = np.sort(random.choice(USERS * scale * 5, USERS * scale, replace=False))
    items = random.permutation(ITEMS)
    shares = np.arange(1, ITEMS + 1) ** -0.8
    shares /= shares.sum()
    counts = pl.DataFrame({"item_id": items, "count": (shares * 5.5e6).astype(int)}).sort("item_id")
    roster = Roster(
        Manifest(), pl.Series("user_id", users), random.random(len(users)) > 1 / 3, counts
    )
    labels = {}
    for board in BOARDS:
        active = random.choice(users, BOARD_USERS * scale, replace=False)
        viewers = np.append(active, random.choice(active, (BOARD_EVENTS - BOARD_USERS) * scale))
        watched = random.choice(items, len(viewers), p=shares)
        labels[board] = (
            pl.DataFrame({"user_id": viewers, "item_id": watched}).unique().sort(pl.all())
        )
    # Adding 0, 1, 2, … to sorted draws makes them distinct.
    places = np.sort(random.choice(ITEMS, (len(users), K), p=shares), axis=1).clip(0, ITEMS - K)
    lists = pl.Series(items[random.permuted(places + np.arange(K), axis=1)]).arr.to_list()
    return roster, labels, pl.DataFrame({"user_id": users, "item_id": lists})


def seconds_to_score(evaluator: Evaluator, file: Path, content: bytes, repeats: int = 5) -> float:
    file.write_bytes(content)
    return best_of(repeats, lambda: evaluator.score(file))


def main(folder: Path) -> None:
    roster, labels, lists = contest(scale=1)
    evaluator, file = Evaluator(roster, labels), folder / "submission"
    ours = seconds_to_score(evaluator, file, FORMATS["kion"](lists), repeats=9)
    scores = evaluator.score(file)
    for board, pairs in labels.items():
        pairs.write_csv(folder / board)
    work = f"check and score {USERS:,} rows on two boards (simulated)"
    for way, name in (("rectools", "pandas + RecTools"), ("loop", "a csv-and-sets loop")):
        theirs = json.loads(
            peer("scoring", way, file, K, *(folder / each for each in BOARDS)).output
        )
        assert np.allclose(theirs["map"], [scores[each]["all"]["map@10"] for each in BOARDS], 1e-9)
        compare(work, ours, f"{name}, MAP alone", theirs["seconds"])
    for format_name, write in FORMATS.items():
        seconds = seconds_to_score(evaluator, file, write(lists))
        assert evaluator.score(file) == scores
        print(f"  {format_name}: {seconds:.3g} s; {seconds / ours:.2f}× the time of Kion's format")
    roster, labels, lists = contest(scale=10)
    seconds = seconds_to_score(Evaluator(roster, labels), file, FORMATS["kion"](lists), repeats=3)
    print(f"ten times the users and labels: {seconds:.3g} s; {seconds / ours:.1f}× the time")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
