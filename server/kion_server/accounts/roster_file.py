"""The roster: a table with a header and a row for each invited person. Any columns will do."""

import csv
import re
import tempfile
from pathlib import Path

import polars as pl

from kion_kit.errors import KionError
from kion_kit.options import ReadingOptions
from kion_kit.parsing.formats.table_start import find_layout
from kion_kit.parsing.formats.tables import read_head, read_table
from kion_kit.parsing.formats.unpack import TooLarge
from kion_kit.reading.source_files import sole_table
from kion_server.messages.text import one_line

MAX_BYTES = 20 << 20
MAX_COLUMNS = 100
_HEADER_WORDS = (
    *("name", "names", "surname", "firstname", "lastname", "fullname", "student", "participant"),
    *("email", "mail", "login", "username", "id", "имя", "фамилия", "фио", "почта", "студент"),
)
_QUALIFIERS = ("", "full ", "first ", "last ", "student ", "participant ")
_USUAL_HEADERS = [qualifier + word for qualifier in _QUALIFIERS for word in _HEADER_WORDS]


def _is_header_cell(cell: str) -> bool:
    """`Student Name` and `studentEmail` are. `Student 1` and `student@example.org` are data."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell).lower())
    return not re.search(r"[\d@]", cell) and any(word in _HEADER_WORDS for word in words)


def _is_person(cells: list[str]) -> bool:
    """A ruled line is not, and neither is a row of totals, which has only its label and numbers."""
    text = " ".join(cells).lower()
    is_total = re.fullmatch(r"[\W\d]*(total|grand total|итого|всего)[\W\d]*", text)
    return any(map(str.isalnum, text)) and not is_total


def _read_rows(path: Path, scratch: Path) -> pl.DataFrame:
    file = sole_table(path, scratch)
    if file.path.stat().st_size > MAX_BYTES:
        raise TooLarge(MAX_BYTES)
    try:
        # Unlike a log, a roster of one column is never split at its spaces.
        layout = find_layout(read_head(file, ReadingOptions()), _USUAL_HEADERS, "\t;,")
        known = [cell for cell in layout.first_row if _is_header_cell(cell)]
        if not known or any("@" in cell for cell in layout.first_row):
            raise KionError("The roster needs a header with a column such as `name` or `email`.")
        options = ReadingOptions(header=True, separator=layout.separator, user_col=known[0])
        return read_table(file, options).rows
    except (UnicodeError, csv.Error) as error:
        raise KionError("The roster is not in UTF-8. Save it as CSV UTF-8 or as .xlsx.") from error


def read_people(path: Path) -> list[dict[str, str]]:
    """Each person's filled cells, by column name in lower case."""
    with tempfile.TemporaryDirectory(prefix="kion-") as scratch:
        rows = _read_rows(path, Path(scratch))
    if rows.width > MAX_COLUMNS:
        raise KionError(f"The roster may have {MAX_COLUMNS} columns, but has {rows.width}.")
    people: dict[frozenset[tuple[str, str]], dict[str, str]] = {}
    for row in rows.cast(pl.String).fill_null("").iter_rows(named=True):
        person = {one_line(name): text for name, cell in row.items() if (text := one_line(cell))}
        if not _is_person(list(person.values())):
            continue
        if people.setdefault(frozenset(person.items()), person) is not person:
            raise KionError(
                f"The roster has this row twice: {', '.join(person.values())[:200]}. "
                "Remove one, or add a column that tells the two people apart."
            )
    if not people:
        raise KionError("The roster has nobody below its header.")
    return list(people.values())
