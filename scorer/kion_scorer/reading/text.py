"""Parse a CSV submission, chunk by chunk."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import IO

import numpy as np
import polars as pl

from kion_kit.parsing.formats import table_start
from kion_kit.submission.columns import (
    HEADER_NAMES,
    SubmissionColumns,
    find_columns,
    is_header,
    unknown_columns_error,
)
from kion_kit.support.translation import _, format_count
from kion_scorer.errors import SubmissionError, TooLargeError, cut_off_error
from kion_scorer.reading.chunks import QUOTE, ChunkReader, TextChunk
from kion_scorer.reading.list_cells import ListParser
from kion_scorer.reading.rows import ParsedRows, SizeLimits
from kion_scorer.reading.tables import table_rows
from kion_scorer.reading.tokens import CHUNK_BYTES, have_no_punctuation, split_ids
from kion_scorer.reading.vocabulary import Vocabulary

# Large enough for Polars to parse on several threads.
_TABLE_CHUNK_BYTES = 1 << 21
_HEAD_LINES = 30
_LISTS = SubmissionColumns(count=2, user=0, items=(1,), only_lists=True)
_SPOTIFY = re.compile(rb'(?:\s*#.*\n)*\s*"?team_info\b.*', re.IGNORECASE)
_COMMENT = re.compile(rb"\n[ \t]*#.*")
_TRACK_URI = "spotify:track:"
_scan_ragged_csv = partial(
    pl.scan_csv,
    has_header=False,
    missing_columns="insert",
    extra_columns="ignore",
    truncate_ragged_lines=True,
)


class CsvReader:
    def __init__(
        self, users: Vocabulary, items: Vocabulary, parser: ListParser, limits: SizeLimits
    ) -> None:
        self._users, self._items, self._parser, self._limits = users, items, parser, limits
        self._ids_are_words = parser.ids_are_words and have_no_punctuation(users.ids)

    def read(self, stream: IO[bytes]) -> Iterator[ParsedRows]:
        reader = ChunkReader(stream, self._limits)
        head = reader.head(table_start.HEAD_BYTES).removeprefix(codecs.BOM_UTF8)
        if team := _SPOTIFY.match(head):
            reader.pending = head[team.end() :]
            yield from self._spotify_rows(reader, first_line=team[0].count(b"\n") + 1)
            return
        lines = head.splitlines(keepends=True)
        separator, columns, header_lines = self._find_table(b"".join(lines[:_HEAD_LINES]))
        reader.pending = b"".join(lines[header_lines:])
        by_tokens = columns.only_lists and self._ids_are_words
        id_count = 0
        size = CHUNK_BYTES if by_tokens else _TABLE_CHUNK_BYTES
        for chunk in reader.chunks(size, first_line=header_lines + 1):
            self._check_size(reader, chunk, id_count, len(columns.items))
            rows = self._token_rows(chunk, columns.user) if by_tokens else None
            if rows is None or _has_empty_first_cell(chunk, separator, rows):
                rows = self._table_rows(chunk, separator, columns)
            id_count += len(rows.users) + len(rows.items)
            rows = replace(rows, notice=columns.notice)
            has_lists = rows.order is None and not columns.wide
            yield self._check_last_row(rows, chunk, reader, has_lists)

    def _find_table(self, head: bytes) -> tuple[str, SubmissionColumns, int]:
        """The separator, the columns and the number of lines above the first row."""
        found = table_start.find_layout(_decoded(head), HEADER_NAMES, ",;\t|")
        row = found.first_row
        if is_header(row) or not self._is_data(row):
            return found.separator, find_columns(row), found.skip_lines + 1
        # With no header, only a user and one list can be told apart from a long table.
        if len(row) == 2 or row[1].startswith("["):
            return found.separator, _LISTS, found.skip_lines
        raise unknown_columns_error(row)

    def _is_data(self, row: list[str]) -> bool:
        """Whether a row starts with a target user or goes on with a list or a known item."""
        if len(row) < 2:
            return False
        users, items = pl.Series(row[:1]), self._parser.split(pl.Series(row[1:2]))[0]
        return bool(
            row[1].startswith("[")
            or self._users.index.has(users).any()
            or (len(row) == 2 and (row[0][:1].isdigit() or self._items.index.has(items).any()))
        )

    def _spotify_rows(self, reader: ChunkReader, first_line: int) -> Iterator[ParsedRows]:
        """The challenge's format: `team_info, …`, `# comments`, and rows of `pid, uri, uri, …`."""
        first_item = self._items.ids.head(1).cast(pl.String)
        is_uri = first_item.str.starts_with(_TRACK_URI).all()
        id_count = 0
        for raw in reader.chunks(CHUNK_BYTES, first_line, quoted=False):
            self._check_size(reader, raw, id_count, width=1)
            kept = _COMMENT.sub(b"\n", b"\n" + raw.text)[1:] if b"#" in raw.text else raw.text
            kept = kept if is_uri else kept.replace(_TRACK_URI.encode(), b"")
            chunk = replace(raw, text=kept.replace(b'"', b""))
            rows = self._token_rows(chunk, skip=0)
            id_count += len(rows.users) + len(rows.items)
            yield self._check_last_row(rows, chunk, reader, has_lists=False)

    def _check_size(self, reader: ChunkReader, chunk: TextChunk, id_count: int, width: int) -> None:
        """Refuse text that holds too few ids for its size, or has too many lines."""
        if reader.size > self._limits.bytes_for(2 * id_count):
            raise TooLargeError(
                _("Most of the file is not ids. Send only the users and their items.")
            )
        lines = chunk.first_line + chunk.line_count
        if lines * width > 3 * self._limits.max_items + 1_000_000:
            raise TooLargeError(
                _(
                    "The file has over %(lines)s lines, far more than %(users)s target users need.",
                    lines=format_count(lines - 1),
                    users=format_count(self._limits.users),
                )
            )

    def _token_rows(self, chunk: TextChunk, skip: int) -> ParsedRows:
        """The fast path for lists. A row is `skip` index values, the user, and the items."""
        starts, lines = chunk.rows
        try:
            ids, counts = split_ids(chunk.text, starts, self._users.numeric and self._items.numeric)
        except pl.exceptions.ComputeError as error:
            raise _not_utf8_error() from error
        filled = np.flatnonzero(counts > skip)
        users = (np.cumsum(counts) - counts)[filled] + skip
        is_item = np.repeat(counts > skip, counts) if skip else np.ones(len(ids), dtype=bool)
        for column in range(skip + 1):
            is_item[users - column] = False
        items = pl.Series(ids[np.flatnonzero(is_item)])
        return ParsedRows(pl.Series(ids[users]), items, lines[filled], counts[filled] - skip - 1)

    def _table_rows(
        self, chunk: TextChunk, separator: str, columns: SubmissionColumns
    ) -> ParsedRows:
        has_quotes = QUOTE in chunk.text
        lines = chunk.rows[1][:-1] if has_quotes else chunk.first_line + np.arange(chunk.line_count)
        positions = sorted({*columns.used, columns.count - 1})
        # The line end in front stops Polars from mistaking the text for an archive.
        text = b"\n" + chunk.text
        for types in self._column_types(columns):
            schema = {str(column): types.get(column, pl.String) for column in range(columns.count)}
            try:
                rows = _scan_ragged_csv(text, skip_lines=1, separator=separator, schema=schema)
                table = rows.select(map(str, positions)).collect()
            except pl.exceptions.PolarsError:
                continue
            if table.height == len(lines):
                cells = dict(zip(positions, table, strict=True))
                # With no row too short, the right number of separators means none too long.
                expected = (columns.count - 1) * len(lines)
                if table[:, -1].has_nulls() or chunk.count(ord(separator)) != expected:
                    _refuse_extra_cells(chunk, separator, columns.count, has_quotes)
                return table_rows(cells, columns, lines, self._parser, unit="line")
        _decoded(chunk.text)
        raise SubmissionError(
            _(
                "There is a stray quote inside a cell, between lines %(first)s and %(last)s. "
                "Quote whole cells, and double the quotes within them.",
                first=lines[0],
                last=lines[-1],
            )
        )

    def _column_types(self, columns: SubmissionColumns) -> Iterator[dict[int, type[pl.DataType]]]:
        """Column types to try, fastest first: ids as `7`, as `7.0`, and then everything as text."""
        one_per_cell = columns.wide or columns.order is not None
        ids = {columns.user: self._users} | dict.fromkeys(columns.items * one_per_cell, self._items)
        order = {} if columns.order is None else {columns.order: pl.Float64}
        yield order | {position: pl.Int64 for position in ids if ids[position].numeric}
        yield order | {position: pl.Float64 for position in ids if ids[position].has_small_ids}
        yield {}

    def _check_last_row(
        self, rows: ParsedRows, chunk: TextChunk, reader: ChunkReader, has_lists: bool
    ) -> ParsedRows:
        """Refuse a last row that leaves its list open, and mark one that may be cut off."""
        if not reader.at_end() or not len(rows.users):
            return rows
        last = chunk.text.rstrip().rpartition(b"\n")[2]
        if has_lists and self._ids_are_words and last.count(b"[") > last.count(b"]"):
            raise cut_off_error(rows.lines[-1], _("opens a list and never closes it"))
        is_closed = has_lists and last.endswith((b'"', b"]", b")"))
        return replace(rows, unterminated=chunk.unterminated and not is_closed)


