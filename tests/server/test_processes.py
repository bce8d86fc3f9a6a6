"""Real `kion serve` processes: races, kills, backups under load and memory."""

import gzip
import io
import itertools
import os
import random
import resource
import signal
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import httpx
import psutil
import pytest

from kion_server.contest import Contest
from kion_server.organiser import Organiser, restore
from tests.server.helpers import Visitor, alone_and_in_a_course, predictions, server_process

pytestmark = pytest.mark.slow

KILL_ROUNDS = int(os.environ.get("KION_KILL_ROUNDS", 3))


@pytest.fixture
def organiser(folder, database_url):
    with closing(Contest(folder, database_url)) as contest:
        yield Organiser(contest)


@alone_and_in_a_course
def test_one_attempt_is_spent_once_across_workers_and_replicas(folder, database_url, organiser):
    organiser.configure({"total_quota": "1"})
    files = [predictions(folder, variant=n) for n in range(20)]
    with ExitStack() as stack:
        replicas = [
            stack.enter_context(server_process(folder, database_url, "--workers", workers))
            for workers in ("2", "1")
        ]
        pool = stack.enter_context(ThreadPoolExecutor(20))
        for team in range(2):
            token, together = organiser.add_team(f"team {team}"), threading.Barrier(20)

            def send(number, token=token, together=together):
                with Visitor(replicas[number % 2].address, token) as client:
                    together.wait()
                    return client.upload(files[number]).status_code

            assert sorted(pool.map(send, range(20))) == [201] + [429] * 19
            for replica in replicas:
                with Visitor(replica.address) as visitor:
                    assert len(visitor.board()) == team + 1


@pytest.mark.parametrize("site", ["", "https://contest.example.org/kion"])
def test_links_lead_to_where_the_contest_is_served(folder, kion, site):
    with server_process(folder, None, "--site", site) as server:
        address = site or server.address
        assert kion("admin", "link", folder).stdout.startswith(f"{address}/link?code=")
        assert f"{address}/join" in kion("admin", "invite", folder).stderr


def upload_until_stopped(address, token, folder, variants, acknowledged, stop):
    """Gives the variant whose answer never came, if the server died."""
    with Visitor(address, token) as client:
        while not stop.is_set():
            variant = next(variants)
            file = predictions(folder, variant % 90 / 100, variant=variant)
            try:
                answer = client.upload(file)
            except httpx.TransportError:
                return variant
            assert answer.status_code == 201
            acknowledged[answer.json()["id"]] = file
    return None


def wait_for(count, acknowledged, uploaders):
    while len(acknowledged) < count and not any(uploader.done() for uploader in uploaders):
        time.sleep(0.005)


@alone_and_in_a_course
def test_a_killed_server_keeps_what_it_acknowledged_and_charges_nothing_else(
    folder, database_url, organiser
):
    quota = 100_000
    organiser.configure({"daily_quota": "1000000", "total_quota": str(quota)})
    token, chance = organiser.add_team("red"), random.Random(0)
    variants, acknowledged, unanswered = itertools.count(), {}, []
    for rounds_left in range(KILL_ROUNDS, -1, -1):
        with (
            ThreadPoolExecutor(4) as pool,
            server_process(folder, database_url) as server,
            Visitor(server.address, token) as client,
        ):
            # An entry can be recorded just before its answer is lost. Its retry must find it.
            for variant in unanswered:
                file = predictions(folder, variant % 90 / 100, variant=variant)
                acknowledged[client.upload(file).raise_for_status().json()["id"]] = file
            assert {entry["id"] for entry in client.json("/api/submissions")} == set(acknowledged)
            assert client.json("/api/team")["total_left"] == quota - len(acknowledged)
            assert len(list(organiser.contest.uploads.iterdir())) == len(acknowledged)
            if not rounds_left:
                for entry, file in acknowledged.items():
                    assert client.get(f"/api/submissions/{entry}/file").content == file
                break
            work = server.address, token, folder, variants, acknowledged, threading.Event()
            uploaders = [pool.submit(upload_until_stopped, *work) for _ in range(4)]
            wait_for(len(acknowledged) + 1, acknowledged, uploaders)
            time.sleep(chance.uniform(0, 0.15))
            server.send_signal(signal.SIGKILL)
            unanswered = [uploader.result() for uploader in uploaders]
    assert len(acknowledged) == next(variants)


def test_a_backup_under_load_restores_to_the_board_of_its_moment(site, open_site, tmp_path):
    site.set(daily_quota=10_000)
    variants, acknowledged, stop = itertools.count(), {}, threading.Event()
    with ThreadPoolExecutor(3) as pool:
        tokens = [site.organiser.add_team(f"team {n}") for n in range(3)]
        work = site.folder, variants, acknowledged, stop
        uploaders = [pool.submit(upload_until_stopped, site.address, t, *work) for t in tokens]
        try:
            wait_for(6, acknowledged, uploaders)
            before = set(acknowledged)
            site.organiser.back_up(tmp_path / "live.zip")
            wait_for(len(acknowledged) + 6, acknowledged, uploaders)
        finally:
            stop.set()
    restore(tmp_path / "live.zip", tmp_path / "restored", None, "test")
    restored = open_site(tmp_path / "restored")
    kept = set(restored.organiser.table("entries")["id"])
    assert before <= kept < set(acknowledged)
    admin = restored.admin()
    assert all(admin.get(f"/api/submissions/{e}/file").content == acknowledged[e] for e in kept)
    for later in set(acknowledged) - kept:
        site.organiser.set_void(later, True)
    assert restored.visitor.json("/api/leaderboard") == site.visitor.json("/api/leaderboard")


def test_bombs_are_refused_under_a_memory_cap_and_a_stop_is_clean(folder, tmp_path):
    gigabyte_of_gzip = gzip.compress(b"0" * (1 << 24)) * 64
    with (
        zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("submission.csv", "w") as member,
    ):
        for _ in range(20):
            member.write(b"0" * (1 << 24))
    with closing(Contest(folder)) as contest:
        token = Organiser(contest).add_team("red")
    with (
        (tmp_path / "log").open("w") as log,
        server_process(folder, log=log) as server,
        Visitor(server.address, token) as client,
    ):
        assert client.upload(predictions(folder)).status_code == 201
        process = psutil.Process(server.pid)
        process.rlimit(resource.RLIMIT_DATA, (process.memory_info().data + (200 << 20),) * 2)
        for body in (gigabyte_of_gzip, packed.getvalue(), b"0" * (300 << 20)):
            assert client.upload(body).status_code == 413
        assert client.left() == 4
        assert client.get(server.stdout.readline().split()[-1]).headers["location"] == "/admin"
        server.send_signal(signal.SIGINT)
        assert server.wait(60) == 0
    logged = (tmp_path / "log").read_text()
    assert "POST /api/submissions 413" in logged
    assert "kion_" not in logged and "Traceback" not in logged
