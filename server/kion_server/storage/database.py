"""SQLite or PostgreSQL, used alike: readers see one snapshot, and there is one writer at a time."""

import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import (
    URL,
    Connection,
    Engine,
    Table,
    create_engine,
    event,
    func,
    inspect,
    make_url,
    select,
    text,
)
from sqlalchemy.exc import ArgumentError, DatabaseError, IntegrityError
from sqlalchemy.orm import Session
from sqlalchemy.schema import CreateSchema

from kion_kit.errors import KionError, import_extra
from kion_server.messages.errors import Unavailable
from kion_server.storage.schema import REVISION, Base

_WRITER_LOCK = int.from_bytes(b"kion")
_POSTGRES_DISK_FULL = "53100"
_SQLITE_WAIT_SECONDS = 60
IDLE_SECONDS = 10
"""PostgreSQL ends a transaction whose process has been silent for so long."""
LOCK_SECONDS = 15
"""Longer than IDLE_SECONDS, so that those who wait for a stalled writer still get their turn."""
STALLED_SECONDS = 5
"""A writer that has held the lock for so long fails the health check."""
_STALLED_WRITER = text(
    """
    SELECT 1 FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND objid::bigint = :lock AND granted
      AND datname = current_database()
      AND coalesce(xact_start, state_change) < clock_timestamp() - make_interval(secs => :seconds)
    """
)
_BUSY = "The database is busy with another change. Trying again is safe."


class DatabaseFailure(Unavailable):
    """The driver's own words can name hosts and users, so only the organiser is shown them."""

    def __init__(self, error: DatabaseError) -> None:
        cause = str(error.orig).partition("\n")[0]
        self.full = (
            getattr(error.orig, "sqlite_errorname", None) in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE")
            or getattr(error.orig, "sqlstate", None) == _POSTGRES_DISK_FULL
        )
        super().__init__(f"The database failed: {'its disk is full.' if self.full else cause}")


class Database:
    def __init__(self, location: Path | str | Engine, schema: str | None = None) -> None:
        """`location` is a SQLite file, a PostgreSQL URL, or an engine to share for a `schema`."""
        if isinstance(location, str):
            location = _postgres(location)
        self._engine = _sqlite(location) if isinstance(location, Path) else location
        self._schema = schema
        # Each schema has its own lock, and all their keys have the same lower half.
        self._lock_key = (zlib.crc32((schema or "").encode()) >> 1 << 32) + _WRITER_LOCK
        # Writers queue here first, so that they do not hold the connections that readers need.
        self._writer = threading.Lock()

    def for_contest(self, file: Path, identity: str) -> "Database":
        """The database of a contest in this course: its own SQLite file, or a PostgreSQL schema."""
        if self._engine.name == "sqlite":
            return Database(file)
        return Database(self._engine, f"contest_{identity}")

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
                    connection.execute(select(func.pg_advisory_xact_lock(self._lock_key)))
                if self._schema:
                    connection.execute(select(func.set_config("search_path", self._schema, True)))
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
        patience = _SQLITE_WAIT_SECONDS if self._engine.name == "sqlite" else LOCK_SECONDS
        if not self._writer.acquire(timeout=patience):
            raise Unavailable(_BUSY)
        try:
            with self.connect(write=True) as connection, Session(connection) as session:
                yield session
                session.flush()
        finally:
            self._writer.release()

    def check_writer(self) -> None:
        """Raise if one writer on PostgreSQL has kept all the others waiting for too long."""
        if self._engine.name == "postgresql":
            with self.connect() as connection:
                values = {"lock": _WRITER_LOCK, "seconds": STALLED_SECONDS}
                if connection.scalar(_STALLED_WRITER, values):
                    raise Unavailable(_BUSY)

    def migrate(self) -> None:
        with self.connect() as connection:
            if _revision(connection) == REVISION:
                return
        with self.connect(write=True) as connection:
            _allow_long_pauses(connection)
            if self._schema:
                connection.execute(CreateSchema(self._schema, if_not_exists=True))
            _upgrade(connection)

    def copy_from(self, source: "Database") -> None:
        """Fill this empty database with one consistent snapshot of `source`."""
        self.migrate()
        with source.connect() as reader, self.connect(write=True) as writer:
            for connection in (reader, writer):
                _allow_long_pauses(connection)
            tables = Base.metadata.sorted_tables
            if any(writer.scalar(select(table.c.id).limit(1)) for table in tables):
                raise KionError("That database already holds a contest. Name an empty one.")
            for table in tables:
                for rows in reader.execute(table.select()).mappings().partitions(5000):
                    writer.execute(table.insert(), [dict(row) for row in rows])
                if last_id := _last_id(reader, table):
                    _continue_ids_after(writer, table, last_id)

    def close(self) -> None:
        if self._schema is None:
            self._engine.dispose()


def _allow_long_pauses(connection: Connection) -> None:
    """For a transaction that does slow work between its statements, and keeps nobody waiting."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")


def _last_id(connection: Connection, table: Table) -> int:
    """The highest id that the table has given out, even if that row is deleted."""
    if connection.dialect.name == "postgresql":
        counter = text("SELECT pg_sequence_last_value(pg_get_serial_sequence(:name, 'id'))")
    else:
        counter = text("SELECT seq FROM sqlite_sequence WHERE name = :name")
    highest = connection.scalar(select(func.max(table.c.id)))
    return max(connection.scalar(counter, {"name": table.name}) or 0, highest or 0)


def _continue_ids_after(connection: Connection, table: Table, last_id: int) -> None:
    if connection.dialect.name == "postgresql":
        sequence = func.pg_get_serial_sequence(table.name, "id")
        connection.execute(select(func.setval(sequence, last_id)))
    elif table.dialect_options["sqlite"]["autoincrement"]:
        values = {"name": table.name, "id": last_id}
        connection.execute(text("DELETE FROM sqlite_sequence WHERE name = :name"), values)
        connection.execute(text("INSERT INTO sqlite_sequence VALUES (:name, :id)"), values)


def _revision(connection: Connection) -> str | None:
    """Read without Alembic, whose import takes longer than most of the organiser's actions."""
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def _upgrade(connection: Connection) -> None:
    from alembic import command, config, util

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", "kion_server.storage:migrations")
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
        connect_args={"timeout": _SQLITE_WAIT_SECONDS, "isolation_level": None},
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _postgres(address: str) -> Engine:
    hint = "--database-url must look like postgresql://USER:PASSWORD@HOST/NAME."
    try:
        url = make_url(address)
    except (ArgumentError, ValueError) as error:
        raise KionError(hint) from error
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise KionError(f"{hint} Leave it out to use SQLite.")
    import_extra("psycopg", "postgres")
    engine = create_engine(
        url.set(drivername="postgresql+psycopg"),
        connect_args={"client_encoding": "utf8", "connect_timeout": 10},
        isolation_level="REPEATABLE READ",
        pool_pre_ping=True,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute(f"SET lock_timeout = '{LOCK_SECONDS}s'")
        connection.execute(f"SET idle_in_transaction_session_timeout = '{IDLE_SECONDS}s'")
        connection.commit()

    return engine
