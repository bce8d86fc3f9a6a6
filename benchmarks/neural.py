"""The neural models beside RecBole and RecTools. Name some of the parts to run only those:

rates     training targets a second on the simulated log of Kion's size
races     training time to the same quality as RecBole's models, on real logs
rectools  the same beside RecTools' SASRec
size      time and memory from release to submission at Kion's size
variety   how much users' lists differ on MovieTweetings
"""

import json
import sys
import tempfile
import time
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.harness import (
    KION,
    PEER_PYTHON,
    ROOT,
    compare,
    real_data,
    run,
    simulated_competition,
)
from kion_baselines import History, create
from kion_baselines.models.registry import model_class
from kion_baselines.prediction import as_frame, predict, top_items
from kion_baselines.validation.tuning import fit_tuned
from kion_kit.manifest import HoldoutRule, Manifest
from kion_kit.reading.source import SourceOptions, load_log
from kion_kit.release import Holdout, Release, cut_before
from kion_scorer.evaluation import Evaluator

RECBOLE_TRANSFORMER = {"layers": 2, "inner": 256, "length": 50}
# Ours with the peer's size of network, and what the peer is told.
SAME_SIZE = {
    "SASRec": ({**RECBOLE_TRANSFORMER, "dropout": 0.5}, {}),
    "BERT4Rec": ({**RECBOLE_TRANSFORMER, "dropout": 0.2, "masked": 0.2}, {}),
    "Caser": ({"length": 10, "vertical": 4, "dropout": 0.4}, {"MAX_ITEM_LIST_LENGTH": 10}),
}
MOVIES_END = datetime(2013, 9, 9)


def train_peer(peer: str, history: History, **task: Any) -> tuple[dict[str, Any], np.ndarray]:
    """The figures of "RecBole NAME" or "RecTools SASRec", and its lists at each checkpoint."""
    task = {"epochs": 1, "steps": None, "every": None, "settings": {}} | task
    targets = history.targets[history.targets < history.n_hot]
    library, name = peer.split()
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log.npz")
        np.savez(log, users=history.users, items=history.items, targets=targets)
        scripts = ROOT / "benchmarks" / "peers"
        command = [sys.executable, scripts / "recbole_training.py", name]
        if library == "RecTools":
            command = [PEER_PYTHON, scripts / "sasrec.py"]
        figures = json.loads(run([*command, log, json.dumps(task)]).output)
        return figures, np.load(log.with_suffix(".lists.npy"))


def rates() -> None:
    history = History(Release.load(simulated_competition()))
    for name, (same_size, settings) in SAME_SIZE.items():
        theirs = train_peer(f"RecBole {name}", history, steps=4, settings=settings)[0]["rate"]
        for label, parameters in (("RecBole's size", same_size), ("our defaults", {})):
            model: Any = model_class(name.lower())(**parameters, targets=200_000, device="cpu")
            model.fit(history)
            ours = model.report.targets / model.report.seconds
            print(
                f"{name} at {label}, simulated log: {ours:,.0f} targets/s; "
                f"RecBole {theirs:,.0f}; {ours / theirs:.0f}×",
                flush=True,
            )


