"""Idempotency keys: a request that is sent twice runs once, and gets the same answer both times.

An answer can hold a new token or session, and the database must hold no secret. So the answer is
encrypted with a one-time pad made from the key, and only a digest of the key is stored.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta

from filelock import FileLock
from sqlalchemy import delete, select

from kion_server.course import Course
from kion_server.storage.database import DatabaseFailure
from kion_server.storage.schema import FormReceipt

LIFETIME = timedelta(days=1)


@dataclass(frozen=True)
class Receipt:
    course: Course
    key: str
    """Includes enough random bits that nobody can guess it."""

    @property
    def _digest(self) -> str:
        return hashlib.sha256(f"digest {self.key}".encode()).hexdigest()

    def _xor_with_pad(self, data: bytes) -> bytes:
        pad = hashlib.shake_256(f"pad {self.key}".encode()).digest(len(data))
        return bytes(a ^ b for a, b in zip(data, pad, strict=True))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """A second request with this key waits here, in any process, until the first is done."""
        path = self.course.incoming / f"{self._digest}.form"
        try:
            with FileLock(path):
                yield
        finally:
            with suppress(OSError):  # Windows refuses while the second request has it open.
                path.unlink()

    def answer(self) -> bytes | None:
        with self.course.database.read() as session:
            stored = session.scalar(select(FormReceipt.answer).filter_by(digest=self._digest))
        return stored and self._xor_with_pad(stored)

    def record(self, answer: bytes) -> None:
        now = self.course.now()
        # The action is done, so its sender must get the answer even if it cannot be kept.
        with suppress(DatabaseFailure), self.course.database.write() as session:
            session.execute(delete(FormReceipt).where(FormReceipt.created_at <= now - LIFETIME))
            encrypted = self._xor_with_pad(answer)
            session.add(FormReceipt(digest=self._digest, created_at=now, answer=encrypted))
