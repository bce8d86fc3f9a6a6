"""Fitted sources and their candidates, kept on disk under a key of data, config and code."""

import hashlib
import inspect
import pickle
import re
import sys
import sysconfig
from collections.abc import Callable
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import TypeVar

import psutil

from kion_baselines.model import Model
from kion_kit.files import cache_folder, staged

Value = TypeVar("Value")

LIMIT_BYTES = 10 << 30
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


def _own_code(model: Model) -> str | None:
    """A digest of a user's model and their other loaded modules; None if the files may not be
    what is running, as in a notebook."""
    installed = tuple(sysconfig.get_paths()[name] for name in ("stdlib", "purelib", "platlib"))
    modules = [module for name, module in list(sys.modules.items()) if not name.startswith("kion_")]
    names = (vars(module).get("__file__") for module in modules if inspect.ismodule(module))
    own_file = getattr(sys.modules.get(type(model).__module__), "__file__", None)
    if own_file is None or "<locals>" in type(model).__qualname__:
        return None
    files = {own_file} | {name for name in names if name and not name.startswith(installed)}
    paths = [path for path in map(Path, sorted(files)) if path.is_file()]
    if any(path.stat().st_mtime > psutil.Process().create_time() for path in paths):
        return None
    return digest(*(path.read_bytes() for path in paths))


def model_key(model: Model) -> str | None:
    """Changes with the model's parameters and code. None where that cannot be promised."""
    kind = type(model)
    own = "" if kind.__module__.startswith("kion_baselines.") else _own_code(model)
    if own is None:
        return None
    return digest(
        kind.__module__, kind.__qualname__, model.config.model_dump_json(), _built_in_code(), own
    )


def cached(key: tuple[str | bytes | None, ...], compute: Callable[[], Value]) -> Value:
    """What `compute` returned under this key before, or does now. A key with None is not kept."""
    parts = [part for part in key if part is not None]
    if len(parts) < len(key):
        return compute()
    path = cache_folder() / "arrays" / digest(*parts)
    try:
        value: Value = pickle.loads(path.read_bytes())
    except (FileNotFoundError, EOFError, pickle.UnpicklingError):
        value = compute()
        with staged(path) as draft, draft.open("wb") as file:
            pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)
    else:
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
            path.unlink(missing_ok=True)
