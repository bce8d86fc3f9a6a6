"""Parquet and JSON: the formats whose values have types of their own."""

import base64
import codecs
import json
import re
from pathlib import Path

import polars as pl
import polars.selectors as cs

from kion_kit.errors import KionError, first_line
from kion_kit.parsing.formats.columns import check_width
from kion_kit.parsing.formats.table_start import HEAD_BYTES
from kion_kit.parsing.formats.text_encoding import UTF_8

_FURTHEST_SECOND = 8 * 10**12


def read_parquet(path: Path) -> pl.DataFrame:
    arrow_schema = pl.read_parquet_metadata(path).get("ARROW:schema", "")
    if re.search(rb"[+-]\d\d:\d\d", base64.b64decode(arrow_schema + "==")):
        return _read_parquet_in_utc(path)
    return pl.read_parquet(path, glob=False, hive_partitioning=False)


def _read_parquet_in_utc(path: Path) -> pl.DataFrame:
    """Polars panics on a zone like +05:30, which pandas writes. The stored values are in UTC."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        table = pq.ParquetFile(path).read()
    except (pa.ArrowException, OSError) as error:
        raise KionError(f"The Parquet file is damaged: {first_line(error)}") from error
    fields = [
        field.with_type(pa.timestamp(field.type.unit))
        if pa.types.is_timestamp(field.type)
        else field
        for field in table.schema
    ]
    return pl.DataFrame(table.cast(pa.schema(fields)))


def is_json(head: str) -> bool:
    """Python's `repr`, with single quotes, counts too, so that the error can name the cause."""
    return bool(re.match(r"""\s*(\[\s*)?\{\s*["']""", head))


def read_json(path: Path, encoding: str) -> pl.DataFrame:
    """JSON Lines, which has an object on each line, or one array of objects."""
    with path.open(encoding=encoding) as text_stream, path.open("rb") as stream:
        is_array = text_stream.read(HEAD_BYTES).lstrip().startswith("[")
        start = stream.read(len(codecs.BOM_UTF8))
    source: Path | bytes = path
    if encoding != UTF_8 or start == codecs.BOM_UTF8:
        source = path.read_text(encoding=encoding).encode()
    try:
        if is_array:
            return pl.read_json(source, infer_schema_length=None)
        schema = pl.scan_ndjson(source, infer_schema_length=None).collect_schema()
        check_width(len(schema))
        # Nested objects are dropped anyway, and one with many keys would fill the memory.
        plain = {name: kind for name, kind in schema.items() if kind != pl.Struct}
        return pl.read_ndjson(source, schema=plain)
    except pl.exceptions.PolarsError as error:
        text = path.read_text(encoding=encoding)
        problem = json_problem(text) if is_array else _json_lines_problem(text)
        raise KionError(problem or f"It cannot be read as a table: {first_line(error)}") from error


def json_problem(text: str, first_line_number: int = 1) -> str | None:
    """Where and why some text is not valid JSON."""
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line_number + error.lineno - 1
        if error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated"):
            return f"The JSON is cut off in line {line:,}. Download or export the file again."
        return f"Line {line:,} is not valid JSON at character {error.colno:,}: {error.msg}."
    except (RecursionError, ValueError):
        return "The JSON is nested too deeply, or has a number that is too long."
    return None


def _json_lines_problem(text: str) -> str | None:
    if json_problem(text) is None:
        return "This is one JSON object. A table needs one on each line, or an array of them."
    lines = enumerate(text.split("\n"), start=1)
    problems = (json_problem(line, number) for number, line in lines if line.strip())
    return next(filter(None, problems), None)


def flattened(rows: pl.DataFrame) -> pl.DataFrame:
    """Only numbers, times and text. A list becomes text, and anything more nested is dropped."""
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
    return rows.drop(cs.nested())
