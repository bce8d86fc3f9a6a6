"""SQLite or PostgreSQL, used alike: readers see one snapshot, and there is one writer at a time."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import (
    URL,
    Connection,
    Engine,
    create_engine,
    event,
    func,
    inspect,
    make_url,
    select,
)
from sqlalchemy.exc import ArgumentError, DatabaseError, IntegrityError
from sqlalchemy.orm import Session

from kion_kit.errors import KionError, import_extra
from kion_server.errors import Unavailable
from kion_server.schema import REVISION, Base

_WRITER_LOCK = int.from_bytes(b"kion")
_POSTGRES_DISK_FULL = "53100"


class DatabaseFailure(Unavailable):
    """The driver's own words can name hosts and users, so only the organiser is shown them."""

    def __init__(self, error: DatabaseError) -> None:
        cause = str(error.orig).partition("\n")[0]
        super().__init__(f"The database failed: {cause}")
        self.full = (
            getattr(error.orig, "sqlite_errorname", None) == "SQLITE_FULL"
            or getattr(error.orig, "sqlstate", None) == _POSTGRES_DISK_FULL
        )


class Database:
    def __init__(self, location: Path | str) -> None:
        """`location` is a SQLite file or a PostgreSQL URL."""
        self._engine = _sqlite(location) if isinstance(location, Path) else _postgres(location)
        # Writers queue here first, so that they do not hold the connections that readers need.
        self._writer = threading.Lock()

    @contextmanager
    def connect(self, *, write: bool = False) -> Iterator[Connection]:
        """A transaction. A writing one excludes every other writer, in any process."""
        try:
            with self._engine.connect() as connection:
                if self._engine.name == "sqlite":
                    connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
                elif write:
                    # A snapshot taken before the lock is granted would miss the last writer's work.
                    connection.execution_options(isolation_level="READ COMMITTED")
                    connection.execute(select(func.pg_advisory_xact_lock(_WRITER_LOCK)))
                yield connection
                connection.commit()
        except IntegrityError:
            raise
        except DatabaseError as error:
            raise DatabaseFailure(error) from error

    @contextmanager
    def read(self) -> Iterator[Session]:
        with self.connect() as connection, Session(connection) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        with self._writer, self.connect(write=True) as connection, Session(connection) as session:
            yield session
            session.flush()

    def migrate(self) -> None:
        with self.connect(write=True) as connection:
            if _revision(connection) != REVISION:
                _upgrade(connection)

    def copy_from(self, source: "Database") -> None:
        """Fill this empty database with one consistent snapshot of `source`."""
        self.migrate()
        with source.connect() as reader, self.connect(write=True) as writer:
            tables = Base.metadata.sorted_tables
            if any(writer.scalar(select(table.c.id).limit(1)) for table in tables):
                raise KionError("That database already holds a contest. Name an empty one.")
            for table in tables:
                for rows in reader.execute(table.select()).mappings().partitions(5000):
                    writer.execute(table.insert(), [dict(row) for row in rows])
                if self._engine.name == "postgresql":
                    sequence = func.pg_get_serial_sequence(table.name, "id")
                    writer.execute(select(func.setval(sequence, func.max(table.c.id))))

    def close(self) -> None:
        self._engine.dispose()


def _revision(connection: Connection) -> str | None:
    """Read without Alembic, whose import takes longer than most of the organiser's actions."""
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def _upgrade(connection: Connection) -> None:
    from alembic import command, config, util

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", "kion_server:migrations")
    try:
        command.upgrade(settings, REVISION)
    except util.CommandError as error:
        raise KionError("A later kion-kit wrote this database. Upgrade.") from error


def _sqlite(path: Path) -> Engine:
    if not path.exists():
        # Closing a second handle on an open database would drop this process's locks on it.
        path.touch(mode=0o600)
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"timeout": 60, "isolation_level": None},
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _postgres(text: str) -> Engine:
    hint = "--database-url must look like postgresql://USER:PASSWORD@HOST/NAME."
    try:
        url = make_url(text)
    except (ArgumentError, ValueError) as error:
        raise KionError(hint) from error
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise KionError(f"{hint} Leave it out to use SQLite.")
    import_extra("psycopg", "postgres")
    return create_engine(
        url.set(drivername="postgresql+psycopg"),
        connect_args={"client_encoding": "utf8", "connect_timeout": 10},
        isolation_level="REPEATABLE READ",
        pool_pre_ping=True,
        hide_parameters=True,
    )
