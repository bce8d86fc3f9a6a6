"""Logs in which a line is a user followed by their items, as most papers' benchmarks are."""

import re
import zlib
from collections import Counter
from itertools import takewhile

import numpy as np
import polars as pl

from kion_kit.errors import KionError
from kion_kit.ids import ITEM, USER, typed_ids
from kion_kit.options import ReadingOptions
from kion_kit.parsing.formats.archives import SourceFile
from kion_kit.parsing.formats.columns import POSITION
from kion_kit.parsing.formats.table_start import HEAD_BYTES
from kion_kit.parsing.formats.tables import Table, naming_errors, read_head
from kion_kit.parsing.formats.text_encoding import encoding_of
from kion_kit.parsing.formats.typed_formats import is_json

_VALUE = r"""[^\s,;"'\[\]]+"""
_ID = r"(?!\d+-\d+-\d+$)(?=.*\d)[\w-]+"
_MAX_HEADER_LINES = 5
_SORTED_SHARE = 0.98
"""Lines count as sorted if this share of neighbouring items are in the same order."""
_NOTICES = {
    "ordered": "Their order became the column `position`. If that order means nothing, give "
    "--item-lists unordered, so that it is not published.",
    "sorted": "The items are sorted by id, so their order was dropped: it would tell where the "
    "hidden items are. If it is the real order, give --item-lists ordered.",
    "unordered": "Their order was dropped.",
}


def holds_item_lists(file: SourceFile, options: ReadingOptions) -> bool:
    """Whether the options say so, or the lines hold only ids, in lists of several lengths."""
    if options.item_lists is not None:
        return True
    if file.kind != "text" or options.user_col or options.item_col or options.time_col:
        return False
    with naming_errors(file, options):
        lines = _first_lines(file, options)
    if is_json("".join(lines)):
        return False
    rows = [_values(line, options) for line in lines]
    start = _header_lines(rows)
    if start is None:
        return False
    lengths = {len(row) for row in rows[start:] if row}
    users = [row[0] for row in rows[start:] if row]
    # A table with empty cells also has rows of several lengths, but they fit under its header.
    has_gaps = any(re.search(r"[,;\t] *[,;\t] *\w", line) for line in lines[start:])
    # So has one whose last columns are optional, but then many rows end in the same value.
    endings = Counter(row[-1] for row in rows[start:] if row)
    return (
        len(lengths) >= 3
        and max(endings.values()) <= max(3, len(users) / 2)
        and len(set(users)) > 0.9 * len(users)
        and not has_gaps
        and all(len(header) != max(lengths) or len(header) <= 2 for header in rows[:start])
    )


def read_item_lists(files: list[SourceFile], options: ReadingOptions) -> Table:
    """An event for each item of each line, with its `position` unless the order is dropped."""
    lists = pl.concat([_read_lists(file, options) for file in files])
    rows = lists.explode(ITEM).drop_nulls(ITEM)
    rows = rows.with_columns(typed_ids(rows[USER]), typed_ids(rows[ITEM]))
    order = options.item_lists or ("sorted" if _are_sorted(rows) else "ordered")
    if order == "ordered":
        rows = rows.with_columns(pl.int_range(pl.len()).over(USER).alias(POSITION))
    else:
        # `--keep` and the release both follow the order of the rows, so the rows are shuffled.
        # The seed is the same for the same log, and cannot be worked out from a release.
        seed = zlib.crc32(lists[ITEM].list.len().to_numpy().tobytes())
        rows = rows[np.random.default_rng(seed).permutation(rows.height)]
    notice = f"Each line was read as a user followed by their items. {_NOTICES[order]}"
    return Table(rows, has_header=True, notices=(notice,), has_columns=False)


def _read_lists(file: SourceFile, options: ReadingOptions) -> pl.DataFrame:
    with naming_errors(file, options):
        if file.kind != "text" or is_json(read_head(file, options)):
            raise KionError("--item-lists reads plain text only, and not Parquet or JSON.")
        start = _header_lines([_values(line, options) for line in _first_lines(file, options)])
        text = file.path.read_text(encoding=encoding_of(file, options))
    if start is None or options.header is False:
        start = int(bool(options.header))
    lines = pl.Series(text.split("\n")[start:], dtype=pl.String)
    values = lines.str.extract_all(_value_pattern(options))
    user = values.list.first().str.strip_suffix(":")
    return pl.DataFrame({USER: user, ITEM: values.list.slice(1)}).drop_nulls(USER)


def _value_pattern(options: ReadingOptions) -> str:
    return f"[^{re.escape(options.separator)}]+" if options.separator else _VALUE


def _values(line: str, options: ReadingOptions) -> list[str]:
    return [value.strip() for value in re.findall(_value_pattern(options), line)]


def _first_lines(file: SourceFile, options: ReadingOptions) -> list[str]:
    head = read_head(file, options)
    lines = re.split(r"\r\n?|\n", head)
    return (lines[:-1] if len(head) == HEAD_BYTES else lines)[:200]


def _header_lines(rows: list[list[str]]) -> int | None:
    """How many lines are above the lists, or None unless the rest are lists of ids."""
    are_ids = [all(re.fullmatch(_ID, value) for value in row[1:]) for row in rows]
    is_list = (ids and len(row) > 1 for ids, row in zip(are_ids, rows, strict=True))
    start = len(list(takewhile(lambda found: not found, is_list)))
    rest = are_ids[start:]
    return start if rest and start <= _MAX_HEADER_LINES and np.mean(rest) >= 0.95 else None


def _are_sorted(rows: pl.DataFrame) -> bool:
    """Whether the lists rise or fall by id, as text or by the number in it."""
    text = pl.col(ITEM).cast(pl.String)
    number = text.str.extract(r"(\d+)").cast(pl.Int64, strict=False)
    same_user = pl.col(USER) == pl.col(USER).shift()
    shares = rows.select(
        pl.max_horizontal(
            step.filter(same_user & (text != text.shift())).fill_null(False).mean()
            for key in (text, number)
            for step in (key > key.shift(), key < key.shift())
        )
    )
    return (shares.item() or 0) >= _SORTED_SHARE
