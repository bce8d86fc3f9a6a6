"""Names and notes that people type: kept as typed, on one printable line."""

import unicodedata

from kion_kit.errors import KionError

MAX_NAME = 60
MAX_NOTE = 500


def one_line(text: str) -> str:
    """Without escape codes, direction overrides, line breaks or runs of spaces."""
    spaced = " ".join(unicodedata.normalize("NFC", text).split())
    return "".join(filter(str.isprintable, spaced)).strip()


def limited(text: str, what: str, longest: int) -> str:
    line = one_line(text)
    if len(line) > longest:
        raise KionError(f"{what} can have at most {longest} characters.")
    return line


def valid_name(text: str) -> str:
    name = limited(text, "A name", MAX_NAME)
    if not name:
        raise KionError("A name cannot be empty.")
    return name


def name_key(name: str) -> str:
    """Names that differ only in letter case or character width are the same name."""
    return unicodedata.normalize("NFKC", one_line(name)).casefold()
