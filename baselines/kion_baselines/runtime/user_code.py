"""Importing a user's own code, named as `package.module` or as `file.py`."""

import importlib
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from kion_baselines.runtime.cache import digest
from kion_baselines.runtime.workers import FILE_MODULES
from kion_kit.errors import KionError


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
