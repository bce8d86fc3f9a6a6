"""Read CSV text in chunks of whole rows. A quoted cell may span several lines."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import IO, Any, cast

import numpy as np

from kion_kit.support.translation import _, format_count
from kion_scorer.errors import SubmissionError, TooLargeError, cut_off_error
from kion_scorer.reading.rows import SizeLimits

NEWLINE, QUOTE = b'\n"'
_QUOTED_CELL = re.compile(rb'(?<![^,;\t|\r\n])"[^"]*"')


@dataclass(frozen=True)
class TextChunk:
    text: bytes
    """Ends with a line end."""
    first_line: int
    unterminated: bool = False
    """Whether the file ended here, and that line end had to be added."""

    def count(self, byte: int) -> int:
        return int(np.count_nonzero(self.array == byte)) if byte in self.text else 0

    @cached_property
    def array(self) -> np.ndarray:
        return np.frombuffer(self.text, dtype=np.uint8)

    @cached_property
    def line_count(self) -> int:
        return self.count(NEWLINE)

    @cached_property
    def rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's first byte and line number, and then the same for the end of the chunk."""
        marks = np.flatnonzero((self.array == NEWLINE) | (self.array == QUOTE))
        breaks = np.flatnonzero(self.array.take(marks) == NEWLINE)
        # A line break ends a row only if an even number of quotes comes before it.
        quotes_before = breaks - np.arange(len(breaks))
        outside = np.flatnonzero(quotes_before & 1 == 0)
        starts = marks.take(breaks.take(outside)) + 1
        return np.append(0, starts), self.first_line + np.append(0, outside + 1)


class _LineFeeds(io.RawIOBase):
    """The stream with LF for each line end. Latin-1 leaves every other byte as it is."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._text = io.TextIOWrapper(stream, encoding="latin-1", newline=None)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        part = self._text.read(len(buffer)).encode("latin-1")
        buffer[: len(part)] = part
        return len(part)

    def close(self) -> None:
        self._text.close()


class ChunkReader:
    """A stream read in whole lines, under the limits on bytes and on the length of a row."""

    def __init__(self, stream: IO[bytes], limits: SizeLimits) -> None:
        self._stream, self._limits = stream, limits
        self._longest_row = limits.row_bytes
        self.size = 0
        self.pending = b""
        """Lines that were read from the stream and will start the next chunk."""

    def head(self, size: int) -> bytes:
        """Read the start of the file. Line ends are translated only if it has a bare CR."""
        start = self._stream.read(size)
        self.size = len(start)
        if b"\r" in start and re.search(rb"\r[^\r\n]", _QUOTED_CELL.sub(b"x", start)):
            self._stream = io.BufferedReader(_LineFeeds(self._stream))
            start = re.sub(rb"\r\n?", b"\n", start)
        self.pending = start
        return self.read(0)

    def read(self, size: int) -> bytes:
        """The pending lines, and then `size` bytes and the rest of their last line."""
        fresh = self._stream.read(size)
        rest = self._stream.readline(self._longest_row)
        if len(rest) == self._longest_row:
            raise TooLargeError(
                _(
                    "The file has a line of more than %(size)s bytes. Write one row for each user.",
                    size=format_count(self._longest_row),
                )
            )
        self.size += len(fresh) + len(rest)
        if self.size > self._limits.file_bytes:
            raise self._limits.too_large_error()
        text, self.pending = b"".join([self.pending, fresh, rest]), b""
        return text

    def at_end(self) -> bool:
        return not cast(io.BufferedReader, self._stream).peek(1)

    def chunks(self, size: int, first_line: int, quoted: bool = True) -> Iterator[TextChunk]:
        while text := self.read(size):
            ended = text.endswith(b"\n")
            chunk = TextChunk(text if ended else text + b"\n", first_line, unterminated=not ended)
            if quoted and chunk.count(QUOTE) % 2:
                chunk = self._close_quote(chunk)
            yield chunk
            first_line += chunk.line_count

    def _close_quote(self, chunk: TextChunk) -> TextChunk:
        parts, size = [chunk.text], 0
        while size < self._longest_row and (line := self.read(0)):
            parts.append(line)
            size += len(line)
            if line.count(QUOTE) % 2:
                return TextChunk(
                    b"".join([*parts, b"\n"[line.endswith(b"\n") :]]), chunk.first_line
                )
        starts, lines = chunk.rows
        if b"".join(parts).count(QUOTE, starts[-1]) == 1 and size < self._longest_row:
            raise cut_off_error(lines[-1], _("opens a quote and never closes it"))
        raise SubmissionError(
            _("A quote on line %(line)s is never closed. Close or remove it.", line=lines[-1])
        )