def _not_utf8_error() -> SubmissionError:
    return SubmissionError(
        _("The file is not UTF-8 text, Parquet, gzip or zip. Save it as CSV UTF-8.")
    )


def _decoded(text: bytes) -> str:
    try:
        return text.decode()
    except UnicodeDecodeError as error:
        raise _not_utf8_error() from error


def _has_empty_first_cell(chunk: TextChunk, separator: str, rows: ParsedRows) -> bool:
    """Whether one of these rows has an empty first cell, so an item was read as its user."""
    starts, lines = chunk.rows
    first, second = chunk.array.take(starts[:-1]), chunk.array.take(starts[:-1] + 1, mode="clip")
    is_empty = (first == ord(separator)) | ((first == QUOTE) & (second == QUOTE))
    return bool(is_empty.any() and np.isin(lines[:-1][is_empty], rows.lines).any())


def _refuse_extra_cells(chunk: TextChunk, separator: str, columns: int, has_quotes: bool) -> None:
    """A cell beyond the header is an item too many, or half of a number with a decimal comma."""
    starts, lines = chunk.rows
    is_separator = chunk.array == ord(separator)
    if has_quotes:
        is_separator &= ~np.logical_xor.accumulate(chunk.array == QUOTE)
    positions = np.flatnonzero(is_separator)
    firsts = np.searchsorted(positions, starts)
    rows = np.flatnonzero(np.diff(firsts) >= columns)
    if len(rows):
        # Empty cells at the end of a row do no harm.
        filled = np.flatnonzero(~np.isin(chunk.array, list(b',;|" \t\r\n')))
        beyond = np.searchsorted(filled, [positions[firsts[rows] + columns - 1], starts[rows + 1]])
        if len(rows := rows[beyond[1] > beyond[0]]):
            raise SubmissionError(
                _(
                    "Line %(line)s has more cells than the header's %(columns)s. "
                    "Name every column, and put quotes around a list.",
                    line=lines[rows[0]],
                    columns=columns,
                )
            )
