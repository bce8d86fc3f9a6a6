"""What a course and a contest both have: a private `server/` folder, a database and a clock."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from filelock import BaseFileLock, FileLock
from sqlalchemy.orm import Session

from kion_server.storage.database import Database
from kion_server.storage.files import balance_reserve, durable
from kion_server.storage.schema import AuditEvent

Clock = Callable[[], datetime]

HOME = "server"
SQLITE_FILE = "contest.sqlite"
IDENTITY_FILE = "identity"


def system_clock() -> datetime:
    return datetime.now(UTC)


def read_identity(folder: Path) -> str | None:
    """The random id that pairs a folder with its database. None before the folder is first used."""
    try:
        return (folder / HOME / IDENTITY_FILE).read_text(encoding="ascii")
    except (FileNotFoundError, NotADirectoryError):
        return None


class Store:
    """Any number of processes may open the same folder and database at once."""

    database: Database
    identity: str

    def __init__(self, folder: Path, clock: Clock) -> None:
        self.folder = folder
        self.now = clock
        self.home = folder / HOME
        self.incoming = self.home / "incoming"
        for private in (self.home, self.incoming):
            private.mkdir(mode=0o700, exist_ok=True)

    def _write_identity(self) -> None:
        with durable(self.home / IDENTITY_FILE) as file:
            file.write(self.identity.encode())

    def make_room(self) -> None:
        """On a full disk, free enough of the reserve for the organiser's next action."""
        balance_reserve(self.home / "reserve")

    def lock(self, name: str) -> BaseFileLock:
        """A lock among all processes that share the folder. A killed process releases it."""
        return FileLock(self.home / f"{name}.lock")

    def change(self) -> AbstractContextManager[Session]:
        """A write that pages can show."""
        return self.database.write()

    def audit(self, session: Session, actor: str, action: str, detail: str = "") -> None:
        session.add(AuditEvent(at=self.now(), actor=actor, action=action, detail=detail))

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
