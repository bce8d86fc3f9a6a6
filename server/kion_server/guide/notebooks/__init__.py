"""Jupyter notebooks that are written for one contest, in the reader's language.

In a template, the line `# %% code` or `# %% markdown` starts a cell. Anything that a person typed
goes through the filter `literal` in code, and through `plain_text` in Markdown.
"""

import json
import re
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from kion_kit.release.folder import read_manifest
from kion_kit.support.translation import current_language
from kion_server.guide.notebooks.validation_plan import ValidationWindows, sqlite_columns
from kion_server.guide.release_facts import describe_tables, first_event_time
from kion_server.languages.catalogues import translate_templates

NOTEBOOKS = ("starter", "two-stage")

_CELL_START = re.compile(r"^# %% (code|markdown)\n", re.MULTILINE)
_METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def _literal(value: object) -> str:
    """A Python literal on one line, in double quotes where the text allows it."""
    text = repr(value)
    return f'"{text[1:-1]}"' if isinstance(value, str) and '"' not in value else text


def _plain_text(text: str) -> str:
    """Character references mean nothing to Markdown, to HTML or to Jupyter's formulas."""
    return re.sub(r"[^\w ,.]|_", lambda match: f"&#{ord(match[0])};", text)


_templates = Environment(
    loader=PackageLoader(__name__, "."),
    auto_reload=False,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_templates.filters.update(literal=_literal, plain_text=_plain_text)
translate_templates(_templates)


def _split_values(release: Path, stamp: str) -> dict[str, Any]:
    """What a notebook needs in order to validate as the contest scores."""
    events = describe_tables(release, stamp)["interactions.csv"].preview
    manifest = read_manifest(release)
    by_time = manifest.holdout is None
    return {
        "manifest": manifest,
        "windows": by_time and ValidationWindows.plan(manifest, first_event_time(release, stamp)),
        "condition_columns": sqlite_columns(manifest.label_where, events),
    }


def render_notebook(name: str, release: Path, stamp: str, /, **site_values: str) -> str:
    """The content of an `.ipynb` file, with no outputs. `stamp` changes with the release."""
    values = _split_values(release, stamp) | site_values | {"language": current_language().code}
    _, *parts = _CELL_START.split(_templates.get_template(f"{name}.jinja").render(values))
    cells: list[dict[str, Any]] = [
        {"cell_type": kind, "id": f"cell-{number}", "metadata": {}, "source": source.strip()}
        | ({"execution_count": None, "outputs": []} if kind == "code" else {})
        for number, (kind, source) in enumerate(zip(parts[::2], parts[1::2], strict=True))
    ]
    notebook = {"cells": cells, "metadata": _METADATA, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps(notebook, ensure_ascii=False, indent=1)
