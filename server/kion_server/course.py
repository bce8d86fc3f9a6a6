"""A course: the accounts and the roster that its contests share.

A course and each of its contests have a database of their own. A lone competition folder is a
course of one contest, and there the two use the same folder and the same database.
"""

import re
import secrets
import shutil
import threading
import tomllib
from pathlib import Path
from typing import Self

from sqlalchemy import select
from sqlalchemy.orm import Session

from kion_kit.errors import KionError
from kion_server.policy.settings import CourseSettings
from kion_server.storage.database import Database
from kion_server.storage.files import durable
from kion_server.storage.schema import Account, ContestRow, CourseRow, Opening
from kion_server.storage.store import HOME, SQLITE_FILE, Clock, Store, read_identity, system_clock

ORGANISER = "organiser"
COURSE_FILE = "course.toml"
FORMAT = 2
RESERVED_NAMES = (
    *(HOME, "account", "admin", "api", "grades", "join", "language", "link", "openapi.json"),
    *("reset", "signin", "signout", "static"),
)
"""The course's own pages have these addresses, so no contest can."""
_SITE_FILE = "site"
_SOCKET_ADDRESS = re.compile(r"http://([\d.]+|\[.+\]):\d+")


def is_course(folder: Path) -> bool:
    return (folder / COURSE_FILE).is_file()


def is_competition(folder: Path) -> bool:
    return (folder / "hidden").is_dir()


def is_contest_name(name: str) -> bool:
    """Whether a folder's name can be the first part of an address."""
    return bool(re.fullmatch(r"\w[\w.-]{0,59}", name)) and name.lower() not in RESERVED_NAMES


def contest_folders(course_folder: Path) -> list[Path]:
    """A name that starts with a dot is that of a folder which `kion split` is still writing."""
    visible = (path for path in course_folder.iterdir() if not path.name.startswith("."))
    return sorted(path for path in visible if is_competition(path) and not path.is_symlink())


def _check_format(file: Path) -> None:
    try:
        found = tomllib.loads(file.read_text(encoding="utf-8-sig")).get("format")
    except ValueError as error:
        raise KionError(f"{file} is not valid TOML: {error}") from error
    if found != FORMAT:
        raise KionError(f"{file} is not in format {FORMAT}. Upgrade kion-kit.")


class Course(Store):
    def __init__(
        self, folder: str | Path, database_url: str | None = None, clock: Clock = system_clock
    ) -> None:
        path = Path(folder).resolve()
        self.is_lone = not is_course(path)
        if not self.is_lone:
            _check_format(path / COURSE_FILE)
        elif not is_competition(path):
            raise KionError(f"{folder} is not a course. `kion admin new-course` makes one.")
        super().__init__(path, clock)
        self.loaded: dict[str, Store] = {}
        """By name, the contests that this process has connected to."""
        self.loading = threading.Lock()
        self.make_room()
        with self.lock("open"):
            self.database = Database(database_url or self.home / SQLITE_FILE)
            self.database.migrate()
            self._pair_with_database()

    @classmethod
    def create(cls, folder: str | Path, database_url: str | None = None) -> Self:
        """In a new folder, or in one that holds only competitions which were never served."""
        path = Path(folder)
        if is_course(path):
            raise KionError(f"{folder} is a course already.")
        if is_course(path.resolve().parent):
            raise KionError(f"{folder} is inside a course. Name a folder outside it.")
        path.mkdir(parents=True, exist_ok=True)
        if any(not is_competition(each) or read_identity(each) for each in path.iterdir()):
            raise KionError(f"{folder} holds other files. Name a new folder for the course.")
        (path / COURSE_FILE).write_text(f"format = {FORMAT}\n", encoding="utf-8")
        try:
            return cls(path, database_url)
        except KionError:
            (path / COURSE_FILE).unlink()
            shutil.rmtree(path / HOME)
            raise

    def _pair_with_database(self) -> None:
        identity = read_identity(self.folder)
        with self.database.read() as session:
            recorded = session.scalar(select(CourseRow.identity))
            has_contest = session.scalar(select(ContestRow.id))
        if has_contest and not recorded:
            raise KionError(f"{self.folder} belongs to a course. Move it back into that course.")
        if recorded != identity:
            raise KionError(
                f"{self.folder} and this database belong to different contests. Give the "
                "--database-url that the folder was first served with, or none if it had none. "
                "To change databases, use `kion admin backup` and `kion admin restore`."
            )
        self.identity = identity or secrets.token_hex(16)
        if identity is None:
            with self.database.write() as session:
                session.add(CourseRow(identity=self.identity, settings={}))
                session.add(Account(name=ORGANISER, name_key=ORGANISER, organiser=True))
                session.flush()
                self._write_identity()

    def read_settings(self, session: Session) -> CourseSettings:
        """A lone contest's own settings stand for those of its course."""
        stored = session.scalars(select((ContestRow if self.is_lone else CourseRow).settings)).one()
        return CourseSettings(**{n: stored[n] for n in CourseSettings.model_fields if n in stored})

    def settings(self) -> CourseSettings:
        with self.database.read() as session:
            return self.read_settings(session)

    def opened_identities(self) -> list[str]:
        """The contests that are no longer drafts, in the order in which they were opened."""
        with self.database.read() as session:
            return list(session.scalars(select(Opening.identity).order_by(Opening.id)))

    @property
    def site(self) -> str:
        """The address at which `kion serve` last served this folder, or else its default one."""
        file = self.home / _SITE_FILE
        return file.read_text(encoding="utf-8") if file.exists() else "http://127.0.0.1:8000"

    @property
    def public_site(self) -> str | None:
        """The address from `kion serve --site`. Without that option, `site` is only a socket's."""
        site = self.site
        return None if _SOCKET_ADDRESS.fullmatch(site) else site

    def record_site(self, address: str) -> None:
        if address != self.site:
            with durable(self.home / _SITE_FILE) as file:
                file.write(address.encode())

    def refuse_inside_release(self, out: Path) -> None:
        for folder in [self.folder] if self.is_lone else contest_folders(self.folder):
            if out.resolve().is_relative_to((folder / "release").resolve()):
                raise KionError("Participants download all of release/. Write this somewhere else.")

    def close(self) -> None:
        for contest in self.loaded.values():
            contest.database.close()
        super().close()
