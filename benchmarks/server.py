"""A real `kion serve` on loopback, with a simulated competition of Kion's size.

`python -m benchmarks.server course` compares a course with a lone contest.
"""

import argparse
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
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from sqlalchemy import insert

from benchmarks.harness import KION, WORK, best_of, simulated_competition
from kion_kit.manifest import BOARDS
from kion_kit.release.folder import read_roster
from kion_kit.submission import write_submission
from kion_scorer import Scorer
from kion_server.accounts import accounts, teams
from kion_server.accounts.credentials import Kind
from kion_server.contest import Contest
from kion_server.course import ORGANISER, Course
from kion_server.organiser import Organiser
from kion_server.storage.schema import Account, Entry, Opening, Person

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


def upload(
    port: int, token: str, parts: Sequence[bytes], expected: int = 201, root: str = ""
) -> None:
    body = [_HEAD, *parts, _TAIL]
    headers = {
        "Authorization": f"Bearer {token}",
        "Content-Type": "multipart/form-data; boundary=x",
        "Content-Length": str(sum(map(len, body))),
    }
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=300)) as connection:
        connection.request("POST", f"{root}/api/submissions", body, headers)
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


def fill_board(contest: Contest, team_ids: list[int], entries_each: int) -> None:
    """Rows with random scores and no files, written straight into the database."""
    random, now, count = np.random.default_rng(0), contest.now(), len(team_ids) * entries_each
    same = dict.fromkeys(("sent_by", "file_name", "note", "predictions", "scored_with"), "")
    same |= {"sandbox": False, "granted": False, "notices": []}
    same |= {"groups": {board: {"hot": None, "cold": None} for board in BOARDS}}
    rows = [
        {
            "team_id": team_ids[number % len(team_ids)],
            "received_at": now - timedelta(minutes=count - number),
            "stored_as": str(number),
            "public_score": random.uniform(0, 0.12),
            "private_score": random.uniform(0, 0.12),
        }
        for number in range(count)
    ]
    with contest.change() as session:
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


def link_split(source: Path, folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    for part in ("release", "hidden"):
        (folder / part).symlink_to(source / part)
    return folder


def add_people(course: Course, count: int) -> list[Account]:
    """People on the roster with accounts, made without the slow hashing of passwords."""
    with course.database.write() as session:
        made = [accounts.create(session, f"student {number}") for number in range(count)]
        session.add_all(
            Person(
                fields={"name": each.name, "email": f"{each.id}@example.org"}, account_id=each.id
            )
            for each in made
        )
    return made


def fill_and_open(contest: Contest, students: list[Account], revealed: bool) -> None:
    """Each student has a team of one, with random scores."""
    with contest.change() as session:
        ids = [teams.enrol(session, student).team.id for student in students]
    fill_board(contest, ids, ENTRIES // TEAMS if not revealed else 2)
    organiser = Organiser(contest)
    organiser.configure({"daily_quota": "1000", "points": "0.05: 4", "rank_points": "1-10: 1"})
    # The contests share one split, which `open` would refuse.
    with contest.course.database.write() as session:
        session.add(Opening(identity=contest.identity))
    if revealed:
        organiser.close()
        organiser.reveal()


def time_course(source: Path, contests: int, people: int) -> None:
    """The last contest is running, and the others are revealed and graded."""
    with tempfile.TemporaryDirectory(dir=WORK) as scratch, ExitStack() as stack:
        home = Path(scratch)
        write_varied_lists(source, path := home / "submission.csv")
        lone = stack.enter_context(Contest(link_split(source, home / "lone")))
        fill_and_open(lone, add_people(lone.course, people), revealed=False)
        whole = stack.enter_context(Course.create(home / "course"))
        students = add_people(whole, people)
        for number in range(1, contests + 1):
            last = Contest(link_split(source, whole.folder / f"hw{number}"), course=whole)
            fill_and_open(last, students, revealed=number < contests)
            last.unload_scorer()
        files, label = variants(path), f"{contests} contests and {people:,} people"
        sites = [
            (
                stack.enter_context(serving(each.course.folder)),
                each.path,
                Organiser(each).add_team("red"),
            )
            for each in (lone, last)
        ]
        cases: dict[str, Callable[[int, str, str], object]] = {
            "upload to score": lambda port, root, token: upload(
                port, token, next(files), root=root
            ),
            "200 boards as JSON": lambda port, root, _: latencies(
                port, f"{root}/api/leaderboard", range(200)
            ),
            "200 boards as pages": lambda port, root, _: latencies(
                port, f"{root}/leaderboard", range(200)
            ),
        }
        for name, case in cases.items():
            alone, inside = (
                best_of(7, partial(case, port, root, token)) for (port, _), root, token in sites
            )
            print(
                f"{name}: {inside:.3f} s in a course of {label}; {alone:.3f} s alone; "
                f"{inside / alone:.2f}× as long",
                flush=True,
            )
        (port, _), _, _ = sites[1]
        with whole.database.read() as session:
            organiser = accounts.named(session, ORGANISER)
        token = accounts.issue(whole, organiser, Kind.TOKEN)
        first, *later = latencies(
            port, "/admin/tables/grades.csv", range(5), Authorization=f"Bearer {token}"
        )
        print(f"the gradebook of {label}: {first:.2f} s at first, then {min(later):.2f} s")
    alone, inside = (peak[0] for (_, peak), _, _ in sites)
    print(f"the server's peak memory: {inside:.2f} GB for the course; {alone:.2f} GB alone")


def time_lone_contest(source: Path) -> None:
    with tempfile.TemporaryDirectory(dir=WORK) as scratch:
        folder, path = link_split(source, Path(scratch)), Path(scratch) / "submission.csv"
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
            with contest.change() as session:
                ids = [teams.create(session, f"simulated team {n}").id for n in range(TEAMS)]
            fill_board(contest, ids, ENTRIES // TEAMS)
            compare_with_health(port)
            burst(port, tokens, files, "full board")
            time_refusals(port, tokens[0])
        print(f"the server's peak memory over all of this: {peak[0]:.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("case", nargs="?", choices=("lone", "course"), help="Default: both.")
    parser.add_argument("--scale", type=float, default=1, help="Of the log; 1 is Kion's size.")
    parser.add_argument("--contests", type=int, default=20)
    parser.add_argument("--people", type=int, default=1000)
    arguments = parser.parse_args()
    source = simulated_competition(arguments.scale)
    if arguments.case != "course":
        time_lone_contest(source)
    if arguments.case != "lone":
        time_course(source, arguments.contests, arguments.people)


if __name__ == "__main__":
    main()
