"""One file, as a table with plain column names."""

import csv
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import polars as pl
import polars.selectors as cs

from kion_kit.errors import KionError, first_line
from kion_kit.ids import typed_ids
from kion_kit.options import ReadingOptions
from kion_kit.parsing.formats.archives import SourceFile
from kion_kit.parsing.formats.columns import HEADER_NAMES, INDEX, check_width, plain_name
from kion_kit.parsing.formats.table_start import HEAD_BYTES, SEPARATORS, Layout, find_layout
from kion_kit.parsing.formats.text_encoding import UTF_8, encoding_advice, encoding_of
from kion_kit.parsing.formats.typed_formats import flattened, is_json, read_json, read_parquet

_UNIT_SEPARATOR = "\x1f"
_BATCH_ROWS = 500_000


@dataclass(frozen=True)
class Table:
    rows: pl.DataFrame
    """A text file's columns are Int64 where that loses nothing, and otherwise text."""
    has_header: bool
    """Without one, the columns are `column_1`, `column_2` and so on."""
    notices: tuple[str, ...] = ()
    """The guesses that were made about the file, for the user to check."""
    has_columns: bool = True
    """False where the file has lists, and the columns were made from those."""


def read_table(file: SourceFile, options: ReadingOptions) -> Table:
    with naming_errors(file, options):
        if file.kind == "xls":
            raise KionError(
                "This is an old .xls workbook, or one with a password. Save it as a plain .xlsx."
            )
        if file.kind == "parquet":
            table = _with_plain_columns(read_parquet(file.path))
        elif is_json(read_head(file, options)):
            table = _with_plain_columns(read_json(file.path, encoding_of(file, options)))
        else:
            table = _read_text(file, options)
    # pandas' index has no name, and neither has what follows a separator at the end of each line.
    nameless = cs.matches(r"^(unnamed: \d+(\.\d+)?|__index_level_\d+__)$")
    return replace(table, rows=table.rows.drop(nameless))


@contextmanager
def naming_errors(file: SourceFile, options: ReadingOptions) -> Iterator[None]:
    """Turn a failure to read the file into a message that starts with its name."""
    try:
        yield
    except UnicodeError as error:
        raise KionError(encoding_advice(file, options)) from error
    except KionError as error:
        raise KionError(f"{file}: {error}") from error
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, csv.Error) as error:
        raise KionError(f"{file} cannot be read as a table: {first_line(error)}") from error


def read_head(file: SourceFile, options: ReadingOptions) -> str:
    """The start of a text file."""
    with file.path.open(encoding=encoding_of(file, options), newline="") as stream:
        head = stream.read(HEAD_BYTES)
    if "\0" in head:
        raise UnicodeError
    return head


def _with_plain_columns(rows: pl.DataFrame) -> Table:
    rows.columns = _unique_names(rows.columns)
    return Table(flattened(rows), has_header=True)


def _read_text(file: SourceFile, options: ReadingOptions) -> Table:
    encoding, head = encoding_of(file, options), read_head(file, options)
    layout = _layout(head, options, "," if file.sheet else options.separator)
    has_header = options.header
    if has_header is None:
        has_numbers = any(re.match(r"-?\d", cell) for cell in layout.first_row)
        has_header = layout.named or not (has_numbers or layout.separator == "::")
    rows = None
    if encoding == UTF_8 and _polars_can_read(head, layout.separator):
        with suppress(pl.exceptions.PolarsError):
            rows = _read_regular(file.path, layout, has_header)
    if rows is None:
        with tempfile.TemporaryDirectory(prefix="kion-") as scratch:
            copy = Path(scratch) / "table.csv"
            _write_regular(file.path, copy, layout, encoding)
            regular = replace(layout, separator=_UNIT_SEPARATOR, skip_lines=0)
            rows = _read_regular(copy, regular, has_header)
    if has_header:
        rows.columns = _unique_names(layout.first_row)
    elif options.header is None and _is_numbered_header(layout.first_row, rows):
        return _without_column_numbers(file, layout.first_row, rows)
    return Table(rows, has_header)


def _is_numbered_header(first_row: list[str], rows: pl.DataFrame) -> bool:
    """Whether the first row is `0,1,2`, the header that pandas gives to columns with no names."""
    cells = first_row[1:] if first_row[0] == "" else first_row
    if len(cells) < 2 or rows.height < 2 or cells != list(map(str, range(len(cells)))):
        return False
    # A sorted list of pairs often starts with user 0 and item 1.
    return len(first_row) > 2 or rows[1, 0] not in (0, 1)


