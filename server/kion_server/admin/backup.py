"""One zip with the releases, the labels, every stored file and the databases, as SQLite."""

import tempfile
import zipfile
import zlib
from contextlib import ExitStack, closing
from pathlib import Path

from sqlalchemy import select

from kion_kit.errors import KionError
from kion_kit.support.files import refuse_existing, staged
from kion_kit.support.progress import progress
from kion_server.contest import Contest, all_contests
from kion_server.course import COURSE_FILE, Course, contest_folders, is_course
from kion_server.storage.database import Database
from kion_server.storage.files import durable, new_zip
from kion_server.storage.schema import Entry, Solution
from kion_server.storage.store import HOME, IDENTITY_FILE, SQLITE_FILE, Store, read_identity

_DATABASE = f"{HOME}/{SQLITE_FILE}"


def back_up(course: Course, out: Path) -> int:
    """Gives how many entries had no file. Nothing is written to the course's own disk.

    The contests go on meanwhile: an entry's file is stored before its row and never changes.
    """
    if out.exists():
        raise KionError(f"{out} exists. Name a new file.")
    course.refuse_inside_release(out)
    out.parent.mkdir(parents=True, exist_ok=True)
    contests, missing = all_contests(course), 0
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=out.parent)))
        archive = stack.enter_context(new_zip(stack.enter_context(durable(out))))
        for contest in contests:
            with contest.lock("labels"), contest.lock("solutions"):
                missing += _add_contest(archive, contest, scratch)
        if not course.is_lone:
            # The accounts come last, so that they include everyone whom a contest knows.
            _add_database(archive, course, course, scratch)
            archive.write(course.folder / COURSE_FILE, COURSE_FILE)
    return missing


def _add_database(archive: zipfile.ZipFile, course: Course, store: Store, scratch: Path) -> Path:
    """Gives the snapshot that it added."""
    snapshot, home = scratch / store.identity, store.home.relative_to(course.folder)
    with closing(Database(snapshot)) as copy:
        copy.copy_from(store.database)
    archive.write(snapshot, home / SQLITE_FILE)
    archive.write(store.home / IDENTITY_FILE, home / IDENTITY_FILE)
    return snapshot


def _add_contest(archive: zipfile.ZipFile, contest: Contest, scratch: Path) -> int:
    """Gives how many of its entries had no file."""
    snapshot = _add_database(archive, contest.course, contest, scratch)
    with closing(Database(snapshot)) as copy, copy.read() as session:
        entries = [contest.uploads / name for name in session.scalars(select(Entry.stored_as))]
        code = [contest.solutions / n for n in session.scalars(select(Solution.stored_as)) if n]
    split = [path for part in ("release", "hidden") for path in (contest.folder / part).rglob("*")]
    paths = list(filter(Path.is_file, [*split, *entries, *code]))
    with progress(f"Backing up {contest.name}", len(paths)) as advance:
        for path in paths:
            archive.write(path, path.relative_to(contest.course.folder))
            advance(1)
    return len(set(entries) - set(paths))


def restore(backup: Path, out: Path, database_url: str | None = None) -> None:
    """Into a new folder, and into an empty PostgreSQL database if one is named."""
    refuse_existing(out)
    if is_course(out.resolve().parent):
        raise KionError(f"{out} is inside a course. Restore into a folder outside it.")
    with staged(out) as draft:
        # Nobody else may read the labels while they are unpacked.
        draft.mkdir(mode=0o700)
        try:
            with zipfile.ZipFile(backup) as archive:
                archive.getinfo(_DATABASE)
                archive.extractall(draft)
        except (zipfile.BadZipFile, zlib.error, KeyError) as error:
            raise KionError(f"{backup} is damaged or not from `kion admin backup`.") from error
        contests = contest_folders(draft) if is_course(draft) else []
        for private in (f / part for f in (draft, *contests) for part in ("hidden", HOME)):
            for path in filter(Path.exists, (private, *private.rglob("*"))):
                path.chmod(0o700 if path.is_dir() else 0o600)
        if database_url:
            with closing(Database(database_url)) as target:
                _move_database(draft / _DATABASE, target)
                for folder in contests:
                    file = folder / _DATABASE
                    _move_database(file, target.for_contest(file, read_identity(folder) or ""))


def _move_database(file: Path, target: Database) -> None:
    with closing(Database(file)) as source:
        source.migrate()
        target.copy_from(source)
    file.unlink()
