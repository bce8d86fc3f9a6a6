"""Uploads between their last byte and their verdict.

Each holds a lock file in `server/incoming/`. The reveal waits on those locks, in whichever process
they are held, and a lock that nobody holds marks what a killed process left behind.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import select

from kion_server.contest import Contest
from kion_server.messages.errors import Unavailable
from kion_server.storage.schema import Entry

LONGEST_WAIT_SECONDS = 600


@dataclass(frozen=True)
class Receipt:
    path: Path
    """Where the file is to be stored."""
    received_at: datetime


@contextmanager
def in_flight(contest: Contest) -> Iterator[Receipt]:
    name = secrets.token_hex(16)
    marker = contest.incoming / f"{name}.lock"
    try:
        # The clock is read under the lock, so no upload is on time and yet unseen by the reveal.
        with FileLock(marker):
            yield Receipt(contest.uploads / name, contest.now())
    finally:
        marker.unlink(missing_ok=True)


def wait_for_uploads(contest: Contest) -> None:
    """Return once every upload that is fully received by now has its verdict."""
    for marker in list(contest.incoming.glob("*.lock")):
        try:
            _clear(contest, marker, LONGEST_WAIT_SECONDS)
        except Timeout as error:
            raise Unavailable("Uploads are still being scored. Try again shortly.") from error


def sweep(contest: Contest) -> None:
    """Remove the files of uploads that a killed process never recorded."""
    for marker in list(contest.incoming.glob("*.lock")):
        with suppress(Timeout):
            _clear(contest, marker, 0)


def discard_unless_recorded(contest: Contest, name: str) -> None:
    with contest.database.read() as session:
        if session.scalar(select(Entry.id).filter_by(stored_as=name)) is None:
            (contest.uploads / name).unlink(missing_ok=True)


def _clear(contest: Contest, marker: Path, timeout: float) -> None:
    with FileLock(marker, timeout=timeout):
        discard_unless_recorded(contest, marker.stem)
    marker.unlink(missing_ok=True)
