"""One file, as a table with plain column names."""

import codecs
import csv
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import polars as pl
import polars.selectors as cs

from kion_kit.columns import HEADER_NAMES, plain_name
from kion_kit.errors import KionError, first_line
from kion_kit.ids import typed_ids
from kion_kit.options import ReadingOptions
from kion_kit.source_files import SourceFile
from kion_kit.table_start import HEAD_BYTES, SEPARATORS, Layout, find_layout

MAX_COLUMNS = 2000
_UNIT_SEPARATOR = "\x1f"
_BATCH_ROWS = 500_000
_FURTHEST_SECOND = 8 * 10**12


@dataclass(frozen=True)
class Table:
    rows: pl.DataFrame
    """A text file's columns are Int64 where that loses nothing, and otherwise text."""
    has_header: bool
    """Without one, the columns are `column_1`, `column_2` and so on."""


def read_table(file: SourceFile, options: ReadingOptions) -> Table:
    try:
        is_parquet = file.kind == "parquet"
        table = _read_parquet(file.path) if is_parquet else _read_text(file.path, options)
    except UnicodeError as error:
        raise KionError(
            f"{file} is not {options.encoding or 'UTF-8'} text. Name its encoding with "
            "--encoding, such as cp1251, cp1252 or utf-16."
        ) from error
    except KionError as error:
        raise KionError(f"{file}: {error}") from error
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, csv.Error) as error:
        raise KionError(f"{file} cannot be read as a table: {first_line(error)}") from error
    # pandas' index has no name, and neither has what follows a separator at the end of each line.
    nameless = cs.matches(r"^(unnamed: \d+(\.\d+)?|__index_level_\d+__)$")
    return replace(table, rows=table.rows.drop(nameless))


def _read_parquet(path: Path) -> Table:
    rows = pl.read_parquet(path, glob=False, hive_partitioning=False)
    rows.columns = _distinct(rows.columns)
    times = cs.date() | cs.datetime()
    rows = rows.with_columns(
        # Databases export `infinity` as the largest integer, which Polars cannot write as a date.
        pl.when(times.dt.epoch("s").abs() < _FURTHEST_SECOND).then(times),
        cs.list(~cs.nested()).cast(pl.List(pl.String)).list.join(", "),
        cs.binary().bin.encode("hex"),
        (cs.categorical() | cs.enum() | cs.time() | cs.by_dtype(pl.Null)).cast(pl.String),
        cs.decimal().cast(pl.String),
        cs.duration().dt.total_seconds(),
    )
    return Table(rows.drop(cs.nested()), has_header=True)


def _read_text(path: Path, options: ReadingOptions) -> Table:
    encoding = _text_encoding(options.encoding)
    with path.open(encoding=encoding, newline="") as stream:
        head = stream.read(HEAD_BYTES)
    if "\0" in head:
        raise UnicodeError
    layout = _layout(head, options)
    has_header = options.header
    if has_header is None:
        has_numbers = any(re.match(r"-?\d", cell) for cell in layout.first_row)
        has_header = layout.named or not (has_numbers or layout.separator == "::")
    rows = None
    if encoding == "utf-8-sig" and _suits_polars(head, layout.separator):
        with suppress(pl.exceptions.PolarsError):
            rows = _read_regular(path, layout, has_header)
    if rows is None:
        with tempfile.TemporaryDirectory(prefix="kion-") as scratch:
            copy = Path(scratch) / "table.csv"
            _write_regular(path, copy, layout, encoding)
            regular = replace(layout, separator=_UNIT_SEPARATOR, skip_lines=0)
            rows = _read_regular(copy, regular, has_header)
    if has_header:
        rows.columns = _distinct(layout.first_row)
    return Table(rows, has_header)


def _text_encoding(name: str | None) -> str:
    name = name or "utf-8"
    try:
        "a".encode(name)
    except (LookupError, ValueError) as error:
        raise KionError(f"--encoding: {name!r} is not an encoding.") from error
    return "utf-8-sig" if codecs.lookup(name).name == "utf-8" else name


def _layout(head: str, options: ReadingOptions) -> Layout:
    given = [options.user_col, options.item_col, options.time_col]
    names = [*HEADER_NAMES, *(name for name in given if name and not name.isdigit())]
    separators = [options.separator] if options.separator else SEPARATORS
    layout = find_layout(head, names, separators)
    if len(layout.first_row) == 1 and not options.separator:
        layout = find_layout(head, names, [" "])
    if len(layout.first_row) > MAX_COLUMNS:
        raise KionError(f"It has more than the limit of {MAX_COLUMNS:,} columns.")
    return layout


def _suits_polars(head: str, separator: str) -> bool:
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
    # Narrowing batch by batch keeps most of the text from ever being in memory at once.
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
        split = _split_plainly if len(separator) > 1 or separator == "\t" else _split_as_csv
        for line, cells in split(lines, separator, layout.skip_lines + 1):
            if len(cells) != width:
                if any(cell.strip() for cell in cells[width:]):
                    raise KionError(
                        f"Line {line:,} has {len(cells)} values where the first row has {width}. "
                        f"Put a value that holds {separator!r} in double quotes."
                    )
                cells = (cells + [""] * width)[:width]
            writer.writerow(cells)


def _split_plainly(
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


def _distinct(names: list[str]) -> list[str]:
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
