"""A contest: its folder, its database, its scorer and what is cached of them."""

import secrets
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast
from urllib.parse import quote

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from kion_kit.errors import KionError
from kion_kit.support.translation import _
from kion_server.course import (
    RESERVED_NAMES,
    Course,
    contest_folders,
    is_competition,
    is_contest_name,
    is_course,
)
from kion_server.messages.errors import Unavailable
from kion_server.policy import rules
from kion_server.policy.settings import ContestSettings
from kion_server.storage.schema import ContestRow, Entry, Team
from kion_server.storage.store import SQLITE_FILE, Clock, Store, read_identity, system_clock

# These bring Polars and NumPy, which most of the organiser's actions do without.
if TYPE_CHECKING:
    from kion_kit.manifest import Manifest
    from kion_scorer import Evaluator

T = TypeVar("T")

IDLE_AFTER = timedelta(minutes=10)
"""A contest that has scored nothing for this long drops its labels from memory."""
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
    extended_until: datetime | None
    _derived: dict[Hashable, Any] = field(default_factory=dict)
    _deriving: dict[Hashable, threading.Lock] = field(default_factory=dict)

    @classmethod
    def read(cls, session: Session) -> Self:
        row = contest_row(session)
        settings = ContestSettings.model_validate(row.settings)
        scoring = Scoring(**row.scoring)
        return cls(
            row.version, settings, scoring, row.revealed_at, row.finals_rounding, row.extended_until
        )

    def for_team(self, team: Team | None) -> Self:
        """The contest as this team sees it: with the team's own deadline, if it has a later one."""
        return self._extended(team.deadline if team else None)

    @property
    def for_last_team(self) -> Self:
        """The contest as the team with the latest deadline sees it."""
        return self._extended(self.extended_until)

    def _extended(self, until: datetime | None) -> Self:
        if until is None:
            return self
        deadline = rules.extended_deadline(self.settings.deadline, until)
        return replace(self, settings=self.settings.model_copy(update={"deadline": deadline}))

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


class Contest(Store):
    """A competition folder, alone or in a course. Close it, or use it in a `with` block."""

    def __init__(
        self,
        folder: str | Path,
        database_url: str | None = None,
        clock: Clock = system_clock,
        *,
        course: Course | None = None,
    ) -> None:
        """`course` is the one that holds the folder, if it is connected already."""
        path = _competition_folder(folder)
        self._owns_course = course is None
        home_of_accounts = path.parent if is_course(path.parent) else path
        self.course = course or Course(home_of_accounts, database_url, clock)
        super().__init__(path, self.course.now)
        self.name = path.name
        self.uploads = self.home / "uploads"
        self.solutions = self.home / "solutions"
        self.uploads.mkdir(mode=0o700, exist_ok=True)
        self._state: State | None = None
        self._scorer: Evaluator | None = None
        self._scorer_used_at = self.now()
        self._loading = threading.Lock()
        self.known_to_be_open = self.course.is_lone
        """A contest never becomes a draft again, so a process need learn this only once."""
        with self.lock("open"):
            self._pair_with_database()
        self.course.loaded[self.name] = self

    @cached_property
    def manifest(self) -> "Manifest":
        from kion_kit.release.folder import read_manifest

        return read_manifest(self.folder)

    def _pair_with_database(self) -> None:
        course, identity = self.course, read_identity(self.folder)
        self.identity = identity or secrets.token_hex(16)
        self.database = course.database
        if not course.is_lone:
            self.database = course.database.for_contest(self.home / SQLITE_FILE, self.identity)
            self.database.migrate()
        with self.database.read() as session:
            recorded = session.execute(select(ContestRow.identity, ContestRow.course)).first()
        if recorded is None and (identity is None or course.is_lone):
            scoring = asdict(Scoring.of(self.load_scorer()))
            with self.database.write() as session:
                pair = {"identity": self.identity, "course": course.identity}
                session.add(ContestRow(**pair, settings={}, scoring=scoring))
                session.flush()
                self._write_identity()
        elif recorded != (identity, course.identity):
            raise KionError(
                f"{self.folder} was first used outside this course, and has other accounts. Move "
                "it out of the course, or delete its `server` folder to lose its teams and entries."
            )

    @property
    def is_draft(self) -> bool:
        """Only organisers can see a draft. A lone contest is never one."""
        if not self.known_to_be_open:
            self.known_to_be_open = self.identity in self.course.opened_identities()
        return not self.known_to_be_open

    @property
    def path(self) -> str:
        """What follows the course's address in the contest's own."""
        return "" if self.course.is_lone else f"/{quote(self.name)}"

    @property
    def site(self) -> str:
        return self.course.site + self.path

    @property
    def title(self) -> str:
        return self.state().settings.title or self.manifest.name

    def make_room(self) -> None:
        self.course.make_room()

    def file_of(self, entry: Entry) -> Path:
        """Where the entry's file is, unless it was pruned or lost."""
        return self.uploads / entry.stored_as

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

    @contextmanager
    def course_session(self, session: Session) -> Iterator[Session]:
        """From within a write to the contest, a write to the course's accounts."""
        if self.course.is_lone:
            yield session
        else:
            with self.course.database.write() as shared:
                yield shared

    def load_scorer(self) -> "Evaluator":
        """The scorer of the labels that are in the folder now."""
        from kion_scorer import Scorer

        self._scorer = scorer = Scorer.load(self.folder)
        self._scorer_used_at = self.now()
        return scorer

    def scorer(self, scoring: Scoring) -> "Evaluator":
        """The scorer that agrees with the stored scores."""
        with self._loading:
            scorer, self._scorer_used_at = self._scorer, self.now()
            try:
                if scorer is None or scorer.fingerprint != scoring.fingerprint:
                    scorer = self.load_scorer()
            except KionError as error:
                raise Unavailable(_("The labels cannot be read. Tell the organiser.")) from error
        if scorer.fingerprint != scoring.fingerprint:
            raise Unavailable(
                _(
                    "The labels are being changed, and no attempt was used. "
                    "Try again shortly; "
                    "if this lasts, the organiser must run `kion admin rescore`."
                )
            )
        return scorer

    def unload_scorer(self, if_idle_for: timedelta = timedelta()) -> None:
        """Free the memory that the labels take. The next upload reads them again."""
        if self.now() - self._scorer_used_at >= if_idle_for:
            self._scorer = None

    def close(self) -> None:
        if self._owns_course:
            self.course.close()
        else:
            super().close()


