"""The one error that reaches users as a message instead of a traceback."""

import importlib
from types import ModuleType

from kion_kit.extras import libraries_of


class KionError(Exception):
    """Refused input. The message names the cause and, where there is one, the remedy."""


def first_line(error: BaseException) -> str:
    """A library's complaint, short and with no control characters, to quote in a message."""
    line = str(error).strip().partition("\n")[0][:200]
    return "".join(each if each.isprintable() else "?" for each in line)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a library that an extra provides, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        # Double quotes mean the same in every shell.
        libraries = " ".join(f'"{library}"' for library in libraries_of(extra))
        if not libraries:
            raise KionError(
                f"This needs {error.name}, which cannot be installed on this kind of computer. "
                "It works on Linux and in Google Colab."
            ) from error
        raise KionError(
            f"This needs {error.name}, from the `{extra}` extra. "
            f"To install it, run: python -m pip install {libraries}"
        ) from error
