"""Loading a user's own files: TOML, and code that is named as `package.module` or `file.py`."""

import importlib
import re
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
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        message = f"{path} is not valid TOML: {error}"
        if place := re.search(r"\(at line (\d+), column \d+\)$", message):
            # In this form an invisible character, such as a pasted no-break space, can be seen.
            line = text.split("\n")[int(place[1]) - 1]
            message += f". The line is {line[:200]!r}."
        raise KionError(message) from error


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
