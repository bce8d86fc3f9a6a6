"""A small made-up log, predictions of a chosen quality, and a server to send them to."""

import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, date, datetime, timedelta
from functools import cache
from html import unescape
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import pytest

from kion_kit.hidden import read_labels
from kion_server import serving
from kion_server.contest import Contest
from kion_server.course import is_course
from kion_server.organiser import Organiser

START = datetime(2030, 5, 1, 12, tzinfo=UTC)
PASSWORD = "a long enough password"
ITEMS = 60
FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1" / "contest"

alone_and_in_a_course = pytest.mark.parametrize("in_course", [False, True], ids=["lone", "course"])


def write_log(path, seed=0):
    """Over a thousand users in each hidden week."""
    random = np.random.default_rng(seed)
    events = 9000
    weights = 1 / np.arange(1, ITEMS + 1)
    pl.DataFrame(
        {
            "user_id": random.integers(0, 2500, events),
            "item_id": random.choice(ITEMS, events, p=weights / weights.sum()),
            "timestamp": [
                date(2024, 1, 1) + timedelta(int(d)) for d in random.integers(0, 28, events)
            ],
        }
    ).write_csv(path)
    return path


@cache
def _answers(folder):
    targets = pl.read_csv(folder / "release" / "sample_submission.csv")["user_id"].to_list()
    labels = read_labels(folder)
    return targets, {board: dict(pairs[:, :2].iter_rows()) for board, pairs in labels.items()}


def predictions(folder, public=0.0, private=0.0, variant=0, shift=0):
    """Right for such a share of each board's users. Variants differ but score the same.

    Another `shift` is right about other users.
    """
    targets, answers = _answers(folder)
    lines = ["user_id,item_id"]
    for place, user in enumerate(targets):
        shares = (("public", public), ("private", private))
        known = [
            answers[b][user]
            for b, s in shares
            if user in answers[b] and (place + shift) % 100 < 100 * s
        ]
        items = [*dict.fromkeys([*known, 0]), *([1000 + variant] if place == 0 else [])]
        lines.append(f'{user},"{items}"')
    return "\n".join([*lines, ""]).encode()


def forms_in(html):
    """The hidden fields of each form on a page."""
    hidden = r'<input type="hidden" name="([\w-]+)" value="([^"]*)"'
    return [
        {name: unescape(value) for name, value in re.findall(hidden, form)}
        for form in re.findall(r'<form method="post".*?</form>', html, re.DOTALL)
    ]


def alert_in(answer):
    """The message at the top of a page."""
    return unescape(re.search(r'<p class="alert [^>]*>([^<]*)', answer.text)[1])


class Visitor(httpx.Client):
    """One browser or script."""

    def __init__(self, address, token=None, **options):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        super().__init__(
            base_url=address, headers=headers, timeout=60, **{"verify": False} | options
        )
        self.token = token

    def csrf(self, page="/signin"):
        return re.search(r'name="csrf" value="(\w+)"', self.get(page).text)[1]

    def fill(self, page, **fields):
        return self.post(page, data={"csrf": self.csrf(), **fields})

    def form(self, page, **wanted):
        """The hidden fields of the page's first form that has these, as a tab keeps them."""
        return next(f for f in forms_in(self.get(page).text) if wanted.items() <= f.items())

    def upload(self, content, name="submission.csv", **fields):
        headers = {} if self.token else {"X-CSRF-Token": self.csrf()}
        files = {"file": (name, content)}
        return self.post("/api/submissions", files=files, data=fields, headers=headers)

    def json(self, path):
        return self.get(path).raise_for_status().json()

    def left(self):
        return self.json("/api/team")["attempts_left"]

    def board(self, name="public", *fields):
        rows = self.json(f"/api/leaderboard?board={name}")["rows"]
        return [tuple(row[field] for field in fields) if fields else row["team"] for row in rows]


class Site:
    """A contest served from this process, with a clock that moves only when told to."""

    @classmethod
    @contextmanager
    def serve(cls, folder, database_url):
        site = cls()
        site.now, site.folder, site.database_url = START, folder, database_url
        with ExitStack() as site.stack:
            site.contest = Contest(folder, database_url, lambda: site.now)
            site.stack.enter_context(closing(site.contest))
            site.course_address = site.stack.enter_context(serving.running(site.contest.course))
            site.address = site.course_address + site.contest.path
            site.organiser = Organiser(site.contest)
            site.visitor = site.browser()
            yield site

    def wait(self, **duration):
        self.now += timedelta(**duration)

    def set(self, **settings):
        self.organiser.configure({name: str(value) for name, value in settings.items()})

    def browser(self, token=None):
        return self.stack.enter_context(Visitor(self.address, token))

    def team(self, name, baseline=False):
        return self.browser(self.organiser.add_team(name, baseline))

    def join(self, name, code=None, **fields):
        browser = self.browser()
        code = self.organiser.invite() if code is None else code
        answer = browser.fill("/join", name=name, password=PASSWORD, code=code, **fields)
        assert answer.status_code == 303, answer.text
        return browser

    def admin(self):
        browser = self.browser()
        browser.get(self.organiser.sign_in_link())
        return browser

    def file(self, *quality, **options):
        return predictions(self.folder, *quality, **options)

    def enter(self, team, *quality, **options):
        """A new entry, a second after the last."""
        self.wait(seconds=1)
        answer = team.upload(self.file(*quality, **options))
        assert answer.status_code == 201, answer.text
        return answer.json()

    def reveal(self):
        self.wait(seconds=1)
        self.organiser.close()
        self.organiser.reveal()

    def audited(self):
        return self.organiser.table("audit").filter(pl.col("action") != "view")["action"].to_list()

    def stored_files(self):
        return len(list(self.contest.uploads.iterdir()))


@contextmanager
def server_process(folder, database_url=None, *options, log=subprocess.DEVNULL):
    """`kion serve` on a free port, ready to answer. Yields the process, with its `address`."""
    served, path = (folder.parent, f"/{folder.name}") if is_course(folder.parent) else (folder, "")
    command = [sys.executable, "-m", "kion_cli", "serve", served, "--port", "0", *options]
    command += ["--database-url", database_url] if database_url else []
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=log, text=True, start_new_session=True
    ) as process:
        try:
            process.course_address = process.stdout.readline().split()[-1]
            process.address = process.course_address + path
            with Visitor(process.address) as visitor:
                assert visitor.json("/api/health") == {"status": "ok"}
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
