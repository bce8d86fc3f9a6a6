"""The site's languages. Each but English has a gettext catalogue in this folder."""

import io
from functools import cache
from gettext import GNUTranslations
from importlib.resources import files

from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po
from babel.numbers import get_group_symbol
from jinja2 import Environment

from kion_kit.support.translation import ENGLISH, Language, current_language

LANGUAGE_NAMES = {"en": "English", "ru": "Русский"}
"""By code, each language's own name for itself."""


@cache
def load_language(code: str) -> Language:
    """The catalogue is compiled in memory, so there is no compiled file to go out of date."""
    if code == ENGLISH.code:
        return ENGLISH
    compiled = io.BytesIO()
    with files("kion_server.languages").joinpath(f"{code}.po").open("rb") as source:
        write_mo(compiled, read_po(source))
    compiled.seek(0)
    return Language(code, GNUTranslations(compiled), get_group_symbol(code))


def translate_templates(templates: Environment) -> None:
    """Give the templates `_` and `ngettext`, which follow the current language."""
    templates.add_extension("jinja2.ext.i18n")
    templates.policies["ext.i18n.trimmed"] = True
    # In the new style, Jinja escapes the values that it puts into a translation of HTML.
    templates.install_gettext_callables(  # type: ignore[attr-defined]
        lambda message: current_language().catalogue.gettext(message),
        lambda one, many, count: current_language().catalogue.ngettext(one, many, count),
        newstyle=True,
    )
