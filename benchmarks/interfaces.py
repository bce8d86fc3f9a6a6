"""The commands, the Python API and the routes on three simulated logs, beside reading the input."""

import argparse
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import polars as pl

from benchmarks.harness import KION, WORK, best_of, run, simulated_log
from benchmarks.server import serving
from kion_baselines import backtest, recommend
from kion_kit import Release, write_submission
from kion_scorer import Checker, Scorer

Timings = Iterator[tuple[str, float]]
PASSWORD = "a long password"


def odd_log() -> Path:
    """Unlike Kion: text ids, 150 events a user, times in seconds, and a million items."""
    folder = WORK / "odd-log"
    if not folder.exists():
        random, size = np.random.default_rng(0), 3_000_000
        once_each = np.arange(size) < 1_250_000
        items = np.where(once_each, np.arange(size), (1e6 ** random.random(size)).astype(int))
        events = pl.DataFrame(
            {
                "user_id": random.integers(0, 20_000, size),
                "item_id": items,
                "timestamp": 1_700_006_400 + random.integers(0, 84 * 86_400, size),
            }
        )
        text = (
            pl.format(f"{name}-{{}}", pl.col(name).hash()).alias(name)
            for name in ("user_id", "item_id")
        )
        folder.mkdir(parents=True)
        events.with_columns(text).write_csv(folder / "interactions.csv")
    return folder


def commands(*lines: str, **environment: object) -> Timings:
    for line in lines:
        name = " ".join(word for word in line.split() if "/" not in word and word != "--out")
        yield f"kion {name}", run([*KION, *line.split()], **environment).seconds


def offline(log: Path, contest: Path, scratch: Path) -> Timings:
    yield "read the log with Polars", best_of(2, lambda: pl.read_csv(log / "interactions.csv"))
    yield from commands(
        "--help",
        "models",
        f"split {log} --out {contest}",
        f"report {contest} --out {scratch}/report.html",
        *(
            f"baseline {name} {contest} --out {scratch}/{name}.csv"
            for name in ("popular", "itemknn", "blend")
        ),
        f"backtest {contest} --models popular --folds 2",
        f"check {scratch}/blend.csv {contest}",
        f"score {contest} {scratch}/blend.csv",
        KION_CACHE=scratch / "cache",
    )


def python(contest: Path, scratch: Path) -> Timings:
    release, scorer = Release.load(contest), Scorer.load(contest)
    lists = recommend("popular", release)
    in_pandas = lists.to_pandas()
    calls: dict[str, Callable[[], object]] = {
        "Release.load": lambda: Release.load(contest),
        "Release.holdout": release.holdout,
        "Release.to_pandas": release.to_pandas,
        "recommend(popular)": lambda: recommend("popular", release),
        "backtest(popular, 1 fold)": lambda: backtest(release, ["popular"], 1),
        "write_submission": lambda: write_submission(lists, scratch / "written.csv"),
        "Checker.load": lambda: Checker.load(contest),
        "Scorer.load": lambda: Scorer.load(contest),
        "Scorer.score(path)": lambda: scorer.score(scratch / "blend.csv"),
        "Scorer.score(Polars)": lambda: scorer.score(lists),
        "Scorer.score(pandas)": lambda: scorer.score(in_pandas),
    }
    return ((name, best_of(1, call)) for name, call in calls.items())


def request(client: httpx.Client, route: str, **content: Any) -> tuple[str, float]:
    """Its first time, with nothing cached. A page's form gets its CSRF token beforehand."""
    method, path = route.split()
    if method == "POST" and not path.startswith("/api"):
        page = client.get("/signin", follow_redirects=True).text
        token = re.findall(r'name="csrf" value="(\w+)"', page)[0]
        content["data"] = {"csrf": token, **content.get("data", {})}
    started = time.perf_counter()
    answer = client.request(method, path, **content)
    assert not answer.is_error, (route, answer.text)
    return route.partition("?")[0], time.perf_counter() - started


