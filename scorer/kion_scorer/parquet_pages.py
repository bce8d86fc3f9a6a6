"""What a Parquet column will unpack to, by its pages' own headers.

A reader allocates what each page declares, whatever the footer says, and no library shows those
figures. A header is a struct in Thrift's compact protocol, of numbers, bytes and structs.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

_BOOLEANS, _INTEGERS, _BYTES, _STRUCT = (1, 2), (4, 5, 6), 8, 12
_UNPACKED, _PACKED, _DATA, _DICTIONARY, _DATA_V2 = 2, 3, 5, 7, 8
_MOST_FIELDS, _MOST_DEPTH = 16, 2


@dataclass(frozen=True)
class Page:
    bytes: int
    values: int


def pages(chunk: memoryview) -> Iterator[Page]:
    """The pages of one column chunk. Raises ValueError where a header is damaged."""
    cursor = _Cursor(chunk)
    while cursor.place < len(chunk):
        try:
            header = cursor.struct()
            body = [header[field][1] for field in (_DATA, _DICTIONARY, _DATA_V2) if field in header]
            cursor.place += header[_PACKED]
            yield Page(int(header[_UNPACKED]), sum(body))
        except (LookupError, TypeError) as error:
            raise ValueError("a damaged page header") from error


class _Cursor:
    def __init__(self, content: memoryview) -> None:
        self._content, self.place = content, 0

    def _varint(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self._byte()
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise ValueError("an endless number")

    def _byte(self) -> int:
        self.place += 1
        return self._content[self.place - 1]

    def struct(self, depth: int = 0) -> dict[int, Any]:
        """Its numbers, without their sign, and its structs, by field."""
        fields: dict[int, Any] = {}
        field = 0
        while tag := self._byte():
            field, kind = field + (tag >> 4), tag & 15
            if tag < 16 or field > _MOST_FIELDS or depth > _MOST_DEPTH:
                raise ValueError("not a page header")
            if kind in _INTEGERS:
                fields[field] = self._varint() >> 1
            elif kind == _STRUCT:
                fields[field] = self.struct(depth + 1)
            elif kind == _BYTES:
                size = self._varint()
                self.place += size
            elif kind not in _BOOLEANS:
                raise ValueError("not a page header")
        return fields
