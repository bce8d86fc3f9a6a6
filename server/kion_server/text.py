"""Names and notes that people type: kept as typed, on one printable line."""

import unicodedata

from kion_kit.errors import KionError

MAX_NAME = 60
MAX_NOTE = 500
_JOINERS = "\u200c\u200d"
"""Invisible, but part of Persian words and of many emoji."""


def one_line(text: str) -> str:
    """Without escape codes, direction overrides, line breaks or runs of spaces."""
    spaced = " ".join(unicodedata.normalize("NFC", text).split())
    return "".join(each for each in spaced if each.isprintable() or each in _JOINERS).strip()


def limited(text: str, what: str, longest: int) -> str:
    line = one_line(text)
    if len(line) > longest:
        raise KionError(f"{what} can have at most {longest} characters.")
    return line


def valid_name(text: str) -> str:
    name = limited(text, "A name", MAX_NAME)
    if not name_key(name):
        raise KionError("A name cannot be empty.")
    return name


def name_key(name: str) -> str:
    """Names that differ only in letter case, width or invisible characters are the same name."""
    visible = "".join(filter(str.isprintable, one_line(name)))
    return unicodedata.normalize("NFKC", one_line(visible)).casefold()
