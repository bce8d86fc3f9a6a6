"""A submission as a long table of ids and ranks, read with or without its release."""

from dataclasses import replace

import numpy as np
import polars as pl

from kion_kit.ids import ITEM, USER, typed_ids
from kion_kit.manifest import MAX_K
from kion_kit.submission.frames import SubmissionSource
from kion_scorer.errors import SubmissionError, list_examples
from kion_scorer.reading.matrix import EMPTY, EncodedLists
from kion_scorer.reading.rows import ParsedRows, SizeLimits
from kion_scorer.reading.source import SubmissionReader
from kion_scorer.reading.vocabulary import Vocabulary

RANK = "rank"
_LIMITS = SizeLimits(users=2_000_000, k=50, id_bytes=64)
"""The limits for a file whose release is not known."""
# The reader chooses its parser by the ids of a release. With these it keeps every id whole,
# the prefix of a Spotify track included.
_PLAIN_ID, _PUNCTUATED_ID = "spotify:track:a", "spotify:track:a,b"
_NEEDS_RELEASE = "Give the release with --release, so that its ids can settle this."


def read_ranked_items(
    source: SubmissionSource, ids: tuple[Vocabulary, Vocabulary] | None
) -> pl.DataFrame:
    """`user_id` and `item_id` as text, and `rank` from 1. An empty list is one row with no item.

    `ids` are the release's users and items. An item that is listed twice keeps its first rank.
    """
    if ids is None:
        rows = _read_without_release(source)
        users, items = (Vocabulary(each.unique().sort()) for each in (rows.users, rows.items))
    else:
        users, items = ids
        rows = SubmissionReader(users, items, MAX_K).read(source)
    if rows.stopped:
        raise SubmissionError(
            f"It is too large: reading stopped at {rows.unit} {rows.lines[-1]:,}."
        )
    lists = EncodedLists(rows, users, items)
    lists.refuse_if_cut_off()
    for is_faulty, fault in (
        (~pl.Series(lists.users).is_first_distinct().to_numpy(), "A user has several lists"),
        (lists.lengths > MAX_K, f"A list has more than {MAX_K} items"),
    ):
        if len(faulty := np.flatnonzero(is_faulty)):
            raise SubmissionError(f"{fault}: {list_examples(faulty, lists.locate)}.")
    matrix, _ = lists.matrix(max(1, int(lists.lengths.max())))
    row, place = np.nonzero((matrix != EMPTY) | (np.arange(matrix.shape[1]) == 0))
    codes = pl.Series(matrix[row, place]).replace(EMPTY, None)
    table = {
        USER: users.names(lists.unknown_users).gather(lists.users[row]),
        ITEM: items.names(lists.unknown_items).gather(codes),
        RANK: place + 1,
    }
    return pl.DataFrame(table).unique([USER, ITEM], keep="first", maintain_order=True)


def _read_without_release(source: SubmissionSource) -> ParsedRows:
    """Spaces and punctuation either separate ids or are part of them, so both are tried."""
    rows = _read_with_ids_like(_PLAIN_ID, source)
    if rows.notice:
        raise SubmissionError(f"No column is named {USER}. {_NEEDS_RELEASE}")
    if rows.users.dtype == rows.items.dtype == pl.Int64:
        return rows
    try:
        other = _read_with_ids_like(_PUNCTUATED_ID, source)
    except SubmissionError:
        return rows
    if not (rows.users.equals(other.users) and rows.items.equals(other.items)):
        raise SubmissionError(f"Its ids may hold spaces or punctuation. {_NEEDS_RELEASE}")
    return rows


def _read_with_ids_like(example: str, source: SubmissionSource) -> ParsedRows:
    ids = Vocabulary(pl.Series([example]))
    rows = SubmissionReader(ids, ids, MAX_K, _LIMITS).read(source)
    return replace(rows, users=_without_decimals(rows.users), items=_without_decimals(rows.items))


def _without_decimals(ids: pl.Series) -> pl.Series:
    """pandas writes the id 7 as `7.0` in a column with gaps, and NumPy as `7.`."""
    if ids.dtype != pl.String:
        return ids
    return typed_ids(ids.str.replace(r"^(-?\d+)\.0*$", "$1"))
