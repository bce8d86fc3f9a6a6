"""Parse a Parquet submission. A small file can unpack to gigabytes, so sizes are checked first."""

from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import IO

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kion_kit.parsing.formats.unpack import chunks
from kion_kit.submission.columns import MAX_COLUMNS, find_columns
from kion_kit.support.translation import _, format_count
from kion_scorer.errors import SubmissionError, TooLargeError, shown
from kion_scorer.reading.frames import frame_rows
from kion_scorer.reading.list_cells import ListParser
from kion_scorer.reading.parquet_pages import read_pages, repeated_text_bytes
from kion_scorer.reading.rows import ParsedRows, SizeLimits

_MAX_FOOTER_BYTES = 4 << 20
_MIN_PAGE_BYTES = 1 << 10
_BATCH_ROWS = 1 << 18
_DELTA_TEXT = {"DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"}


def parquet_rows(stream: IO[bytes], parser: ListParser, limits: SizeLimits) -> Iterator[ParsedRows]:
    content = b"".join(chunks(stream, limits.file_bytes))
    if content.endswith(b"PAR1") and int.from_bytes(content[-8:-4], "little") > _MAX_FOOTER_BYTES:
        raise TooLargeError(_("The Parquet file has far too many columns or row groups."))
    try:
        yield from _rows(content, parser, limits)
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
        raise SubmissionError(
            _("The Parquet file is damaged, cut off or unusually encoded. Write it again.")
        ) from error


def _rows(content: bytes, parser: ListParser, limits: SizeLimits) -> Iterator[ParsedRows]:
    footer = pq.read_metadata(pa.BufferReader(content))
    schema = footer.schema.to_arrow_schema()
    if footer.num_columns > MAX_COLUMNS:
        raise TooLargeError(
            _("The Parquet file has %(count)s columns.", count=format_count(footer.num_columns))
        )
    if footer.num_columns != len(schema) or len(set(schema.names)) < len(schema):
        raise SubmissionError(_("The Parquet file has nested or repeated columns. Flatten them."))
    used = find_columns(schema.names).used
    for column in used:
        _refuse_other_types(schema.field(column))
    names = [schema.names[column] for column in used]
    _check_page_sizes(content, footer, used, limits)
    text_size, first_row = 0, 1
    for group in range(footer.num_row_groups):
        # Text is read as a dictionary, so that its size is known before it is expanded. PyArrow
        # cannot do that with the delta encodings, so those are measured from their pages.
        as_dictionary = []
        for column in used:
            chunk = footer.row_group(group).column(column)
            if _DELTA_TEXT.isdisjoint(chunk.encodings):
                as_dictionary.append(column)
            else:
                text_size += repeated_text_bytes(content, chunk, footer.schema.column(column))
        _check_size(text_size, limits)
        source = pa.BufferReader(content)
        file = pq.ParquetFile(source, metadata=footer, read_dictionary=as_dictionary)
        for batch in file.iter_batches(_BATCH_ROWS, [group], names, use_threads=False):
            batch.validate(full=True)
            text_size += sum(map(_text_bytes, batch.columns))
            _check_size(text_size, limits)
            columns = [pl.Series(name, _decoded(batch[name])) for name in names]
            yield from frame_rows(pl.DataFrame(columns), parser, limits, first_row)
            first_row += batch.num_rows


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _refuse_other_types(column: pa.Field) -> None:
    kind = column.type.value_type if _is_list(column.type) else column.type
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    is_text = kind in (pa.string(), pa.large_string(), pa.string_view())
    if not (is_text or pa.types.is_integer(kind) or kind in (pa.float32(), pa.float64())):
        raise SubmissionError(
            _(
                "The column %(name)s holds %(type)s. Use numbers or text.",
                name=shown(column.name),
                type=shown(column.type),
            )
        )


def _check_page_sizes(
    content: bytes, footer: pq.FileMetaData, used: list[int], limits: SizeLimits
) -> None:
    size, values = 0, Counter[int]()
    for group, column in product(range(footer.num_row_groups), used):
        for page in read_pages(content, footer.row_group(group).column(column)):
            # A minimum size for each page also limits the number of pages.
            size += max(page.uncompressed_size, _MIN_PAGE_BYTES)
            values[column] += page.value_count
            _check_size(size, limits)
            # A value may be stored both in a dictionary and in the data.
            if values[column] > 2 * limits.max_items:
                raise TooLargeError(
                    _(
                        "The Parquet file holds too many values for %(users)s target "
                        "users. Keep only those users, and each one's best %(k)s items.",
                        users=format_count(limits.users),
                        k=limits.k,
                    )
                )


def _check_size(size: int, limits: SizeLimits) -> None:
    """Unpacked, an item needs its ids and up to three numbers of eight bytes."""
    max_size = limits.max_items * (limits.id_bytes + 24)
    if size > max_size:
        raise TooLargeError(
            _(
                "The Parquet file unpacks to more than %(size)s MB, which is too much "
                "for %(k)s items for each of %(users)s users.",
                size=format_count(max_size / 1e6),
                k=limits.k,
                users=format_count(limits.users),
            )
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
