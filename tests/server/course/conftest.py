import shutil
from contextlib import ExitStack

import pytest

from kion_kit.split import SplitOptions, split
from kion_server import serving
from kion_server.admin.course_actions import CourseOrganiser
from kion_server.contest import find_contest
from kion_server.course import Course
from kion_server.organiser import Organiser
from tests.server.helpers import FORMAT_1, START, Site, Visitor, write_log


@pytest.fixture(scope="session")
def splits(tmp_path_factory):
    """Three competitions from unrelated logs, whose ids are the same small numbers."""
    home = tmp_path_factory.mktemp("splits")
    for seed, name in enumerate(("hw1", "hw2", "final"), start=1):
        options = SplitOptions(hide_item_ids=False, secret_from=FORMAT_1)
        split(write_log(home / f"{name}.csv", seed), home / name, options)
    return home


class ContestSite(Site):
    """One contest of a served course, on the course's clock."""

    def __init__(self, term, name):
        self.term, self.stack = term, term.stack
        self.contest = find_contest(term.course, name)
        self.folder, self.address = self.contest.folder, term.address + self.contest.path
        self.organiser, self.visitor = Organiser(self.contest), self.browser()

    @property
    def now(self):
        return self.term.now

    @now.setter
    def now(self, instant):
        self.term.now = instant

    def as_seen_by(self, other):
        """The same person's browser or script, pointed at this contest."""
        client = self.browser(other.token)
        client.cookies = other.cookies
        return client


class Term(Site):
    """A course served from this process."""

    def __init__(self, stack, folder, database_url, splits):
        self.stack, self.folder, self.splits, self.now = stack, folder, splits, START
        self.database_url = database_url
        self.course = stack.enter_context(Course(folder, database_url, lambda: self.now))
        self.address = stack.enter_context(serving.running(self.course))
        self.organiser = CourseOrganiser(self.course, confirm=lambda question: None)
        self.visitor = stack.enter_context(Visitor(self.address))

    def draft(self, name):
        shutil.copytree(self.splits / name, self.folder / name)
        return self[name]

    def add(self, name):
        contest = self.draft(name)
        contest.organiser.open()
        return contest

    def __getitem__(self, name):
        return ContestSite(self, name)

    def roster(self, text, **options):
        (path := self.folder.parent / "roster.csv").write_text(text, encoding="utf-8")
        return self.organiser.invite_roster(path, **options)

    def code_of(self, name):
        return self.organiser.table("roster").filter(name=name)["code"].item()


@pytest.fixture
def open_term(splits):
    with ExitStack() as stack:
        yield lambda folder, database_url=None: Term(stack, folder, database_url, splits)


@pytest.fixture
def term(open_term, database_url, tmp_path):
    Course.create(tmp_path / "course", database_url).close()
    return open_term(tmp_path / "course", database_url)
