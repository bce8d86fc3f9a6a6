"""Parse table cells that hold a list as text, such as `[1, 2, 3]`."""

from itertools import pairwise

import numpy as np
import polars as pl

from kion_scorer.reading.matrix import run_starts
from kion_scorer.reading.rows import concat_ids
from kion_scorer.reading.tokens import CHUNK_BYTES, have_no_punctuation, split_ids

_QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_MAX_IDS_WITH_SPACES = 200


class ListParser:
    def __init__(self, item_ids: pl.Series) -> None:
        self.ids_are_words = have_no_punctuation(item_ids)
        self._ids = item_ids

    def are_lists(self, cells: pl.Series) -> bool:
        """Whether cells beside a column of scores are lists, and not one item each."""
        is_text = self.ids_are_words and cells.dtype == pl.String
        return is_text and cells.head(100).str.starts_with("[").any()

    def split(self, cells: pl.Series) -> tuple[pl.Series, np.ndarray]:
        """All the cells' ids in one flat series, and how many each cell has."""
        if not self.ids_are_words or cells.is_empty():
            lists = (
                cells.to_frame("cell")
                .select(self._split_punctuated_ids(pl.col("cell")))
                .to_series()
            )
            return lists.explode(empty_as_null=False), lists.list.len().to_numpy().astype(np.int64)
        starts = np.append(0, np.cumsum(cells.str.len_bytes().to_numpy() + 1, dtype=np.int64))
        firsts = run_starts(starts[:-1] // CHUNK_BYTES)
        chunks = [
            split_ids(
                f"{cells[first:end].str.join(' ').item()}\n".encode(),
                starts[first : end + 1] - starts[first],
                self._ids.dtype.is_integer(),
            )
            for first, end in pairwise([*firsts, len(cells)])
        ]
        ids = concat_ids([pl.Series(part) for part, _ in chunks])
        return ids, np.concatenate([sizes for _, sizes in chunks])

    def _split_punctuated_ids(self, cell: pl.Expr) -> pl.Expr:
        """Split at commas outside quotes or, if a cell has no comma, at spaces between ids."""
        ids = self._ids.cast(pl.String)
        inside = cell.str.replace(r"(?s)^\[(.*)\]$", "$1")
        bare = inside.str.replace_all(rf"\bnp\.\w+\(({_QUOTED}|[^()]*)\)", "$1")
        by_commas = by_spaces = bare.str.extract_all(rf"{_QUOTED}|[^\s,][^,]*")
        spaced = ids.filter(ids.str.contains(r"\s"))
        if len(spaced) <= _MAX_IDS_WITH_SPACES:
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
