"""Fitted sources and their candidates, kept on disk under a key of data, config and code."""

import hashlib
import inspect
import io
import pickle
import re
import sys
import sysconfig
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

import psutil
from pydantic import BaseModel

from kion_kit.support.files import cache_folder, staged

Value = TypeVar("Value")

LIMIT_BYTES = 10 << 30
_OUR_PACKAGES = ("kion_kit", "kion_scorer", "kion_baselines", "kion_server", "kion_cli")
_PACKAGE = Path(__file__).parents[1]


def digest(*parts: str | bytes) -> str:
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return hasher.hexdigest()[:32]


@cache
def library_versions() -> dict[str, str]:
    """kion-kit's version, and that of each installed library that it asks for."""
    requirements = [each for each in metadata.requires("kion-kit") or [] if "'dev'" not in each]
    wanted = {"kion-kit"} | {re.split(r"[^\w-]", each)[0] for each in requirements}
    found = {name: next(iter(metadata.distributions(name=name)), None) for name in sorted(wanted)}
    return {name: package.version for name, package in found.items() if package}


@cache
def _built_in_code() -> str:
    sources = (path.read_bytes() for path in sorted(_PACKAGE.rglob("*.py")))
    return digest(str(library_versions()), *sources)


def _user_code(definitions: set[Any]) -> str | None:
    """A digest of the files behind these classes and functions, and of the user's other modules.

    It is None if the files may not be what is running, as in a notebook or after an edit.
    """
    files = {getattr(sys.modules.get(each.__module__), "__file__", None) for each in definitions}
    if None in files or any("<" in each.__qualname__ for each in definitions):
        return None
    installed = tuple(sysconfig.get_paths()[name] for name in ("stdlib", "purelib", "platlib"))
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if inspect.ismodule(module) else None
        if file and not _is_ours(name) and not file.startswith(installed):
            files.add(file)
    paths = [path for path in map(Path, sorted(map(str, files))) if path.is_file()]
    if any(path.stat().st_mtime > psutil.Process().create_time() for path in paths):
        return None
    return digest(*(path.read_bytes() for path in paths))


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] in _OUR_PACKAGES


class _KeyPickler(pickle.Pickler):
    """Writes an object's state in a repeatable form, and notes the user's code that it meets."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.definitions: set[Any] = set()

    def persistent_id(self, value: Any) -> str | None:
        if isinstance(value, BaseModel):  # Its pickle holds a set, whose order changes.
            return value.model_dump_json()
        if not (inspect.isclass(value) or inspect.isfunction(value)):
            return None
        if not _is_ours(value.__module__) and value.__module__ not in sys.stdlib_module_names:
            self.definitions.add(value)
        return f"{value.__module__}:{value.__qualname__}"


def key_of(model: object) -> str | None:
    """Changes with a model's parameters, attributes and code. None if that cannot be promised."""
    pickler = _KeyPickler(state := io.BytesIO())
    try:
        pickler.dump(model)
    except (TypeError, ValueError, pickle.PicklingError):
        return None
    user_code = _user_code(pickler.definitions) if pickler.definitions else ""
    return None if user_code is None else digest(state.getvalue(), _built_in_code(), user_code)


def cached(key: tuple[str | bytes | None, ...], compute: Callable[[], Value]) -> Value:
    """What `compute` returned under this key before, or does now. A key with None is not kept."""
    parts = [part for part in key if part is not None]
    if len(parts) < len(key):
        return compute()
    path = cache_folder() / "arrays" / digest(*parts)
    try:
        value: Value = pickle.loads(path.read_bytes())
    except (OSError, EOFError, pickle.UnpicklingError):
        value = compute()
        # The cache only saves time, so a run goes on where it cannot be written.
        with suppress(OSError), staged(path) as draft, draft.open("wb") as file:
            pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)
    else:
        with suppress(OSError):
            path.touch()
    return value


def prune() -> None:
    """Drop the entries that were used longest ago, down to the limit."""
    entries = []
    for path in (cache_folder() / "arrays").glob("*"):
        try:
            entries.append((path.stat(), path))
        except FileNotFoundError:  # Another run's draft, just renamed.
            continue
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        total += status.st_size
        if total > LIMIT_BYTES:
            with suppress(OSError):  # Windows cannot delete a file that another run is reading.
                path.unlink()
