"""The separator of a log or a submission, and the row where its table starts."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice

from kion_kit.errors import KionError
from kion_kit.support.translation import _

SEPARATORS = ("::", "\t", ";", ",", "|")
HEAD_BYTES = 1 << 16
"""So much of a file's start is enough for `find_layout`."""
_HEAD_ROWS = 100


@dataclass(frozen=True)
class Layout:
    separator: str
    skip_lines: int
    """The lines above the table: a title, or empty ones."""
    first_row: list[str]
    """The cells of the header or, where there is none, of the first row of data; stripped."""
    named: bool
    """Whether `first_row` has one of the expected names, and so is certainly a header."""


def name_key(name: str) -> str:
    """What is left of a column's name without case, punctuation and RecBole's `:type`."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.strip().lower())


def find_layout(
    head: str, names: Collection[str] = (), separators: Collection[str] = SEPARATORS
) -> Layout:
    """Find the separator and the table's first row in the start of a file.

    A row with one of `names` is the header. Failing that, the separator is the one that splits
    most rows alike, and the table starts at the first such row that is mostly filled.
    """
    keys = {name_key(name) for name in names}
    head = head.removeprefix("\ufeff")
    candidates = [found for each in separators if (found := _try_separator(head, each, keys))]
    if not candidates:
        raise KionError(_("The file is empty."))
    return max(candidates, key=lambda found: found[0])[1]


def _try_separator(
    head: str, separator: str, keys: set[str]
) -> tuple[tuple[int, int], Layout] | None:
    """A score for how well this separator fits, and the layout that it gives."""
    rows = dict(islice(_filled_rows(head, separator), _HEAD_ROWS))
    if not rows:
        return None
    widths = Counter(len(cells) for cells in rows.values() if len(cells) > 1)
    width, alike = (
        widths.most_common(1)[0] if widths and widths.total() * 4 >= len(rows) else (1, 0)
    )
    hits = {
        line: sum(name_key(cell) in keys for cell in cells) if len(cells) >= min(width, 2) else 0
        for line, cells in islice(rows.items(), 20)
    }
    start = max(hits, key=hits.__getitem__)
    named = hits[start]
    # Below a row of numbers, a cell that says `title` or `user` is data.
    if named == 1 and any(_is_data(rows[line], width) for line in hits if line <= start):
        named = 0
    if not named:
        full = (line for line, cells in rows.items() if _is_mostly_filled(cells, width))
        start = next(full, min(rows))
    return (named, alike), Layout(separator, start, rows[start], named > 0)


def _is_mostly_filled(cells: list[str], width: int) -> bool:
    return len(cells) >= width and 2 * sum(map(bool, cells)) > min(width, 4)


def _is_data(cells: list[str], width: int) -> bool:
    return len(cells) == width and cells[0][:1].isdigit() and (width == 1 or bool(cells[1]))


def _filled_rows(head: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """For each row that has a value: the number of lines above it, and its cells."""
    lines = io.StringIO(head[:HEAD_BYTES], newline=None)
    if len(separator) > 1:
        pieces = (line.replace(separator, "\x1f") for line in lines)
        reader = csv.reader(pieces, delimiter="\x1f", quoting=csv.QUOTE_NONE)
    else:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    above = 0
    for row in reader:
        cells = [cell.strip() for cell in row]
        if any(cell.strip(",;") for cell in cells):
            yield above, cells
        above = reader.line_num
