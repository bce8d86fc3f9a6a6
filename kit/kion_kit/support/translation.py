"""Marks the messages that a participant may read, and gives them in the current language.

The language is English unless a caller, such as the server during one request, sets another.
So a message is written once, where its cause is found, and this package needs no catalogue.

>>> ngettext("%(num)s row in %(file)s", "%(num)s rows in %(file)s", 1200, file="a.csv")
'1,200 rows in a.csv'
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from gettext import NullTranslations


@dataclass(frozen=True)
class Language:
    code: str
    catalogue: NullTranslations
    thousands_separator: str


ENGLISH = Language("en", NullTranslations(), ",")
_current = ContextVar("language", default=ENGLISH)


def current_language() -> Language:
    return _current.get()


@contextmanager
def using_language(language: Language) -> Iterator[None]:
    token = _current.set(language)
    try:
        yield
    finally:
        _current.reset(token)


def _(message: str, /, **values: object) -> str:
    """The message in the current language, with its `%(name)s` placeholders filled in."""
    return _current.get().catalogue.gettext(message) % values


def N_(message: str, /) -> str:
    """Marks a message for the catalogue and leaves it in English, for `_` to translate later."""
    return message


def ngettext(singular: str, plural: str, count: int, /, **values: object) -> str:
    """The plural form that suits `count`, which fills the placeholder `%(num)s`."""
    message = _current.get().catalogue.ngettext(singular, plural, int(count))
    return message % (values | {"num": format_count(count)})


def format_count(count: float) -> str:
    """A whole number with its thousands separated."""
    return f"{count:,.0f}".replace(",", _current.get().thousands_separator)
