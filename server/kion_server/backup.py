"""One zip with the release, the labels, every entry's file and the database, as SQLite."""

import tempfile
import zipfile
import zlib
from contextlib import closing
from pathlib import Path

from sqlalchemy import select

from kion_kit.errors import KionError
from kion_kit.support.files import refuse_existing, staged
from kion_kit.support.progress import progress
from kion_server.contest import IDENTITY_FILE, SQLITE_FILE, Contest
from kion_server.storage.database import Database
from kion_server.storage.files import durable, new_zip
from kion_server.storage.schema import Entry

_DATABASE = f"server/{SQLITE_FILE}"


def back_up(contest: Contest, out: Path) -> int:
    """Gives how many entries had no file. Nothing is written to the contest's own disk.

    The contest goes on meanwhile: an entry's file is stored before its row and never changes.
    """
    if out.exists():
        raise KionError(f"{out} exists. Name a new file.")
    contest.refuse_inside_release(out)
    out.parent.mkdir(parents=True, exist_ok=True)
    with contest.lock("labels"), tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        snapshot = Path(scratch) / SQLITE_FILE
        with closing(Database(snapshot)) as copy:
            copy.copy_from(contest.database)
            with copy.read() as session:
                uploads = [contest.uploads / n for n in session.scalars(select(Entry.stored_as))]
        present = [path for path in uploads if path.is_file()]
        cut = [
            path for part in ("release", "hidden") for path in (contest.folder / part).rglob("*")
        ]
        paths = [*filter(Path.is_file, cut), contest.home / IDENTITY_FILE, *present]
        with (
            durable(out) as file,
            new_zip(file) as archive,
            progress("Backing up", len(paths)) as advance,
        ):
            archive.write(snapshot, _DATABASE)
            for path in paths:
                archive.write(path, path.relative_to(contest.folder))
                advance(1)
    return len(uploads) - len(present)


def restore(backup: Path, out: Path, database_url: str | None = None) -> None:
    """Into a new folder, and into an empty PostgreSQL database if one is named."""
    refuse_existing(out)
    with staged(out) as draft:
        try:
            with zipfile.ZipFile(backup) as archive:
                archive.getinfo(_DATABASE)
                draft.mkdir()
                for private in ("hidden", "server"):
                    (draft / private).mkdir(mode=0o700)
                archive.extractall(draft)
        except (zipfile.BadZipFile, zlib.error, KeyError) as error:
            raise KionError(f"{backup} is damaged or not from `kion admin backup`.") from error
        for path in (*draft.glob("hidden/**/*"), *draft.glob("server/**/*")):
            path.chmod(0o700 if path.is_dir() else 0o600)
        if database_url:
            with closing(Database(draft / _DATABASE)) as source:
                source.migrate()
                with closing(Database(database_url)) as target:
                    target.copy_from(source)
            (draft / _DATABASE).unlink()
