"""Names and notes that people type: kept as typed, on one printable line."""

import unicodedata

from kion_kit.errors import KionError
from kion_kit.support.translation import _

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
        raise KionError(
            _("%(what)s can have at most %(most)s characters.", what=what, most=longest)
        )
    return line


def valid_name(text: str) -> str:
    name = limited(text, _("A name"), MAX_NAME)
    if not name_key(name):
        raise KionError(_("A name cannot be empty."))
    return name


def name_key(name: str) -> str:
    """Names that differ only in letter case, width or invisible characters are the same name."""
    visible = "".join(filter(str.isprintable, one_line(name)))
    return unicodedata.normalize("NFKC", one_line(visible)).casefold()


def search_key(text: str) -> str:
    """A search also ignores accents, so that "ежики" finds "Ёжики" and "cafe" finds "Café"."""
    letters = unicodedata.normalize("NFD", name_key(text))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
