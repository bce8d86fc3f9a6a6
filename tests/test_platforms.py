"""What differs between systems. `.ci/wine` also runs these tests on Windows Python."""

import json
import mimetypes
import os
import shutil
import subprocess
import sys

import httpx
import pytest

from kion_kit.errors import KionError, import_extra
from kion_kit.release import Release
from kion_kit.split import split
from kion_server.contest import Contest
from kion_server.serving import running
from tests.baselines.planted import planted_log
from tests.platforms import PLATFORMS, ROOT, applying_on, declared_requirements, pretend_platform


@pytest.fixture(scope="module")
def contest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("platforms") / "мой конкурс"
    split(planted_log().interactions, folder)
    return folder


@pytest.fixture
def windows_arguments(monkeypatch):
    """Typer expands `*` in the arguments where it finds itself on Windows."""

    class WindowsOs:
        name = "nt"

        def __getattr__(self, attribute):
            return getattr(os, attribute)

    monkeypatch.setattr("typer.core.os", WindowsOs())


def events_in(folder):
    return Release.load(folder).interactions.height


def test_split_reads_a_quoted_pattern_itself(kion, contest, tmp_path, windows_arguments):
    for number, part in enumerate(planted_log().interactions.iter_slices(2000)):
        part.write_csv(tmp_path / f"часть {number}.csv")
    done = kion("split", tmp_path / "часть *.csv", "--out", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    assert number > 0 and events_in(tmp_path / "out") == events_in(contest)


def test_score_takes_a_pattern_that_the_shell_left(kion, contest, tmp_path, windows_arguments):
    for name in ("a.csv", "b.csv"):
        shutil.copy(contest / "release" / "sample_submission.csv", tmp_path / name)
    done = kion("score", contest, tmp_path / "*.csv", "--json")
    assert done.returncode == 0, done.stderr
    assert len([json.loads(line) for line in done.stdout.splitlines()]) == 2


@pytest.mark.parametrize("options", [(), ("--table", "interactions.csv")])
def test_only_a_files_own_name_says_what_it_holds(kion, contest, tmp_path, options):
    folder = tmp_path / "ratings" / "мой журнал"
    folder.mkdir(parents=True)
    for table in ("interactions", "users", "items"):
        getattr(planted_log(), table).write_csv(folder / f"{table}.csv")
    done = kion("split", folder, *options, "--out", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    assert events_in(tmp_path / "out") == events_in(contest)
    assert "Published from the item table: genres" in done.stdout


def test_an_empty_folder_can_be_the_output(contest, tmp_path):
    split(planted_log().interactions, tmp_path)
    assert events_in(tmp_path) == events_in(contest)


def test_a_script_is_served_as_one_whatever_the_registry_says(contest, monkeypatch):
    mimetypes.init()
    for suffix in (".js", ".css"):
        monkeypatch.setitem(mimetypes.types_map, suffix, "text/plain")
    with Contest(contest) as store, running(store) as address:
        for name, media_type in (("site.js", "javascript"), ("site.css", "text/css")):
            answer = httpx.get(f"{address}/static/{name}", trust_env=False)
            assert media_type in answer.headers["content-type"]


def test_time_zones_need_no_files_from_the_system():
    assert "tzdata" in [each.name for each in applying_on("Linux", declared_requirements())]
    code = "import zoneinfo; zoneinfo.ZoneInfo('Europe/Moscow')"
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"PYTHONTZPATH": ""}, check=True)


def test_every_dependency_has_a_lower_bound():
    assert [line for line in declared_requirements() if "=" not in line.partition(";")[0]] == []


@pytest.mark.parametrize("platform", PLATFORMS)
def test_the_pins_fit_the_declared_bounds(platform):
    lines = (ROOT / "constraints.txt").read_text(encoding="utf-8").splitlines()
    pins = {each.name: next(iter(each.specifier)).version for each in applying_on(platform, lines)}
    for requirement in applying_on(platform, declared_requirements()):
        assert pins[requirement.name] in requirement.specifier, requirement
    # Numba 0.62 is the last release with wheels for Intel Macs.
    assert pins["numba"].startswith("0.62.") == (platform == "Intel Mac")


def test_a_missing_extra_gives_a_command_for_any_shell_and_folder(monkeypatch):
    pretend_platform(monkeypatch, "Windows", without=["torch"])
    with pytest.raises(KionError, match=r'run: python -m pip install "torch>=\S+" "recbole==\S+"$'):
        import_extra("torch", "neural")


def test_an_extra_with_no_build_is_not_offered(monkeypatch):
    pretend_platform(monkeypatch, "Windows", without=["lightfm"])
    with pytest.raises(KionError, match="lightfm, which cannot be installed on this kind"):
        import_extra("lightfm", "lightfm")
