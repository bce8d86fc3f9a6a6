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

from benchmarks.harness import KION, WORK, best_of, run
from benchmarks.server import serving
from kion_baselines import backtest, recommend
from kion_kit import Release, write_submission
from kion_scorer import Checker, Scorer

Timings = Iterator[tuple[str, float]]
PASSWORD = "a long password"
SCALES = {"tiny": 0.002, "kion": 1}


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
        name, _, remark = line.partition(" # ")
        words = name.split()
        name = " ".join(word for word in words if "/" not in word and word != "--out")
        yield f"kion {name} {remark}".strip(), run([*KION, *words], **environment).seconds


def offline(log: Path, contest: Path, scratch: Path) -> Timings:
    yield "read the log with Polars", best_of(2, lambda: pl.read_csv(log / "interactions.csv"))
    both = f"{scratch}/blend.csv {scratch}/itemknn.csv"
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
        f"score {contest} {scratch}/blend.csv --beyond-accuracy",
        f"score {contest} {scratch}/blend.csv --report {scratch}/one.html",
        f"score {contest} {both} --report {scratch}/two.html # of two files",
        f"merge {both} --out {scratch}/merged.csv",
        f"split {contest}/release --out {scratch}/local # of a release",
        f"tune itemknn {contest} --trials 1 --out {scratch}/tuned.toml",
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


def admin(line: str) -> str:
    return run([*KION, "admin", *line.split()]).output.split()[-1]


def gets(client: httpx.Client, paths: str, prefix: str = "") -> Timings:
    return (request(client, f"GET {prefix}{path}") for path in paths.split())


def participants_pages(client: httpx.Client, contest: Path) -> Timings:
    account = {"name": "Blue", "password": PASSWORD}
    yield from gets(client, "/join /signin /static/site.css /openapi.json")
    yield request(client, "POST /join", data=account | {"code": admin(f"invite {contest}")})
    yield request(client, "POST /signout")
    reset = admin(f"reset-link {contest} Blue").rpartition("/")[2]
    yield request(client, f"GET /{reset}")
    yield request(client, f"POST /{reset}", data=account)
    yield request(client, "POST /signin", data=account)
    yield request(client, "POST /api/tokens", json=account)
    yield from gets(client, "/ /start /start/starter.ipynb /start/two-stage.ipynb")
    wheel = re.findall(r"/api/package/[^&\"]+", client.get("/start").text)[0]
    yield "GET /api/package", request(client, f"GET {wheel}")[1]
    yield from gets(client, "/data /report /submissions /leaderboard /account")
    yield request(client, "POST /account", data={"do": "rename", "team": "Navy"})


def api(client: httpx.Client, scratch: Path) -> Timings:
    file = (scratch / "itemknn.csv").read_bytes()
    yield request(client, "POST /api/submissions", files={"file": file})
    yield request(client, "PATCH /api/submissions/1", json={"note": "a note"})
    yield request(client, "PUT /api/finals", json={"entries": [1]})
    paths = "health contest leaderboard team submissions submissions/1/file data data/release.zip"
    yield from gets(client, paths, "/api/")


def picking_a_final(client: httpx.Client, scratch: Path) -> Timings:
    token = client.post("/api/tokens", json={"name": "Blue", "password": PASSWORD}).json()["token"]
    file, headers = (scratch / "popular.csv").read_bytes(), {"Authorization": f"Bearer {token}"}
    entry = httpx.post(
        client.base_url.join("/api/submissions"), files={"file": file}, headers=headers, timeout=600
    ).json()["id"]
    yield request(client, "POST /submissions", data={"do": "pick", "entry": entry, "picked": "on"})


def organisers_pages(client: httpx.Client, contest: Path, scratch: Path) -> Timings:
    yield request(client, f"GET /{admin(f'link {contest}').rpartition('/')[2]}")
    yield from gets(client, "/admin /admin/tables/entries /admin/tables/entries.csv")
    yield request(client, "POST /admin", data={"do": "invite"})
    file = {"file": (scratch / "blend.csv").read_bytes()}
    yield request(client, "POST /admin/upload", data={"do": "baseline", "name": "b"}, files=file)
    admin(f"backup {contest} --out {contest}/server/backups/backup-1.zip")
    yield request(client, "GET /admin/backups/backup-1.zip")


def online(contest: Path, scratch: Path) -> Timings:
    token = admin(f"add-team {contest} Red")
    started = time.perf_counter()
    with serving(contest) as (port, _):
        yield "kion serve, until it answers", time.perf_counter() - started
        site = f"http://127.0.0.1:{port}"
        headers = {"Authorization": f"Bearer {token}"}
        with (
            httpx.Client(base_url=site, timeout=600) as browser,
            httpx.Client(base_url=site, timeout=600, headers=headers) as script,
        ):
            yield from participants_pages(browser, contest)
            yield from api(script, scratch)
            yield from picking_a_final(browser, scratch)
            yield from organisers_pages(browser, contest, scratch)
        yield from commands(
            f"login {site}",
            f"download --out {scratch}/download",
            f"submit {scratch}/blend.csv --yes",
            "leaderboard",
            KION_TOKEN=token,
            KION_CONFIG=scratch / "config",
            KION_CACHE=scratch / "cache",
        )


def actions(contest: Path, scratch: Path) -> Timings:
    arguments = {
        **dict.fromkeys(("settings", "invite", "link"), ""),
        "revoke-invitation": admin(f"invite {contest}"),
        "add-team": "Green",
        **dict.fromkeys(("reset-link", "grant", "disqualify", "reinstate"), "Red"),
        **dict.fromkeys(("void", "unvoid"), "1"),
        "post-baseline": f"popular {scratch}/popular.csv",
        **dict.fromkeys(("show", "export"), "entries"),
        **dict.fromkeys(("rescore", "close", "reveal"), ""),
        "backup": f"--out {scratch}/backup.zip",
    }
    for action, rest in arguments.items():
        yield f"kion admin {action}", run([*KION, "admin", action, contest, *rest.split()]).seconds
    yield from commands(f"admin restore {scratch}/backup.zip --out {scratch}/restored")


def timings(name: str, scratch: Path) -> Timings:
    """The demo has one size, which counts as tiny, and the odd log is not the simulator's."""
    if name in SCALES:
        seconds = run(
            [*KION, "simulate", "--scale", SCALES[name], "--out", scratch / "log"]
        ).seconds
        yield "kion simulate", seconds
    if name == "tiny":
        yield from commands("demo --no-serve", KION_CACHE=scratch / "cache")
    contest = scratch / "contest"
    yield from offline(scratch / "log" if name in SCALES else odd_log(), contest, scratch)
    for part in (python, online, actions):
        yield from part(contest, scratch)


def main() -> None:
    logs = [*SCALES, "odd"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", default=logs, help=", ".join(logs))
    chosen = parser.parse_args().logs
    if unknown := set(chosen) - set(logs):
        parser.error(f"there is no log {min(unknown)!r}")
    WORK.mkdir(exist_ok=True)
    rows: dict[str, dict[str, str]] = {}
    for log in chosen:
        with tempfile.TemporaryDirectory(dir=WORK) as scratch:
            for name, seconds in timings(log, Path(scratch)):
                rows.setdefault(name, {})[log] = f"{seconds:.3f}"
    print(f"{'seconds, on simulated logs':<46}", *(f"{log:>8}" for log in chosen))
    for name, cells in rows.items():
        print(f"{name:<46}", *(f"{cells.get(log, ''):>8}" for log in chosen))


if __name__ == "__main__":
    main()
