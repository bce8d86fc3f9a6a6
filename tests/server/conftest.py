import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from kion_kit.split import SplitOptions, split
from kion_server.contest import Contest
from kion_server.course import Course
from kion_server.organiser import Organiser
from tests.server.helpers import FORMAT_1, Site, write_log

_databases = itertools.count()


def need(program, found):
    """CI must run every test; elsewhere a missing program is a reason to skip."""
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{program} is missing")
    return found


@pytest.fixture(scope="session")
def postgres():
    """A throwaway server on a Unix socket. Gives a function that makes an empty database."""
    installed = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    binaries = Path(need("PostgreSQL", installed[0])).parent
    import psycopg

    # PostgreSQL refuses to run as root, and pytest's own folders are closed to other users.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="kion-pg-") as home:
        if user:
            shutil.chown(home, user)

        def run(program, *arguments):
            command = [binaries / program, "-D", f"{home}/data", *arguments]
            subprocess.run(command, user=user, cwd=home, check=True, stdout=subprocess.DEVNULL)

        def new_database():
            name = f"contest{next(_databases)}"
            with psycopg.connect(host=home, user="kion", dbname="postgres", autocommit=True) as db:
                db.execute(f"CREATE DATABASE {name}")
            return f"postgresql://kion@/{name}?host={home}"

        run("initdb", "-U", "kion", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        run("pg_ctl", "start", "-l", "log", "-o", f"-k {home} -c listen_addresses= -c fsync=off")
        try:
            yield new_database
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def database_url(request):
    return request.getfixturevalue("postgres")() if request.param == "postgres" else None


@pytest.fixture(scope="session")
def log(tmp_path_factory):
    return write_log(tmp_path_factory.mktemp("log") / "events.csv")


@pytest.fixture(scope="session")
def fresh_split(log, tmp_path_factory):
    out = tmp_path_factory.mktemp("split") / "contest"
    # A fixed secret gives the same pseudonyms, and so the same scores, in every run.
    split(log, out, SplitOptions(hide_item_ids=False, secret_from=FORMAT_1))
    return out


@pytest.fixture
def in_course():
    """A test marked with `alone_and_in_a_course` overrides this."""
    return False


@pytest.fixture
def folder(fresh_split, tmp_path, in_course, request):
    if not in_course:
        return shutil.copytree(fresh_split, tmp_path / "contest")
    database_url = request.getfixturevalue("database_url")
    Course.create(tmp_path / "course", database_url).close()
    folder = shutil.copytree(fresh_split, tmp_path / "course" / "hw1")
    with Contest(folder, database_url) as contest:
        Organiser(contest).open()
    return folder


@pytest.fixture
def open_site():
    with ExitStack() as stack:
        yield lambda folder, database_url=None: stack.enter_context(
            Site.serve(folder, database_url)
        )


@pytest.fixture
def site(folder, database_url, open_site):
    return open_site(folder, database_url)


@pytest.fixture(autouse=True)
def private_login(tmp_path, monkeypatch):
    monkeypatch.setenv("KION_CONFIG", str(tmp_path / "config"))
    for name in ("KION_SERVER", "KION_TOKEN", "KION_DATABASE_URL"):
        monkeypatch.delenv(name, raising=False)
