"""Rows from CSV text, block by block."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import IO

import numpy as np
import polars as pl

from kion_kit import table_start
from kion_scorer.blocks import QUOTE, Block, Text
from kion_scorer.cells import ListCells
from kion_scorer.errors import SubmissionError, TooLargeError, cut_off
from kion_scorer.layout import HEADER_NAMES, Layout, find_layout, is_header, unknown_columns
from kion_scorer.rows import Limits, Rows
from kion_scorer.tables import table_rows
from kion_scorer.tokens import BLOCK_BYTES, are_plain, split_ids
from kion_scorer.vocabulary import Vocabulary

# Enough for Polars to share among its threads.
_TABLE_BLOCK = 1 << 21
_HEAD_LINES = 30
_LISTS = Layout(columns=2, user=0, items=(1,), plain=True)
_SPOTIFY = re.compile(rb'(?:\s*#.*\n)*\s*"?team_info\b.*', re.IGNORECASE)
_COMMENT = re.compile(rb"\n[ \t]*#.*")
_TRACK_URI = "spotify:track:"
_NOT_UTF8 = "The file is not UTF-8 text, Parquet, gzip or zip. Save it as CSV UTF-8."


class TextReader:
    def __init__(
        self, users: Vocabulary, items: Vocabulary, cells: ListCells, limits: Limits
    ) -> None:
        self._users, self._items, self._cells, self._limits = users, items, cells, limits
        self._plain_ids = cells.plain and are_plain(users.ids)

    def read(self, stream: IO[bytes]) -> Iterator[Rows]:
        text = Text(stream, self._limits)
        head = text.head(table_start.HEAD_BYTES).removeprefix(codecs.BOM_UTF8)
        if team := _SPOTIFY.match(head):
            text.pending = head[team.end() :]
            yield from self._spotify_rows(text, first_line=team[0].count(b"\n") + 1)
            return
        lines = head.splitlines(keepends=True)
        separator, layout, above = self._find_table(b"".join(lines[:_HEAD_LINES]))
        text.pending = b"".join(lines[above:])
        by_tokens = layout.plain and self._plain_ids
        ids = 0
        for block in text.blocks(BLOCK_BYTES if by_tokens else _TABLE_BLOCK, above + 1):
            self._bound(text, block, ids, len(layout.items))
            rows = self._token_rows(block, layout.user) if by_tokens else None
            if rows is None or _starts_with_a_gap(block, separator, rows):
                rows = self._table_rows(block, separator, layout)
            ids += len(rows.users) + len(rows.items)
            rows = replace(rows, notice=layout.notice)
            yield self._ended(rows, block, text, has_lists=rows.order is None and not layout.wide)

    def _find_table(self, head: bytes) -> tuple[str, Layout, int]:
        """The separator, the layout and the number of lines above the first row."""
        found = table_start.find_layout(_decoded(head), HEADER_NAMES, ",;\t|")
        row = found.first_row
        if is_header(row) or not self._is_data(row):
            return found.separator, find_layout(row), found.skip_lines + 1
        # With no header, only a user and one list can be told apart from a long table.
        if len(row) == 2 or row[1].startswith("["):
            return found.separator, _LISTS, found.skip_lines
        raise unknown_columns(row)

    def _is_data(self, row: list[str]) -> bool:
        """Whether a row starts with a target user or goes on with a list or a known item."""
        if len(row) < 2:
            return False
        users, items = pl.Series(row[:1]), self._cells.split(pl.Series(row[1:2]))[0]
        return bool(
            row[1].startswith("[")
            or self._users.index.has(users).any()
            or (len(row) == 2 and (row[0][:1].isdigit() or self._items.index.has(items).any()))
        )

    def _spotify_rows(self, text: Text, first_line: int) -> Iterator[Rows]:
        """The challenge's format: `team_info, …`, `# comments`, and rows of `pid, uri, uri, …`."""
        first_item = self._items.ids.head(1).cast(pl.String)
        is_uri = first_item.str.starts_with(_TRACK_URI).all()
        ids = 0
        for raw in text.blocks(BLOCK_BYTES, first_line, quoted=False):
            self._bound(text, raw, ids, width=1)
            kept = _COMMENT.sub(b"\n", b"\n" + raw.text)[1:] if b"#" in raw.text else raw.text
            kept = kept if is_uri else kept.replace(_TRACK_URI.encode(), b"")
            block = replace(raw, text=kept.replace(b'"', b""))
            rows = self._token_rows(block, skip=0)
            ids += len(rows.users) + len(rows.items)
            yield self._ended(rows, block, text, has_lists=False)

    def _bound(self, text: Text, block: Block, ids: int, width: int) -> None:
        """Stop at text that has yielded too few `ids` for its size, or has too many lines."""
        if text.size > self._limits.bytes_for(2 * ids):
            raise TooLargeError("Most of the file is not ids. Send only the users and their items.")
        lines = block.first_line + block.line_count
        if lines * width > 3 * self._limits.items + 1_000_000:
            raise TooLargeError(
                f"The file has over {lines - 1:,} lines, far more than "
                f"{self._limits.users:,} target users need."
            )

    def _token_rows(self, block: Block, skip: int) -> Rows:
        """Each row is `skip` ids to pass over, then the user, then the items."""
        starts, lines = block.rows
        try:
            ids, counts = split_ids(block.text, starts, self._users.numeric and self._items.numeric)
        except pl.exceptions.ComputeError as error:
            raise SubmissionError(_NOT_UTF8) from error
        filled = np.flatnonzero(counts > skip)
        users = (np.cumsum(counts) - counts)[filled] + skip
        is_item = np.repeat(counts > skip, counts) if skip else np.ones(len(ids), dtype=bool)
        for column in range(skip + 1):
            is_item[users - column] = False
        items = pl.Series(ids[np.flatnonzero(is_item)])
        return Rows(pl.Series(ids[users]), items, lines[filled], counts[filled] - skip - 1)

    def _table_rows(self, block: Block, separator: str, layout: Layout) -> Rows:
        has_quotes = QUOTE in block.text
        lines = (
            block.rows[1][:-1]
            if has_quotes
            else np.arange(block.first_line, block.first_line + block.line_count)
        )
        places = sorted({*layout.used, layout.columns - 1})
        # With a line end in front, Polars cannot take the text for an archive and unpack it.
        text = b"\n" + block.text
        for types in self._readings(layout):
            schema = {str(place): types.get(place, pl.String) for place in range(layout.columns)}
            try:
                table = (
                    pl.scan_csv(
                        text,
                        skip_lines=1,
                        has_header=False,
                        separator=separator,
                        schema=schema,
                        missing_columns="insert",
                        extra_columns="ignore",
                        truncate_ragged_lines=True,
                    )
                    .select(map(str, places))
                    .collect()
                )
            except pl.exceptions.PolarsError:
                continue
            if table.height == len(lines):
                columns = dict(zip(places, table, strict=True))
                # With no row too short, the right number of separators means none too long.
                expected = (layout.columns - 1) * len(lines)
                if table[:, -1].has_nulls() or block.count(ord(separator)) != expected:
                    _refuse_extra_cells(block, separator, layout.columns, has_quotes)
                return table_rows(columns, layout, lines, self._cells, unit="line")
        _decoded(block.text)
        raise SubmissionError(
            f"A quote stands inside a cell, between lines {lines[0]} and {lines[-1]}. "
            "Quote whole cells, and double the quotes within them."
        )

    def _readings(self, layout: Layout) -> Iterator[dict[int, type[pl.DataType]]]:
        """Column types to try, fastest first: ids as `7`, as `7.0`, and then everything as text."""
        one_a_cell = layout.wide or layout.order is not None
        ids = {layout.user: self._users} | dict.fromkeys(layout.items * one_a_cell, self._items)
        order = {} if layout.order is None else {layout.order: pl.Float64}
        yield order | {place: pl.Int64 for place in ids if ids[place].numeric}
        yield order | {place: pl.Float64 for place in ids if ids[place].small}
        yield {}

    def _ended(self, rows: Rows, block: Block, text: Text, has_lists: bool) -> Rows:
        """Refuse a last row that leaves its list open, and mark one that nothing closes."""
        if not text.at_end() or not len(rows.users):
            return rows
        last = block.text.rstrip().rpartition(b"\n")[2]
        if has_lists and self._plain_ids and last.count(b"[") > last.count(b"]"):
            raise cut_off(rows.lines[-1], "opens a list and never closes it")
        is_closed = has_lists and last.endswith((b'"', b"]", b")"))
        return replace(rows, unterminated=block.unterminated and not is_closed)


