"""What logs and submissions share: gzip and zip under a size limit, and where a table starts."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePosixPath
from typing import IO, Literal

from kion_kit.errors import KionError

Kind = Literal["zip", "gzip", "parquet", "text"]
SEPARATORS = ("::", "\t", ";", ",", "|")
HEAD_BYTES = 1 << 16
"""So much of a file's start is enough for `find_layout`."""
_MAGIC: dict[bytes, Kind] = {
    b"PK\3\4": "zip",
    b"PK\5\6": "zip",
    b"\x1f\x8b": "gzip",
    b"PAR1": "parquet",
}
_HEAD_ROWS = 100


class TooLarge(KionError):
    """The content is over the size limit, before or after unpacking."""

    def __init__(self, limit: int) -> None:
        super().__init__(f"The file holds more than the limit of {limit / 2**20:,.0f} MB.")


def kind_of(start: bytes) -> Kind:
    """What a file is by its first four bytes, whatever its name says."""
    return next((kind for magic, kind in _MAGIC.items() if start.startswith(magic)), "text")


def is_metadata(name: str) -> bool:
    """Whether a path inside an archive or folder is the system's litter, not the user's file."""
    parts = PurePosixPath(name.replace("\\", "/").lower()).parts
    litter = ("__macosx", "thumbs.db", "desktop.ini")
    return any(part in litter or (part.startswith(".") and part != "..") for part in parts)


def zip_members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """The user's files, at any depth."""
    members = archive.infolist()
    if any(info.filename == "[Content_Types].xml" for info in members):
        raise KionError("This is a workbook, a spreadsheet's own format. Save it as CSV UTF-8.")
    return [
        info for info in members if not (info.filename[-1:] in "/" or is_metadata(info.filename))
    ]


def open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    # Python unpacks bzip2 and LZMA members with no bound on the output.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise KionError("The zip uses an unusual method. Pack it with the default, Deflate.")
    return archive.open(member)


@contextmanager
def refusing_damage() -> Iterator[None]:
    """Turn the many ways in which an archive fails to open into one message."""
    try:
        yield
    except (
        zipfile.BadZipFile,
        gzip.BadGzipFile,
        zlib.error,
        EOFError,
        RuntimeError,  # a password, or a packing method that Python lacks
        ValueError,
        OverflowError,
        OSError,
    ) as error:
        # A failing disk has an error number; a seek to a damaged offset has EINVAL's.
        if isinstance(error, OSError) and error.errno not in (None, 22):
            raise
        raise KionError(
            "The archive is damaged, cut off or protected by a password. Pack it again."
        ) from error


def chunks(stream: IO[bytes] | gzip.GzipFile, limit: int) -> Iterator[bytes]:
    """The stream's content, stopping with TooLarge as soon as it passes `limit` bytes."""
    size = 0
    while chunk := stream.read(1 << 20):
        size += len(chunk)
        if size > limit:
            raise TooLarge(limit)
        yield chunk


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
        raise KionError("The file is empty.")
    return max(candidates, key=lambda found: found[0])[1]


def _try_separator(
    head: str, separator: str, keys: set[str]
) -> tuple[tuple[int, int], Layout] | None:
    """The layout under this separator, after a figure of how well it fits."""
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
        full = (line for line, cells in rows.items() if _fills(cells, width))
        start = next(full, min(rows))
    return (named, alike), Layout(separator, start, rows[start], named > 0)


def _fills(cells: list[str], width: int) -> bool:
    return len(cells) >= width and 2 * sum(map(bool, cells)) > min(width, 4)


def _is_data(cells: list[str], width: int) -> bool:
    return len(cells) == width and cells[0][:1].isdigit() and (width == 1 or bool(cells[1]))


def _filled_rows(head: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that has a value, after the number of lines above it."""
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
