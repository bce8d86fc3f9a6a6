"""Read logs, cut them into competitions, and load what participants get."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kion_kit.errors import KionError
    from kion_kit.release import Release
    from kion_kit.submission import write_submission

__all__ = ["KionError", "Release", "write_submission"]
_HOMES = {"KionError": "errors", "Release": "release", "write_submission": "submission"}


def __getattr__(name: str) -> object:
    # Polars loads on first use, so that `kion --help` starts at once.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
