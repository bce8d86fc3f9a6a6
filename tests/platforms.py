"""Helpers for tests whose subject differs between Windows, macOS and Linux."""

import sys
import tomllib
from pathlib import Path

from packaging import markers
from packaging.requirements import Requirement

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
PLATFORMS = {
    "Linux": {"sys_platform": "linux", "platform_machine": "x86_64"},
    "Windows": {"sys_platform": "win32", "platform_machine": "AMD64"},
    "Apple Silicon": {"sys_platform": "darwin", "platform_machine": "arm64"},
    "Intel Mac": {"sys_platform": "darwin", "platform_machine": "x86_64"},
}


def is_private(path):
    """Whether only its owner may read it. Windows has no such mode, so there it need only exist."""
    return path.stat().st_mode & 0o077 == 0 or sys.platform == "win32"


def declared_requirements():
    """In the form of a wheel's metadata."""
    lines = list(PROJECT["dependencies"])
    for extra, requirements in PROJECT["optional-dependencies"].items():
        for line in requirements:
            library, _, marker = line.partition("; ")
            lines.append(f"{library}; {f'({marker}) and ' if marker else ''}extra == '{extra}'")
    return lines


def pretend_platform(monkeypatch, platform, without=()):
    """Show kion-kit that platform's extras. `without` names modules that are not installed."""
    environment = markers.default_environment() | PLATFORMS[platform]
    monkeypatch.setattr(markers, "default_environment", lambda: dict(environment))
    monkeypatch.setattr("importlib.metadata.requires", lambda _: declared_requirements())
    for module in without:
        monkeypatch.setitem(sys.modules, module, None)


def applying_on(platform, lines):
    requirements = map(Requirement, lines)
    environment = PLATFORMS[platform] | {"extra": ""}
    return [each for each in requirements if not each.marker or each.marker.evaluate(environment)]
