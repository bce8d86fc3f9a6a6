"""The sheets of an .xlsx or .ods workbook, each as the CSV that a spreadsheet would save."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from kion_kit.errors import KionError, first_line
from kion_kit.parsing.formats.unpack import TooLarge, chunks, open_member, refusing_damage

MAX_CELLS = 30_000_000
"""The most cells in the rectangle from A1 to the last filled row and column of an .xlsx sheet."""
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]+)(\d{1,20})["'][^<>/]*>""")
_LONGEST_TAG = 200


def is_workbook(path: Path) -> bool:
    """Both formats are zip files, which differ from other zip files by their members."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = set(archive.namelist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return False
    return "xl/workbook.xml" in names or {"mimetype", "content.xml"} <= names


def sheets_as_csv(path: Path, max_bytes: int) -> Iterator[tuple[str, str]]:
    """The name and the text of each visible sheet that has values.

    A workbook that unpacks to more than `max_bytes` is refused with TooLarge.
    """
    import fastexcel

    _check_size(path, max_bytes)
    try:
        # Given a path, the library would choose the format by the file's name.
        workbook = fastexcel.read_excel(path.read_bytes())
        for name in workbook.sheet_names:
            sheet = workbook.load_sheet(name, header_row=None, dtypes="string")
            if sheet.visible == "visible" and sheet.width:
                cells = pl.DataFrame([_with_rounding_shown(each) for each in sheet.to_polars()])
                yield name, cells.write_csv(include_header=False)
    except fastexcel.FastExcelError as error:
        raise KionError(
            f"The workbook cannot be read ({first_line(error)}). Save it again, or as CSV UTF-8."
        ) from error


def _with_rounding_shown(cells: pl.Series) -> pl.Series:
    """A number cell holds 15 digits. A longer id is written `1.2E+18`, so that it is refused.

    Long ids that were saved as text differ from those by having digits that a float cannot hold.
    """
    long = cells.filter(cells.str.contains(r"^[1-9][0-9]{15,30}$")).unique().to_list()
    are_rounded = (each[-1] == "0" or 2**53 < int(each) == float(each) for each in long)
    if not long or not all(are_rounded):
        return cells
    return cells.replace(long, [f"{float(each):.14E}" for each in long])


def _check_size(path: Path, max_bytes: int) -> None:
    with refusing_damage(), zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if member.file_size > max_bytes:
                raise TooLarge(max_bytes)
            with open_member(archive, member) as stream:
                _check_extent(chunks(stream, max_bytes))
            max_bytes -= member.file_size


def _check_extent(xml: Iterator[bytes]) -> None:
    """Calamine allocates a sheet's whole rectangle, so one far cell would exhaust the memory."""
    rows, columns, previous = 0, 0, b""
    for chunk in xml:
        if cells := _FILLED_CELL.findall(previous[-_LONGEST_TAG:] + chunk):
            rows = max(rows, *(int(row) for _, row in cells))
            columns = max(columns, *map(_column_number, {letters for letters, _ in cells}))
        previous = chunk
        if rows * columns > MAX_CELLS:
            raise KionError(
                f"A sheet reaches row {rows:,} and column {columns:,}, which is more than the "
                f"limit of {MAX_CELLS:,} cells. Delete the cells outside the table, or save it "
                "as CSV UTF-8."
            )


def _column_number(letters: bytes) -> int:
    """A is 1, Z is 26 and AA is 27."""
    return sum(
        (letter - ord("A") + 1) * 26**power for power, letter in enumerate(letters[::-1][:8])
    )
