"""Split table cells that each hold a list as text."""

from itertools import pairwise

import numpy as np
import polars as pl

from kion_scorer.matrix import run_starts
from kion_scorer.rows import join_ids
from kion_scorer.tokens import BLOCK_BYTES, are_plain, split_ids

_QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_MOST_SPACED_IDS = 200


class ListCells:
    def __init__(self, item_ids: pl.Series) -> None:
        self.plain = are_plain(item_ids)
        self._ids = item_ids

    def are_lists(self, cells: pl.Series) -> bool:
        """Whether cells beside a column of scores are lists, and not one item each."""
        is_text = self.plain and cells.dtype == pl.String
        return is_text and cells.head(100).str.starts_with("[").any()

    def split(self, cells: pl.Series) -> tuple[pl.Series, np.ndarray]:
        """All the cells' ids end to end, and how many each cell has."""
        if not self.plain or cells.is_empty():
            lists = cells.to_frame("cell").select(self._phrases(pl.col("cell"))).to_series()
            return lists.explode(empty_as_null=False), lists.list.len().to_numpy().astype(np.int64)
        starts = np.append(0, np.cumsum(cells.str.len_bytes().to_numpy() + 1, dtype=np.int64))
        firsts = run_starts(starts[:-1] // BLOCK_BYTES)
        blocks = [
            split_ids(
                f"{cells[first:end].str.join(' ').item()}\n".encode(),
                starts[first : end + 1] - starts[first],
                self._ids.dtype.is_integer(),
            )
            for first, end in pairwise([*firsts, len(cells)])
        ]
        ids = join_ids([pl.Series(part) for part, _ in blocks])
        return ids, np.concatenate([sizes for _, sizes in blocks])

    def _phrases(self, cell: pl.Expr) -> pl.Expr:
        """Where ids hold punctuation, quotes and commas separate them; or spaces, failing those."""
        ids = self._ids.cast(pl.String)
        inside = cell.str.replace(r"(?s)^\[(.*)\]$", "$1")
        bare = inside.str.replace_all(rf"\bnp\.\w+\(({_QUOTED}|[^()]*)\)", "$1")
        by_commas = by_spaces = bare.str.extract_all(rf"{_QUOTED}|[^\s,][^,]*")
        spaced = ids.filter(ids.str.contains(r"\s"))
        if len(spaced) <= _MOST_SPACED_IDS:
            longest_first = sorted(spaced.str.escape_regex(), key=len, reverse=True)
            known = [rf"{each}(?:\s|$)" for each in longest_first]
            by_spaces = bare.str.extract_all("|".join([_QUOTED, *known, r"\S+"]))
        tokens = pl.when(bare.str.contains(",", literal=True)).then(by_commas).otherwise(by_spaces)
        return (
            pl.when(cell.is_in(ids.implode()))
            .then(cell.repeat_by(1))
            .otherwise(tokens.list.eval(_unquoted(pl.element())))
        )


def _unquoted(token: pl.Expr) -> pl.Expr:
    text = token.str.strip_chars()
    as_python = text.str.slice(1).str.head(-1).str.replace_all(r"\\(.)", "$1")
    return (
        pl.when(text.str.contains(r'^"(?s:.*)"$'))
        .then(pl.coalesce(text.str.json_path_match("$"), as_python))
        .when(text.str.contains(r"^'(?s:.*)'$"))
        .then(as_python)
        .otherwise(text)
    )