def online(contest: Path, scratch: Path) -> Timings:
    def admin(line: str) -> str:
        return run([*KION, "admin", *line.split()]).output.split()[-1]

    token, code = admin(f"add-team {contest} Red"), admin(f"invite {contest}")
    started = time.perf_counter()
    with serving(contest) as (port, _):
        yield "kion serve, until it answers", time.perf_counter() - started
        site = f"http://127.0.0.1:{port}"
        own = {"KION_CONFIG": scratch / "config", "KION_CACHE": scratch / "cache"}
        yield "kion login", run([*KION, "login", site, "--token", token], **own).seconds
        with httpx.Client(base_url=site, timeout=600) as client:
            account = {"name": "Blue", "password": PASSWORD}
            yield from (request(client, f"GET {path}") for path in ("/join", "/signin"))
            yield request(client, "POST /join", data=account | {"code": code})
            yield request(client, "POST /signout")
            yield request(client, "POST /signin", data=account)
            yield request(client, "POST /api/tokens", json=account)
            pages = "/ /data /report /submissions /leaderboard /account"
            yield from (request(client, f"GET {path}") for path in pages.split())
            client.get(admin(f"link {contest} --site {site}"))
            pages = "/admin /admin/tables/entries /admin/tables/entries.csv"
            yield from (request(client, f"GET {path}") for path in pages.split())
        with httpx.Client(
            base_url=site, timeout=600, headers={"Authorization": f"Bearer {token}"}
        ) as client:
            yield request(
                client,
                "POST /api/submissions",
                files={"file": (scratch / "itemknn.csv").read_bytes()},
            )
            yield request(client, "PATCH /api/submissions/1", json={"note": "a note"})
            yield request(client, "PUT /api/finals", json={"entries": [1]})
            paths = "health contest leaderboard team submissions submissions/1/file"
            paths += " data data/release.zip"
            yield from (request(client, f"GET /api/{path}") for path in paths.split())
        yield from commands(
            f"download --out {scratch}/download",
            f"submit {scratch}/blend.csv --yes",
            "leaderboard",
            **own,
        )
    actions = (
        *(
            "settings {0}",
            "invite {0}",
            f"revoke-invitation {{0}} {code}",
            "add-team {0} Green",
            "link {0}",
        ),
        *(
            "reset-link {0} Red",
            "grant {0} Red",
            "void {0} 1",
            "unvoid {0} 1",
            "disqualify {0} Red",
        ),
        *("reinstate {0} Red", "post-baseline {0} popular {1}/popular.csv", "show {0} entries"),
        *("export {0} entries", "rescore {0}", "close {0}", "reveal {0}"),
        *("backup {0} --out {1}/backup.zip", "restore {1}/backup.zip --out {1}/restored"),
    )
    for name, seconds in commands(
        *(f"admin {action.format(contest, scratch)}" for action in actions)
    ):
        yield " ".join(name.split()[:3]), seconds


def main() -> None:
    logs = {"tiny": lambda: simulated_log(0.002), "kion": simulated_log, "odd": odd_log}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", default=list(logs), help=", ".join(logs))
    chosen = parser.parse_args().logs
    rows: dict[str, list[str]] = {}
    for log in (logs[name]() for name in chosen):
        with tempfile.TemporaryDirectory(dir=WORK) as folder:
            scratch, contest = Path(folder), Path(folder) / "contest"
            timings = [
                *offline(log, contest, scratch),
                *python(contest, scratch),
                *online(contest, scratch),
            ]
        for name, seconds in timings:
            rows.setdefault(name, []).append(f"{seconds:8.3f}")
    print(f"{'seconds, on simulated logs':<46}", *(f"{name:>8}" for name in chosen))
    for name, cells in rows.items():
        print(f"{name:<46}", *cells)


if __name__ == "__main__":
    main()
