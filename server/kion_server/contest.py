"""An open competition folder: its database, its clock, its scorer and what is cached of them."""

import secrets
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from filelock import BaseFileLock, FileLock
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from kion_kit.errors import KionError
from kion_server import rules
from kion_server.errors import Unavailable
from kion_server.settings import ContestSettings
from kion_server.storage.database import Database
from kion_server.storage.files import balance_reserve, durable
from kion_server.storage.schema import Account, AuditEvent, ContestRow, Entry

# These bring Polars and NumPy, which most of the organiser's actions do without.
if TYPE_CHECKING:
    from kion_kit.manifest import Manifest
    from kion_scorer import Evaluator

T = TypeVar("T")
Clock = Callable[[], datetime]

ORGANISER = "organiser"
SQLITE_FILE = "contest.sqlite"
IDENTITY_FILE = "identity"
_SITE_FILE = "site"
_VERSION = select(ContestRow.version)


@dataclass(frozen=True)
class Scoring:
    """What every stored score was computed with."""

    fingerprint: str
    metric: str

    @classmethod
    def of(cls, scorer: "Evaluator") -> Self:
        return cls(scorer.fingerprint, scorer.manifest.metric_label)


@dataclass(frozen=True)
class State:
    """The contest's row at one version."""

    version: int
    settings: ContestSettings
    scoring: Scoring
    revealed_at: datetime | None
    finals_rounding: int | None
    _derived: dict[Hashable, Any] = field(default_factory=dict)
    _deriving: dict[Hashable, threading.Lock] = field(default_factory=dict)

    @classmethod
    def read(cls, session: Session) -> Self:
        row = contest_row(session)
        settings = ContestSettings.model_validate(row.settings)
        scoring = Scoring(**row.scoring)
        return cls(row.version, settings, scoring, row.revealed_at, row.finals_rounding)

    def phase(self, now: datetime) -> rules.Phase:
        return rules.phase_at(now, self.settings, self.revealed_at)

    def cached(self, key: Hashable, build: Callable[[], T]) -> T:
        """Build once for this version, however many requests ask at the same time."""
        if key not in self._derived:
            with self._deriving.setdefault(key, threading.Lock()):
                if key not in self._derived:
                    self._derived[key] = build()
        return self._derived[key]


def contest_row(session: Session) -> ContestRow:
    return session.scalars(select(ContestRow)).one()


class Contest:
    """Any number of processes may open the same folder and database at once."""

    def __init__(
        self,
        folder: str | Path,
        database_url: str | None = None,
        clock: Clock = lambda: datetime.now(UTC),
    ) -> None:
        self.folder = Path(folder).resolve()
        if not (self.folder / "hidden").is_dir():
            raise KionError(f"{folder} is not a competition folder. `kion split` makes one.")
        self.now = clock
        self.home = self.folder / "server"
        self.uploads = self.home / "uploads"
        self.incoming = self.home / "incoming"
        for private in (self.home, self.uploads, self.incoming):
            private.mkdir(mode=0o700, exist_ok=True)
        self._state: State | None = None
        self._scorer: Evaluator | None = None
        self._loading = threading.Lock()
        self.make_room()
        with self.lock("open"):
            self.database = Database(database_url or self.home / SQLITE_FILE)
            self.database.migrate()
            self._pair_with_database()

    @cached_property
    def manifest(self) -> "Manifest":
        from kion_kit.release.folder import read_manifest

        return read_manifest(self.folder)

    def _pair_with_database(self) -> None:
        marker = self.home / IDENTITY_FILE
        identity = marker.read_text() if marker.exists() else None
        with self.database.read() as session:
            recorded = session.scalar(select(ContestRow.identity))
        if recorded != identity:
            raise KionError(
                f"{self.folder} and this database belong to different contests. Give the "
                "--database-url that the folder was first served with, or none if it had none. "
                "To change databases, use `kion admin backup` and `kion admin restore`."
            )
        if identity is None:
            scoring = asdict(Scoring.of(self.load_scorer()))
            identity = secrets.token_hex(16)
            with self.database.write() as session:
                session.add(ContestRow(identity=identity, settings={}, scoring=scoring))
                session.add(Account(name=ORGANISER, name_key=ORGANISER, organiser=True))
                session.flush()
                with durable(marker) as file:
                    file.write(identity.encode())

    def make_room(self) -> None:
        """On a full disk, free enough of the reserve for the organiser's next action."""
        balance_reserve(self.home / "reserve")

    def file_of(self, entry: Entry) -> Path:
        """Where the entry's file is, unless it was pruned or lost."""
        return self.uploads / entry.stored_as

    @property
    def site(self) -> str:
        """The address at which `kion serve` last served this folder, or else its default one."""
        file = self.home / _SITE_FILE
        return file.read_text(encoding="utf-8") if file.exists() else "http://127.0.0.1:8000"

    def record_site(self, address: str) -> None:
        if address != self.site:
            with durable(self.home / _SITE_FILE) as file:
                file.write(address.encode())

    def lock(self, name: str) -> BaseFileLock:
        """A lock among all processes that share the folder; a killed one lets go of it."""
        return FileLock(self.home / f"{name}.lock")

    def state(self) -> State:
        with self.database.connect() as connection:
            version = connection.scalar(_VERSION)
            if self._state is not None and self._state.version == version:
                return self._state
            with Session(connection) as session:
                self._state = state = State.read(session)
            return state

    @contextmanager
    def change(self) -> Iterator[Session]:
        """A write that pages can show, so every process drops what it has cached."""
        with self.database.write() as session:
            yield session
            session.execute(update(ContestRow).values(version=ContestRow.version + 1))

    def audit(self, session: Session, actor: str, action: str, detail: str = "") -> None:
        session.add(AuditEvent(at=self.now(), actor=actor, action=action, detail=detail))

    def refuse_inside_release(self, out: Path) -> None:
        if out.resolve().is_relative_to(self.folder / "release"):
            raise KionError("Participants download all of release/. Write this somewhere else.")

    def load_scorer(self) -> "Evaluator":
        """The scorer of the labels that are in the folder now."""
        from kion_scorer import Scorer

        self._scorer = scorer = Scorer.load(self.folder)
        return scorer

    def scorer(self, scoring: Scoring) -> "Evaluator":
        """The scorer that agrees with the stored scores."""
        with self._loading:
            scorer = self._scorer
            try:
                if scorer is None or scorer.fingerprint != scoring.fingerprint:
                    scorer = self.load_scorer()
            except KionError as error:
                raise Unavailable("The labels cannot be read. Tell the organiser.") from error
        if scorer.fingerprint != scoring.fingerprint:
            raise Unavailable(
                "The labels are being changed, and no attempt was used. Try again shortly; "
                "if this lasts, the organiser must run `kion admin rescore`."
            )
        return scorer

    def close(self) -> None:
        self.database.close()