def race(name: str, peer: str, holdout: Holdout, **task: Any) -> None:
    """Our fit, against the peer's steps until it first matches us or is at its best.

    A "short fit" is ours with the fewest epochs, of 1, 2, 4 and so on, that match the peer's best.
    """
    history, metric = History(holdout.release), holdout.release.manifest.metric
    evaluator = Evaluator(holdout.release, {"public": pl.concat(holdout.labels.values())})
    figures, checkpoints = train_peer(peer, history, **task)
    popular = create("popular")
    popular.fit(history)
    lists, curve = top_items(popular, history, history.targets, 10), []
    for checkpoint in checkpoints:
        lists[history.targets < history.n_hot] = checkpoint
        frame = as_frame(history.release.targets, history.item_ids.ids, lists)
        curve.append(evaluator.lead_values(frame).mean())
    print(f"{peer}, {metric}@10 by checkpoint:", *(f"{score:.4f}" for score in curve))
    create(name, targets=1, device="cpu").fit(history)  # Imports are off both clocks.

    def fit_ours(**parameters: Any) -> tuple[float, float]:
        started = time.perf_counter()
        model = fit_tuned(create(name, **parameters, device="cpu"), history)
        seconds = time.perf_counter() - started
        return evaluator.lead_values(predict(model, history)).mean(), seconds

    fits = {"defaults": fit_ours()}
    for epochs in (1, 2, 4, 8, 16, 32) if fits["defaults"][0] > max(curve) else ():
        fits["short fit"] = fit_ours(epochs=epochs, validation=0, trials=0)
        if fits["short fit"][0] >= max(curve):
            break
    for label, (score, seconds) in fits.items():
        goal = min(score, max(curve))
        # Between two checkpoints, the peer is taken to gain at an even pace.
        at = np.flatnonzero(np.array(curve) >= goal)[0]
        theirs = np.interp(goal, [0, *curve][at : at + 2], [0, *figures["times"]][at : at + 2])
        compare(f"{name} ({label}) to {score:.4f}", seconds, f"{peer} to {goal:.4f}", theirs)


def rectools() -> None:
    if not (movies := _log("movietweetings", "7d")):
        return
    race("sasrec", "RecTools SASRec", cut_before(movies, MOVIES_END, 1, 1), epochs=12, every=2)
    options = SourceOptions(leave_last=1, metric="ndcg")
    beauty = load_log(real_data() / "beauty" / "sequences.txt", options).release
    race("sasrec", "RecTools SASRec", beauty.holdout(), epochs=15, every=3)


def races() -> None:
    if (movies := _log("movietweetings", "7d")) and (music := _log("lastfm", "1y")):
        last_week = cut_before(movies, MOVIES_END, 1, 1)
        race("sasrec", "RecBole SASRec", last_week, epochs=2, every=1)
        # With no times, neither side gains from knowing what is popular now.
        pairs = music.interactions.select("user_id", "item_id")
        untimed = replace(music, manifest=Manifest(holdout=HoldoutRule()), interactions=pairs)
        race("lightgcn", "RecBole LightGCN", untimed.holdout(), epochs=160, every=10)
        race("vae", "RecBole MultiVAE", untimed.holdout(), epochs=80, every=5)


def size() -> None:
    release = simulated_competition() / "release"
    for name in ("sasrec", "bert4rec", "caser", "lightgcn", "mf", "vae"):
        with tempfile.TemporaryDirectory() as folder:
            command = [*KION, "baseline", name, release, "--out", Path(folder, "lists.csv")]
            done = run(command, KION_CACHE=folder)
        print(f"{name}, simulated log: {done.seconds:.0f} s, {done.peak_gb:.1f} GB", flush=True)


def variety() -> None:
    if not (movies := _log("movietweetings", "7d")):
        return
    history = History(cut_before(movies, MOVIES_END, 1, 1).release)
    hot = history.targets[history.targets < history.n_hot]
    for name in ("popular", "sasrec", "bert4rec", "caser"):
        model = create(name)
        model.fit(history)
        # Leaving out seen items would make even popular lists differ.
        top = model.score(history, hot).top(10, history.excluded_items(hot, repeats=True))[0]
        shared = ((np.bincount(top.ravel()) / len(hot)) ** 2).sum()
        print(
            f"{name} on MovieTweetings: {len(np.unique(top, axis=0)) / len(hot):.0%} of hot users' "
            f"lists are distinct, and two of them differ in {10 - shared:.1f} items",
            flush=True,
        )


def _log(name: str, window: str) -> Release | None:
    if (folder := real_data()) is None:
        print("Skipped: KION_DATA does not name a folder of real logs.")
        return None
    return load_log(folder / name, SourceOptions(window=window, boards="users")).release


if __name__ == "__main__":
    parts = {part.__name__: part for part in (rates, races, rectools, size, variety)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
