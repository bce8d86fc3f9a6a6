"""One file, as a table with plain column names."""

import codecs
import csv
import re
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl
import polars.selectors as cs

from kion_kit.columns import HEADER_NAMES, plain_name
from kion_kit.errors import KionError, first_line
from kion_kit.ids import typed_ids
from kion_kit.options import ReadingOptions
from kion_kit.source_files import SourceFile
from kion_kit.unpack import HEAD_BYTES, SEPARATORS, Layout, find_layout, kind_of

MAX_COLUMNS = 2000
_UNIT_SEPARATOR = "\x1f"
_BATCH_ROWS = 500_000


@dataclass(frozen=True)
class Table:
    rows: pl.DataFrame
    """A text file's columns are Int64 where that loses nothing, and otherwise text."""
    has_header: bool
    """Without one, the columns are `column_1`, `column_2` and so on."""


def read_table(file: SourceFile, options: ReadingOptions) -> Table:
    with file.path.open("rb") as stream:
        kind = kind_of(stream.read(4))
    try:
        table = _read_parquet(file.path) if kind == "parquet" else _read_text(file.path, options)
    except UnicodeError as error:
        raise KionError(
            f"{file} is not {options.encoding or 'UTF-8'} text. Name its encoding with "
            "--encoding, such as cp1251, cp1252 or utf-16."
        ) from error
    except KionError as error:
        raise KionError(f"{file}: {error}") from error
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, csv.Error) as error:
        raise KionError(f"{file} cannot be read as a table: {first_line(error)}") from error
    return replace(table, rows=_with_plain_names(table.rows))


def _read_parquet(path: Path) -> Table:
    rows = pl.read_parquet(path, glob=False, hive_partitioning=False)
    lists = [
        name for name, kind in rows.schema.items() if kind == pl.List and not kind.inner.is_nested()
    ]  # type: ignore[attr-defined]
    rows = rows.with_columns(cs.by_name(lists).cast(pl.List(pl.String)).list.join(", "))
    rows = rows.with_columns(
        cs.binary().bin.encode("hex"),
        (cs.categorical() | cs.enum() | cs.duration() | cs.time() | cs.by_dtype(pl.Null)).cast(
            pl.String, strict=False
        ),
        cs.decimal().cast(pl.Float64),
    )
    return Table(rows.drop(cs.nested()), has_header=True)


def _read_text(path: Path, options: ReadingOptions) -> Table:
    encoding = _text_encoding(options.encoding)
    with path.open(encoding=encoding, newline="") as stream:
        head = stream.read(HEAD_BYTES)
    if "\0" in head:
        raise UnicodeError
    given = [options.user_col, options.item_col, options.time_col]
    names = [*HEADER_NAMES, *(name for name in given if name and not name.isdigit())]
    separators = [options.separator.replace("\\t", "\t")] if options.separator else SEPARATORS
    layout = find_layout(head, names, separators)
    if len(layout.first_row) == 1 and not options.separator:
        layout = find_layout(head, names, [" "])
    if len(layout.first_row) > MAX_COLUMNS:
        raise KionError(f"It has more than the limit of {MAX_COLUMNS:,} columns.")
    has_header = options.header
    if has_header is None:
        has_header = layout.named or not (
            layout.separator == "::" or any(re.match(r"-?\d", cell) for cell in layout.first_row)
        )
    rows = None
    plain = len(layout.separator.encode()) == 1 and layout.separator != " "
    # Polars ends lines at LF alone, and takes a quote after a space for text.
    if (
        plain
        and not options.encoding
        and not re.search(f'\r(?!\n|$)|{re.escape(layout.separator)} +"', head)
    ):
        try:
            rows = _read_regular(path, layout, has_header)
        except pl.exceptions.PolarsError:
            pass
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
    try:
        "".encode(name or "utf-8")
        return "utf-8-sig" if codecs.lookup(name or "utf-8").name == "utf-8" else str(name)
    except LookupError as error:
        raise KionError(f"--encoding: {name!r} is not an encoding.") from error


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
    with path.open(encoding=encoding) as lines, copy.open("w", encoding="utf-8") as out:
        for _ in range(layout.skip_lines):
            lines.readline()
        writer = csv.writer(out, delimiter=_UNIT_SEPARATOR, lineterminator="\n")
        for line, cells in _cells(lines, separator, layout.skip_lines):
            if len(cells) != width:
                if any(cell.strip() for cell in cells[width:]):
                    raise KionError(
                        f"Line {line:,} has {len(cells)} values where the first row has {width}. "
                        f"Put a value that holds {separator!r} in double quotes."
                    )
                cells = (cells + [""] * width)[:width]
            writer.writerow(cell or None for cell in cells) if width == 1 else writer.writerow(
                cells
            )


def _cells(lines: Iterable[str], separator: str, above: int) -> Iterable[tuple[int, list[str]]]:
    """Each row's cells, after its line number."""
    if len(separator) > 1 or separator == "\t":
        # These have no quoting, or their writers disagree on it.
        for number, line in enumerate(lines, above + 1):
            yield (
                number,
                [_unquoted(cell) for cell in cells]
                if '"' in line and (cells := line.rstrip("\n").split(separator))
                else line.rstrip("\n").split(separator),
            )
        return
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    start = above + 1
    try:
        for cells in reader:
            yield start, cells
            start = above + reader.line_num + 1
    except csv.Error as error:
        raise KionError(f"Line {start:,} has a quote that is not closed properly.") from error


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if re.fullmatch(r'"([^"]|"")*"', cell) else cell


def _distinct(names: list[str]) -> list[str]:
    """Plain names, with a number after each that is empty or taken."""
    taken: dict[str, None] = {}
    for place, name in enumerate(map(plain_name, names), 1):
        name = name or f"unnamed: {place - 1}"
        # Polars reads `*` and `^...$` as patterns for other columns.
        name = f"_{name}" if name[0] in "*^" else name
        while name in taken:
            name += f"_{place}"
        taken[name] = None
    return list(taken)


def _with_plain_names(rows: pl.DataFrame) -> pl.DataFrame:
    """Without a pandas index column, or an empty one left by a separator at the end of lines."""
    rows.columns = _distinct(rows.columns)
    return rows.drop(cs.matches(r"^(unnamed: \d+(\.\d+)?|__index_level_\d+__)$"))
