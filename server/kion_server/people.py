"""The roster: a CSV with a header and a row for each invited person. Any columns will do."""

import csv
import io
from pathlib import Path

from kion_kit.errors import KionError
from kion_kit.table_start import find_layout
from kion_kit.unpack import TooLarge
from kion_server.text import one_line

MAX_BYTES = 20 << 20
MAX_COLUMNS = 100
_NAMES = (
    *("name", "full name", "first name", "last name", "surname", "student", "student id"),
    *("email", "email address", "login", "username", "id", "имя", "фамилия", "фио", "почта"),
)


def read_people(path: Path) -> list[dict[str, str]]:
    """Each person's filled cells, by column name in lower case."""
    if path.stat().st_size > MAX_BYTES:
        raise TooLarge(MAX_BYTES)
    try:
        text = path.read_text(encoding="utf-8-sig")
        layout = find_layout(text, _NAMES, separators="\t;,")
        lines = list(io.StringIO(text, newline=None))[layout.skip_lines :]
        table = csv.reader(lines, delimiter=layout.separator, skipinitialspace=True)
        header, *rows = ([one_line(cell) for cell in row] for row in table)
    except (UnicodeDecodeError, csv.Error) as error:
        raise KionError("The roster is not a CSV in UTF-8. Save it as CSV UTF-8.") from error
    if not layout.named:
        raise KionError("The roster needs a header with a column such as `name` or `email`.")
    columns = [name.lower() for name in header]
    named = [name for name in columns if name]
    if len(set(named)) < len(named) or len(named) > MAX_COLUMNS:
        raise KionError(f"The roster may have {MAX_COLUMNS} columns, each with its own name.")
    people: dict[frozenset[tuple[str, str]], dict[str, str]] = {}
    for line, row in enumerate(rows, start=layout.skip_lines + 2):
        if any(row[len(columns) :]):
            raise KionError(f"Line {line} of the roster has more cells than its header.")
        person = {name: cell for name, cell in zip(columns, row, strict=False) if name and cell}
        if not any(map(str.isalnum, "".join(person.values()))):
            continue
        if people.setdefault(frozenset(person.items()), person) is not person:
            raise KionError(
                f"Line {line} of the roster repeats an earlier one. "
                "Remove it, or add a column that tells the two people apart."
            )
    if not people:
        raise KionError("The roster has nobody below its header.")
    return list(people.values())