def _decoded(text: bytes) -> str:
    try:
        return text.decode()
    except UnicodeDecodeError as error:
        raise SubmissionError(_NOT_UTF8) from error


def _starts_with_a_gap(block: Block, separator: str, rows: Rows) -> bool:
    """Whether one of these rows has an empty first cell, so that an item passed for its user."""
    starts, lines = block.rows
    first, second = block.array.take(starts[:-1]), block.array.take(starts[:-1] + 1, mode="clip")
    is_gap = (first == ord(separator)) | ((first == QUOTE) & (second == QUOTE))
    return bool(is_gap.any() and np.isin(lines[:-1][is_gap], rows.lines).any())


def _refuse_extra_cells(block: Block, separator: str, columns: int, has_quotes: bool) -> None:
    """A cell beyond the header is an item too many, or half of a number with a decimal comma."""
    starts, lines = block.rows
    is_separator = block.array == ord(separator)
    if has_quotes:
        is_separator &= ~np.logical_xor.accumulate(block.array == QUOTE)
    places = np.flatnonzero(is_separator)
    firsts = np.searchsorted(places, starts)
    rows = np.flatnonzero(np.diff(firsts) >= columns)
    if len(rows):
        # Empty cells at the end of a row do no harm.
        filled = np.flatnonzero(~np.isin(block.array, list(b',;|" \t\r\n')))
        beyond = np.searchsorted(filled, [places[firsts[rows] + columns - 1], starts[rows + 1]])
        if len(rows := rows[beyond[1] > beyond[0]]):
            raise SubmissionError(
                f"Line {lines[rows[0]]} has more cells than the header's {columns}. "
                "Name every column, and put quotes around a list."
            )
