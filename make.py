"""Set up the project and run a task, on Windows, macOS or Linux: `python make.py demo`.

Each task first installs what it needs into `.venv`. Any further arguments go to the task's command,
as in `python make.py test -k split`. The Makefile calls this script, which uses only the standard
library.
"""

from __future__ import annotations  # So that an old Python gets as far as the version check.

import os
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PEERS_VENV = ROOT / ".venv-peers"
PROJECT_FILES = (ROOT / "pyproject.toml", ROOT / "constraints.txt")
# Relative to ROOT, where every command runs, because uv splits this path at spaces.
PINNED = ("--constraint", "constraints.txt")
EXTRAS = "neural,lightfm,text,postgres,ray,dev"
BENCHMARKS = "scoring split server topk blend neural interfaces tenfold"


def program(name: str, environment: Path = VENV) -> Path:
    if sys.platform == "win32":
        return environment / "Scripts" / f"{name}.exe"
    return environment / "bin" / name


def run(*command: str | Path, **variables: str) -> None:
    """Run a command in the project's folder. If it fails, stop with its exit code."""
    if code := subprocess.call(command, cwd=ROOT, env=os.environ | variables):
        sys.exit(code)


def pip_install(*arguments: str) -> None:
    run(program("python"), "-m", "pip", "install", "--quiet", *PINNED, *arguments)


def uv_install(*arguments: str, environment: Path = VENV) -> None:
    python = program("python", environment)
    run(program("uv"), "pip", "install", "-q", "--compile-bytecode", "--python", python, *arguments)


def is_up_to_date(stamp: Path, *sources: Path) -> bool:
    """Whether the stamp file, written after an installation, is newer than its sources."""
    return stamp.exists() and all(stamp.stat().st_mtime >= each.stat().st_mtime for each in sources)


def install_uv() -> None:
    if not program("uv").exists():
        run(sys.executable, "-m", "venv", VENV)
        pip_install("uv")


def install_everything() -> None:
    if is_up_to_date(VENV / ".everything", *PROJECT_FILES):
        return
    print(
        "Installing kion-kit and all its extras into .venv. This takes a few minutes.", flush=True
    )
    install_uv()
    # PyTorch comes through pip, whose settings can name a CPU build.
    pip_install("--no-compile", *pinned_lines("torch"))
    uv_install(*PINNED, "--editable", f".[{EXTRAS}]")
    (VENV / ".everything").touch()
    (VENV / ".plain").touch()


def pinned_lines(name: str) -> list[str]:
    """A package's lines in constraints.txt, whose markers say on which platforms it exists."""
    lines = (ROOT / "constraints.txt").read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line.startswith(f"{name}==")]


def install_peers() -> None:
    """RecTools needs NumPy 1, so the libraries that we compare with have their own environment."""
    requirements = "benchmarks/peers/requirements.txt"
    if not is_up_to_date(PEERS_VENV / ".ready", ROOT / requirements):
        run(sys.executable, "-m", "venv", PEERS_VENV)
        uv_install("--requirement", requirements, environment=PEERS_VENV)
        (PEERS_VENV / ".ready").touch()


def install() -> None:
    """Install kion-kit, without extras, into .venv."""
    if not is_up_to_date(VENV / ".plain", *PROJECT_FILES):
        print("Installing kion-kit into .venv. This takes a minute or two.", flush=True)
        install_uv()
        uv_install(*PINNED, "--editable", ".")
        (VENV / ".plain").touch()


def demo(*options: str) -> None:
    """Run a small simulated contest and serve its leaderboard."""
    install()
    run(program("kion"), "demo", *options)


def test(*options: str) -> None:
    """Run the quick tests."""
    install_everything()
    in_parallel = ("--numprocesses", "2", "--dist", "loadscope")
    run(program("pytest"), "--quiet", *in_parallel, *options, OMP_NUM_THREADS="1")


def test_slow(*options: str) -> None:
    """Run the tests that need browsers, servers or real data."""
    install_everything()
    install_peers()
    test("-m", "slow", "--durations", "10", *options)


def lint() -> None:
    """Check the style, the types and the import rules."""
    install_everything()
    run(program("ruff"), "check", ".")
    run(program("ruff"), "format", "--check", ".")
    run(program("mypy"))
    run(program("lint-imports"))


def docs(*options: str) -> None:
    """Build the documentation site."""
    install_everything()
    run(program("mkdocs"), "build", "--strict", *options)


def bench(*names: str) -> None:
    """Run the named benchmarks, or all of them."""
    install_everything()
    install_peers()
    if "neural" in (names or BENCHMARKS.split()):  # Only this one races RecTools' SASRec.
        extra = (*pinned_lines("torch"), "pytorch-lightning==2.5.2")
        run(program("python", PEERS_VENV), "-m", "pip", "install", "--quiet", *extra)
    for name in names or BENCHMARKS.split():
        run(program("python"), "-m", f"benchmarks.{name}")


def constraints() -> None:
    """Pin new dependencies in constraints.txt, for every platform. Old pins stay where they fit."""
    install_uv()
    options = "--quiet --all-extras --universal --python-version 3.11 --no-header --no-annotate"
    run(
        program("uv"), "pip", "compile", "pyproject.toml", *options.split(), "-o", "constraints.txt"
    )


TASKS = {
    task.__name__.replace("_", "-"): task
    for task in (demo, install, test, test_slow, lint, docs, bench, constraints)
}


def main(name: str = "", *arguments: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"Python 3.11 or later is needed, but this is Python {sys.version.split()[0]}.")
    if name not in TASKS or (arguments and TASKS[name] in (install, lint, constraints)):
        tasks = "\n".join(f"  {name:<12} {task.__doc__}" for name, task in TASKS.items())
        print(f"Usage: python make.py TASK\n\n{tasks}", file=sys.stderr)
        sys.exit(2)
    # Ctrl-C reaches the running command too. Let that command stop by itself, and wait for it.
    signal.signal(signal.SIGINT, lambda *_: None)
    TASKS[name](*arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
