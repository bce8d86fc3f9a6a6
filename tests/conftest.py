import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

if sys.platform == "win32":  # These use Unix signals and resource limits.
    collect_ignore = ["test_mishaps.py", "server/test_processes.py"]


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KION_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    if "KION_DATA" not in os.environ:
        pytest.skip("KION_DATA does not name a folder of real logs")
    return Path(os.environ["KION_DATA"])


@pytest.fixture
def kion(monkeypatch, capsys):
    """Run the command in this process, through its real entry point."""
    from kion_cli.main import run

    def invoke(*arguments):
        command = ["kion", *map(str, arguments)]
        monkeypatch.setattr(sys, "argv", command)
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            run()
        out, err = capsys.readouterr()
        code = stop.value.code or 0
        if isinstance(code, str):
            code, err = 1, f"{err}{code}\n"
        return subprocess.CompletedProcess(command, code, out, err)

    return invoke