def _without_column_numbers(file: SourceFile, first_row: list[str], rows: pl.DataFrame) -> Table:
    rows = rows[1:]
    rows.columns = [f"column_{int(cell) + 1}" if cell else INDEX for cell in first_row]
    notice = (
        f"The first row of {file.short_name!r} is {','.join(first_row)[:40]}, so it was taken "
        "for a header that numbers the columns. If it is an event, give --no-header."
    )
    return Table(rows, has_header=False, notices=(notice,))


def _layout(head: str, options: ReadingOptions, separator: str | None) -> Layout:
    given = [options.user_col, options.item_col, options.time_col]
    names = [*HEADER_NAMES, *(name for name in given if name and not name.isdigit())]
    layout = find_layout(head, names, [separator] if separator else SEPARATORS)
    if len(layout.first_row) == 1 and not separator:
        layout = find_layout(head, names, [" "])
    check_width(len(layout.first_row))
    return layout


def _polars_can_read(head: str, separator: str) -> bool:
    """Polars splits on one byte, ends lines at LF, and takes a quote after a space for text."""
    if len(separator.encode()) > 1 or separator == " ":
        return False
    return not re.search(f'\r(?!\n|$)|{re.escape(separator)} +"', head)


def _read_regular(path: Path, layout: Layout, has_header: bool) -> pl.DataFrame:
    schema = {f"column_{place + 1}": pl.String for place in range(len(layout.first_row))}
    scan = pl.scan_csv(
        path,
        has_header=False,
        schema=schema,
        separator=layout.separator,
        skip_lines=layout.skip_lines,
        skip_rows_after_header=int(has_header),
        truncate_ragged_lines=False,
        raise_if_empty=False,
        glob=False,
    )
    # Casting to integers batch by batch keeps most of the text from ever being in memory at once.
    batches = [
        pl.DataFrame([typed_ids(column) for column in batch])
        for batch in scan.collect_batches(chunk_size=_BATCH_ROWS)
    ]
    return pl.concat(batches or [pl.DataFrame(schema=schema)], how="vertical_relaxed")


def _write_regular(path: Path, copy: Path, layout: Layout, encoding: str) -> None:
    """Rewrite what Polars does not read, or say on which line the table breaks."""
    width, separator = len(layout.first_row), layout.separator
    with path.open(encoding=encoding) as source, copy.open("w", encoding="utf-8") as out:
        writer = csv.writer(out, delimiter=_UNIT_SEPARATOR, lineterminator="\n")
        lines = islice(source, layout.skip_lines, None)
        split = _split_at_separator if len(separator) > 1 or separator == "\t" else _split_as_csv
        for line, cells in split(lines, separator, layout.skip_lines + 1):
            if len(cells) != width:
                if any(cell.strip() for cell in cells[width:]):
                    raise KionError(
                        f"Line {line:,} has {len(cells)} values where the first row has {width}. "
                        f"Put a value that holds {separator!r} in double quotes."
                    )
                cells = (cells + [""] * width)[:width]
            writer.writerow(cells)


def _split_at_separator(
    lines: Iterable[str], separator: str, first: int
) -> Iterator[tuple[int, list[str]]]:
    """For `::` and tabs, where a quote is most often just a character."""
    for number, line in enumerate(lines, first):
        cells = line.rstrip("\n").split(separator)
        yield number, list(map(_unquoted, cells)) if '"' in line else cells


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if re.fullmatch(r'"([^"]|"")*"', cell) else cell


def _split_as_csv(
    lines: Iterable[str], separator: str, first: int
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = first
    try:
        for cells in reader:
            yield number, cells
            number = first + reader.line_num
    except csv.Error as error:
        raise KionError(f"Line {number:,} has a quote that is not closed properly.") from error


def _unique_names(names: list[str]) -> list[str]:
    """Plain names, with a number after each that is empty or taken."""
    taken: dict[str, None] = {}
    for place, name in enumerate(map(plain_name, names)):
        name = name or f"unnamed: {place}"
        # Polars reads `*` and `^...$` as patterns for other columns.
        name = f"_{name}" if name[0] in "*^" else name
        while name in taken:
            name += f"_{place + 1}"
        taken[name] = None
    return list(taken)
