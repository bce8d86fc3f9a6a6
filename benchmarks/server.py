"""A real `kion serve` on loopback, with a simulated competition of Kion's size."""

import gzip
import http.client
import io
import itertools
import os
import signal
import subprocess
import tempfile
import time
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
from sqlalchemy import insert

from benchmarks.harness import KION, WORK, best_of, simulated_competition
from kion_kit.release.folder import read_roster
from kion_kit.submission import write_submission
from kion_scorer import Scorer
from kion_server.accounts import teams
from kion_server.contest import Contest
from kion_server.organiser import Organiser
from kion_server.storage.schema import Entry

AT_ONCE, TEAMS, ENTRIES, REQUESTS = 50, 1000, 50_000, 2000
_HEAD = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n'
_TAIL = b"\r\n--x--\r\n"


def write_varied_lists(folder: Path, path: Path) -> None:
    """Each user gets k distinct items, drawn mostly from the popular ones."""
    roster, random = read_roster(folder), np.random.default_rng(0)
    items = roster.item_counts.sort("count", descending=True)["item_id"].to_numpy()
    steps = random.geometric(0.02, (len(roster.targets), roster.manifest.k)).clip(max=300)
    lists = pl.Series(items[steps.cumsum(axis=1) % len(items)]).arr.to_list()
    write_submission(pl.DataFrame({"user_id": roster.targets, "item_id": lists}), path)


def variants(path: Path) -> Iterator[list[bytes]]:
    """The same file but for its last item, so that no upload is answered as a repeat."""
    shared = path.read_bytes().rpartition(b" ")[0]
    return ([shared, b' %d]"\n' % number] for number in itertools.count(10**8))


@contextmanager
def serving(folder: Path) -> Iterator[tuple[int, list[float]]]:
    """The port, and a list that gets the server's peak memory in GB once it has stopped."""
    command = [*KION, "serve", str(folder), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout is not None
        peak: list[float] = []
        try:
            port = int(process.stdout.readline().rpartition(b":")[2])
            latencies(port, "/api/health", [None])
            yield port, peak
        finally:
            process.send_signal(signal.SIGINT)
            peak.append(os.wait4(process.pid, 0)[2].ru_maxrss * 1024 / 1e9)


def upload(port: int, token: str, parts: Sequence[bytes], expected: int = 201) -> None:
    body = [_HEAD, *parts, _TAIL]
    headers = {
        "Authorization": f"Bearer {token}",
        "Content-Type": "multipart/form-data; boundary=x",
        "Content-Length": str(sum(map(len, body))),
    }
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=300)) as connection:
        connection.request("POST", "/api/submissions", body, headers)
        answer = connection.getresponse()
        assert answer.status == expected, answer.read()


def latencies(port: int, path: str, turns: Iterable[object], **headers: str) -> list[float]:
    """Seconds for each of a run of requests on one connection."""
    seconds = []
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=300)) as connection:
        for _ in turns:
            started = time.perf_counter()
            connection.request("GET", path, headers=headers)
            answer = connection.getresponse()
            assert answer.read() and answer.status == 200
            seconds.append(time.perf_counter() - started)
    return seconds


def burst(port: int, tokens: list[str], files: Iterator[list[bytes]], board: str) -> None:
    started = time.perf_counter()
    with ThreadPoolExecutor(AT_ONCE) as pool:
        uploads = [pool.submit(upload, port, token, next(files)) for token in tokens]

        def while_uploading() -> Iterator[None]:
            while not all(each.done() for each in uploads):
                yield time.sleep(0.02)

        seconds = latencies(port, "/api/leaderboard", while_uploading())
    accepted = sum(each.exception() is None for each in uploads)
    print(
        f"{AT_ONCE} uploads at once, {board}: {accepted} accepted in "
        f"{time.perf_counter() - started:.1f} s; the board's p95 "
        f"{1000 * np.percentile(seconds, 95):.0f} ms over {len(seconds)} requests",
        flush=True,
    )


def fill_board(contest: Contest) -> None:
    """Rows with random scores and no files, written straight into the database."""
    random, now = np.random.default_rng(0), contest.now()
    same = dict.fromkeys(("sent_by", "file_name", "note", "predictions", "scored_with"), "")
    same |= {"sandbox": False, "granted": False, "notices": [], "groups": {}, "private_score": 0}
    with contest.change() as session:
        ids = [teams.create(session, f"simulated team {number}").id for number in range(TEAMS)]
        rows = [
            {
                "team_id": ids[number % TEAMS],
                "received_at": now - timedelta(minutes=ENTRIES - number),
                "stored_as": str(number),
                "public_score": random.uniform(0, 0.12),
            }
            for number in range(ENTRIES)
        ]
        session.execute(insert(Entry), [same | row for row in rows])


def compare_with_health(port: int) -> None:
    def rate(path: str, headers: dict[str, str]) -> float:
        return REQUESTS / sum(latencies(port, path, range(REQUESTS), **headers))

    for name, path, headers in (
        ("JSON", "/api/leaderboard", {}),
        ("JSON, gzip", "/api/leaderboard", {"Accept-Encoding": "gzip"}),
        ("page", "/leaderboard", {}),
    ):
        latencies(port, path, [None], **headers)
        board, health = rate(path, headers), rate("/api/health", headers)
        print(
            f"board of {TEAMS:,} teams and {ENTRIES:,} entries ({name}): {board:.0f} requests/s; "
            f"health {health:.0f}; {board / health:.2f}×",
            flush=True,
        )


def time_refusals(port: int, token: str) -> None:
    block = b"0" * (1 << 24)
    with (
        zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("a.csv", "w") as member,
    ):
        member.writelines([block] * 30)
    for name, parts in (
        ("zip of 0.5 GB", [packed.getvalue()]),
        ("gzip of 1 GB", [gzip.compress(block) * 60]),
        ("body of 0.3 GB", [block] * 18),
    ):
        seconds = best_of(1, lambda parts=parts: upload(port, token, parts, 413))
        print(f"refuse a {name}: {seconds:.2f} s", flush=True)


def main() -> None:
    source = simulated_competition()
    with tempfile.TemporaryDirectory(dir=WORK) as scratch:
        folder, path = Path(scratch), Path(scratch) / "submission.csv"
        for part in ("release", "hidden"):
            (folder / part).symlink_to(source / part)
        write_varied_lists(folder, path)
        files, scorer = variants(path), Scorer.load(folder)
        with closing(Contest(folder)) as contest, serving(folder) as (port, peak):
            organiser = Organiser(contest)
            organiser.configure({"daily_quota": "100"})
            tokens = [organiser.add_team(f"team {number}") for number in range(AT_ONCE)]
            ours = best_of(7, lambda: upload(port, tokens[0], next(files)))
            alone = best_of(7, lambda: scorer.score(path))
            print(
                f"upload to score, {path.stat().st_size / 1e6:.0f} MB, simulated: {ours:.3f} s; "
                f"scoring in process {alone:.3f} s; {ours / alone:.1f}× as long",
                flush=True,
            )
            burst(port, tokens, files, "small board")
            fill_board(contest)
            compare_with_health(port)
            burst(port, tokens, files, "full board")
            time_refusals(port, tokens[0])
        print(f"the server's peak memory over all of this: {peak[0]:.2f} GB")


if __name__ == "__main__":
    main()
