"""Measure a Parquet column from its page headers, before any value is decoded.

A reader allocates what each page declares, whatever the footer says, and PyArrow does not show
those sizes. The format is described at https://parquet.apache.org/docs/file-format/.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

# Type codes of Thrift's compact protocol, in which a page header is written.
_TRUE, _FALSE, _INTEGERS, _BYTES, _STRUCT = 1, 2, (4, 5, 6), 8, 12
# Field numbers and encodings, as in parquet.thrift.
_UNCOMPRESSED_SIZE, _COMPRESSED_SIZE, _DATA, _DICTIONARY, _DATA_V2 = 2, 3, 5, 7, 8
_NUM_VALUES, _ENCODING, _V2_ENCODING, _V2_LEVEL_SIZES, _V2_IS_COMPRESSED = 1, 2, 4, (5, 6), 7
_DICTIONARY_ENCODINGS, _DELTA_BYTE_ARRAY = (2, 8), 7
_MAX_FIELD, _MAX_DEPTH, _MAX_MINIBLOCK = 16, 2, 1 << 16


@dataclass(frozen=True)
class Page:
    kind: int
    header: dict[int, Any]
    """The fields that are particular to this kind of page."""
    body: memoryview
    uncompressed_size: int
    value_count: int

    def encoded_values(self, codec: str, level_runs: int) -> memoryview:
        """The body, uncompressed, without the repetition and definition levels at its start."""
        level_bytes = sum(self.header[n] for n in _V2_LEVEL_SIZES) if self.kind == _DATA_V2 else 0
        body = self.body[level_bytes:]
        if codec != "UNCOMPRESSED" and self.header.get(_V2_IS_COMPRESSED, True):
            codec = "lz4_raw" if codec == "LZ4" else codec
            size = self.uncompressed_size - level_bytes
            body = memoryview(pa.decompress(body, size, codec, asbytes=True))
        for _ in range(level_runs if self.kind == _DATA else 0):
            body = body[4 + int.from_bytes(body[:4], "little") :]
        return body


def read_pages(file: bytes, chunk: pq.ColumnChunkMetaData) -> Iterator[Page]:
    """The pages of one column chunk. Damage raises ValueError, LookupError or TypeError."""
    start = min(chunk.data_page_offset, chunk.dictionary_page_offset or len(file))
    content = memoryview(file)[start : start + chunk.total_compressed_size]
    cursor = _Cursor(content)
    while cursor.position < len(content):
        fields = cursor.struct()
        (kind,) = fields.keys() & {_DATA, _DICTIONARY, _DATA_V2}
        size, count = fields[_UNCOMPRESSED_SIZE], fields[kind][_NUM_VALUES]
        if min(size, count) < 0:
            raise ValueError("a negative size")
        yield Page(kind, fields[kind], cursor.take(fields[_COMPRESSED_SIZE]), size, count)


def repeated_text_bytes(file: bytes, chunk: pq.ColumnChunkMetaData, column: pq.ColumnSchema) -> int:
    """An upper bound on the text that a column chunk stores once and repeats when it is decoded.

    A dictionary repeats whole values. DELTA_BYTE_ARRAY repeats the start of the previous value.
    """
    size = longest_in_dictionary = 0
    codec = chunk.compression
    level_runs = (column.max_repetition_level > 0) + (column.max_definition_level > 0)
    for page in read_pages(file, chunk):
        encoding = page.header[_V2_ENCODING if page.kind == _DATA_V2 else _ENCODING]
        if page.kind == _DICTIONARY:
            cursor = _Cursor(page.encoded_values(codec, level_runs))
            for _ in range(page.value_count):
                value = cursor.take(int.from_bytes(cursor.take(4), "little"))
                longest_in_dictionary = max(longest_in_dictionary, len(value))
        elif encoding in _DICTIONARY_ENCODINGS:
            size += longest_in_dictionary * page.value_count
        elif encoding == _DELTA_BYTE_ARRAY and (values := page.encoded_values(codec, level_runs)):
            prefix_lengths = _Cursor(values).delta_integers(page.value_count)
            size += int(prefix_lengths.sum(dtype=np.uint64))
    return size


class _Cursor:
    def __init__(self, content: memoryview) -> None:
        self._content, self.position = content, 0

    def take(self, size: int) -> memoryview:
        if not 0 <= size <= len(self._content) - self.position:
            raise ValueError("a size beyond the end of the data")
        self.position += size
        return self._content[self.position - size : self.position]

    def _varint(self) -> int:
        """An unsigned LEB128 number: seven bits a byte, and a high bit that means "more"."""
        value = 0
        for shift in range(0, 70, 7):
            (byte,) = self.take(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise ValueError("a number with no end")

    def _zigzag(self) -> int:
        """A signed number, stored in the order 0, -1, 1, -2, 2, …"""
        half, is_negative = divmod(self._varint(), 2)
        return -half - 1 if is_negative else half

    def struct(self, depth: int = 0) -> dict[int, Any]:
        """A Thrift struct's integers, booleans and inner structs, by field number."""
        fields: dict[int, Any] = {}
        field = 0
        while tag := self.take(1)[0]:
            step, kind = divmod(tag, 16)
            field += step
            if not step or field > _MAX_FIELD or depth > _MAX_DEPTH:
                raise ValueError("not a page header")
            if kind in _INTEGERS:
                fields[field] = self._zigzag()
            elif kind in (_TRUE, _FALSE):
                fields[field] = kind == _TRUE
            elif kind == _STRUCT:
                fields[field] = self.struct(depth + 1)
            elif kind == _BYTES:
                self.take(self._varint())
            else:
                raise ValueError("not a page header")
        return fields

    def delta_integers(self, max_count: int) -> np.ndarray:
        """Decode DELTA_BINARY_PACKED: a first value, then blocks of bit-packed differences."""
        block_size, miniblocks, count = self._varint(), self._varint(), self._varint()
        size = block_size // max(1, miniblocks)
        if count > max_count or size % 32 or not 0 < size <= _MAX_MINIBLOCK:
            raise ValueError("not a delta encoding")
        deltas, done = np.zeros(count + size, dtype=np.int64), 1
        deltas[0] = self._zigzag() % 2**32
        while done < count:
            min_delta = self._zigzag() % 2**32
            for width in self.take(miniblocks):
                if done < count:
                    packed = np.frombuffer(self.take(size * width // 8), dtype=np.uint8)
                    bits = np.unpackbits(packed, bitorder="little").reshape(size, width)
                    deltas[done : done + size] = min_delta + bits @ 2 ** np.arange(width)
                    done += size
        # The format lets these 32-bit sums wrap around.
        return deltas[:count].cumsum().astype(np.uint32)