def _competition_folder(folder: str | Path) -> Path:
    path = Path(folder).resolve()
    if is_course(path):
        raise KionError(
            f"{folder} is a course, and this is for one contest. Name one, as in "
            f"{Path(folder, next((each.name for each in contest_folders(path)), 'hw1'))}."
        )
    if not is_competition(path):
        raise KionError(f"{folder} is not a competition folder. `kion split` makes one.")
    if is_course(path.parent) and not is_contest_name(path.name):
        raise KionError(
            f"Rename the folder {path.name!r}. A contest's name is part of its address, so it has "
            f"only letters, digits, dots and dashes, and is none of {', '.join(RESERVED_NAMES)}."
        )
    return path


def open_folder(folder: str | Path, database_url: str | None = None) -> Course | Contest:
    return (Course if is_course(Path(folder)) else Contest)(folder, database_url)


def course_of(store: Course | Contest) -> Course:
    return store if isinstance(store, Course) else store.course


def served_course(store: Course | Contest) -> Course:
    course = course_of(store)
    if store is not course and not course.is_lone:
        raise KionError(f"{store.folder} is part of a course. Serve {course.folder} instead.")
    return course


def loaded_contests(course: Course) -> list[Contest]:
    return cast(list[Contest], list(course.loaded.values()))


def loaded_contest(course: Course, name: str) -> Contest | None:
    """Without the database. None too if the folder was deleted or replaced since it was loaded."""
    contest = cast(Contest | None, course.loaded.get(name))
    return contest if contest and contest.identity == read_identity(contest.folder) else None


def _load(course: Course, folder: Path) -> Contest:
    with course.loading:
        return loaded_contest(course, folder.name) or Contest(folder, course=course)


def _folders(course: Course) -> list[Path]:
    return [course.folder] if course.is_lone else contest_folders(course.folder)


def find_contest(course: Course, name: str) -> Contest | None:
    """The contest in the course's folder of this name, which may be a draft."""
    return next((_load(course, each) for each in _folders(course) if each.name == name), None)


def all_contests(course: Course) -> list[Contest]:
    """Drafts too, in the order of their names."""
    return [_load(course, folder) for folder in _folders(course)]


def open_contests(course: Course) -> list[Contest]:
    """The contests that are not drafts, in the order in which they were opened."""
    if course.is_lone:
        return all_contests(course)
    folders = {read_identity(folder): folder for folder in _folders(course)}
    opened = [
        _load(course, folders[each]) for each in course.opened_identities() if each in folders
    ]
    for contest in opened:
        contest.known_to_be_open = True
    return opened
