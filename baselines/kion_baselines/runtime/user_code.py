"""Loading a user's own files: TOML, and code that is named as `package.module` or `file.py`."""

import importlib
import sys
import tomllib
from pathlib import Path
from types import ModuleType
from typing import Any

from kion_baselines.runtime.cache import digest
from kion_baselines.runtime.workers import FILE_MODULES
from kion_kit.errors import KionError


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise KionError(f"{path} is not valid TOML: {error}") from error


def beside(toml: Path, value: Any) -> Any:
    """A `file.py:name` in a TOML file is relative to that file's folder."""
    names_a_file = isinstance(value, str) and ".py:" in value.lower()
    return str(toml.parent / value) if names_a_file else value


def _import_file(path: Path) -> ModuleType:
    name = f"{FILE_MODULES}{digest(str(path), path.read_bytes())}"
    if name not in sys.modules:
        sys.path.append(str(path.parent))  # For the modules beside it.
        module = ModuleType(name)
        module.__file__ = str(path)
        sys.modules[name] = module
        try:
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def names_in(place: str) -> dict[str, Any]:
    """Everything that the module or file defines."""
    if place.lower().endswith(".py"):
        return vars(_import_file(Path(place).resolve()))
    try:
        return vars(importlib.import_module(place))
    except ModuleNotFoundError as error:
        if not f"{place}.".startswith(f"{error.name}."):
            raise
        raise KionError(
            f"There is no module {place}. For a file, write path/to/file.py:Class."
        ) from error
