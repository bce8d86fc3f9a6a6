"""Rows from Parquet, whose few bytes can stand for gigabytes: sizes are checked before values."""

from collections import Counter
from collections.abc import Iterator
from typing import IO

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kion_kit.unpack import chunks
from kion_scorer.cells import ListCells
from kion_scorer.errors import SubmissionError, TooLargeError, shown
from kion_scorer.frames import frame_rows
from kion_scorer.layout import MAX_COLUMNS, find_layout
from kion_scorer.parquet_pages import Page, read_pages, repeated_text_bytes
from kion_scorer.rows import Limits, Rows

_LARGEST_FOOTER = 4 << 20
_SMALLEST_PAGE = 1 << 10
_BATCH_ROWS = 1 << 18
_DELTA_TEXT = {"DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"}


def parquet_rows(stream: IO[bytes], cells: ListCells, limits: Limits) -> Iterator[Rows]:
    content = b"".join(chunks(stream, limits.file_bytes))
    if content.endswith(b"PAR1") and int.from_bytes(content[-8:-4], "little") > _LARGEST_FOOTER:
        raise TooLargeError("The Parquet file has far too many columns or row groups.")
    try:
        yield from _rows(content, cells, limits)
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
        raise SubmissionError(
            "The Parquet file is damaged, cut off or unusually encoded. Write it again."
        ) from error


def _rows(content: bytes, cells: ListCells, limits: Limits) -> Iterator[Rows]:
    footer = pq.read_metadata(pa.BufferReader(content))
    schema = footer.schema.to_arrow_schema()
    if footer.num_columns > MAX_COLUMNS:
        raise TooLargeError(f"The Parquet file has {footer.num_columns:,} columns.")
    if footer.num_columns != len(schema) or len(set(schema.names)) < len(schema):
        raise SubmissionError("The Parquet file has nested or repeated columns. Flatten them.")
    used = find_layout(schema.names).used
    for place in used:
        _refuse_other_types(schema.field(place))
    _bound_pages(content, footer, used, limits)
    # Text is read as a dictionary, so that its size is known before it is expanded. PyArrow
    # cannot do that with the delta encodings, so those are measured from their pages.
    delta = [place for place in used if _has_delta_text(footer, place)]
    _bound_size(sum(_repeated_bytes(content, footer, place) for place in delta), limits)
    others = [place for place in used if place not in delta]
    file = pq.ParquetFile(pa.BufferReader(content), metadata=footer, read_dictionary=others)
    size, first_row = 0, 1
    names = [schema.names[place] for place in used]
    for group in range(footer.num_row_groups):
        for batch in file.iter_batches(_BATCH_ROWS, [group], names, use_threads=False):
            batch.validate(full=True)
            size += sum(map(_text_bytes, batch.columns))
            _bound_size(size, limits)
            columns = [pl.Series(name, _decoded(batch[name])) for name in names]
            yield from frame_rows(pl.DataFrame(columns), cells, limits, first_row)
            first_row += batch.num_rows


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _refuse_other_types(column: pa.Field) -> None:
    kind = column.type.value_type if _is_list(column.type) else column.type
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    is_text = kind in (pa.string(), pa.large_string(), pa.string_view())
    if not (is_text or pa.types.is_integer(kind) or kind in (pa.float32(), pa.float64())):
        raise SubmissionError(
            f"The column {shown(column.name)} holds {shown(column.type)}. Use numbers or text."
        )


def _chunks(footer: pq.FileMetaData, column: int) -> list[pq.ColumnChunkMetaData]:
    return [footer.row_group(group).column(column) for group in range(footer.num_row_groups)]


def _pages(content: bytes, chunk: pq.ColumnChunkMetaData) -> Iterator[Page]:
    start = min(chunk.data_page_offset, chunk.dictionary_page_offset or len(content))
    return read_pages(memoryview(content)[start : start + chunk.total_compressed_size])


def _has_delta_text(footer: pq.FileMetaData, column: int) -> bool:
    return any(_DELTA_TEXT.intersection(chunk.encodings) for chunk in _chunks(footer, column))


def _repeated_bytes(content: bytes, footer: pq.FileMetaData, column: int) -> int:
    schema = footer.schema.column(column)
    level_runs = (schema.max_repetition_level > 0) + (schema.max_definition_level > 0)
    return sum(
        repeated_text_bytes(_pages(content, chunk), chunk.compression, level_runs)
        for chunk in _chunks(footer, column)
    )


def _bound_pages(content: bytes, footer: pq.FileMetaData, used: list[int], limits: Limits) -> None:
    size, values = 0, Counter[int]()
    for group in range(footer.num_row_groups):
        for place in used:
            for page in _pages(content, footer.row_group(group).column(place)):
                # A page counts for at least so much, which also bounds their number.
                size += max(page.uncompressed_size, _SMALLEST_PAGE)
                values[place] += page.value_count
                _bound_size(size, limits)
                # A value may stand both in a dictionary and in the data.
                if values[place] > 2 * limits.items:
                    raise TooLargeError(
                        f"The Parquet file holds too many values for {limits.users:,} target "
                        f"users. Keep only those users, and each one's best {limits.k} items."
                    )


def _bound_size(size: int, limits: Limits) -> None:
    """Unpacked, an item needs its ids and up to three numbers of eight bytes."""
    most = limits.items * (limits.id_bytes + 24)
    if size > most:
        raise TooLargeError(
            f"The Parquet file unpacks to more than {most / 1e6:,.0f} MB, which is too much for "
            f"{limits.k} items for each of {limits.users:,} users."
        )


def _text_bytes(column: pa.Array) -> int:
    values = column.flatten() if _is_list(column.type) else column
    if not pa.types.is_dictionary(values.type) or pa.types.is_primitive(values.type.value_type):
        return 0
    return pc.sum(pc.binary_length(values.dictionary).take(values.indices)).as_py() or 0


def _decoded(column: pa.Array) -> pa.Array:
    if _is_list(column.type) and pa.types.is_dictionary(column.type.value_type):
        return column.cast(pa.large_list(column.type.value_type.value_type))
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
