"""Parse a table in memory: a column of lists, a column per rank, or a long table."""

import numpy as np
import polars as pl

from kion_kit.submission.columns import SubmissionColumns
from kion_kit.submission.frames import clean_ids, lists_from_ranks, sort_values
from kion_kit.support.translation import _, ngettext
from kion_scorer.errors import SubmissionError, describe_place, list_examples
from kion_scorer.reading.list_cells import ListParser
from kion_scorer.reading.rows import ParsedRows


def table_rows(
    cells: dict[int, pl.Series],
    columns: SubmissionColumns,
    lines: np.ndarray,
    parser: ListParser,
    unit: str,
) -> ParsedRows:
    """`cells` holds, by position, at least the columns in `columns.used`."""
    users, items = clean_ids(cells[columns.user]), cells[columns.items[0]]
    lengths = order = None
    if columns.wide:
        items, lengths = _flatten(lists_from_ranks([cells[rank] for rank in columns.items]))
    elif items.dtype.base_type() in (pl.List, pl.Array):
        items, lengths = _flatten(items)
    elif columns.order is None or parser.are_lists(items):
        items, lengths = parser.split(clean_ids(items).cast(pl.String).fill_null(""))
    else:
        items, order = clean_ids(items), sort_values(cells[columns.order], columns.ranked)

    def refuse_empty(is_empty: np.ndarray, fault: str) -> None:
        if count := is_empty.sum():
            where = list_examples(lines[is_empty], lambda line: describe_place(unit, line))
            raise SubmissionError(
                ngettext(
                    "%(fault)s in %(num)s row: %(where)s. Fill it in.",
                    "%(fault)s in %(num)s rows: %(where)s. Fill it in.",
                    count,
                    fault=fault,
                    where=where,
                )
            )

    if users.has_nulls() or (order is not None and (items.has_nulls() or np.isnan(order).any())):
        # A row with neither a user nor an item is dropped. Any other empty cell is an error.
        has_user = users.is_not_null().to_numpy()
        has_item = items.is_not_null().to_numpy() if lengths is None else lengths > 0
        refuse_empty(has_item & ~has_user, _("No user"))
        if order is not None:
            refuse_empty(has_user & ~has_item, _("No item"))
            fault = _("No number for a rank") if columns.ranked else _("No number for a score")
            refuse_empty(has_user & np.isnan(order), fault)
        users, items, lines = users.drop_nulls(), items.drop_nulls(), lines[has_user]
        lengths, order = (None if each is None else each[has_user] for each in (lengths, order))
    return ParsedRows(users, items, lines, lengths, order, columns.ranked, unit)


def _flatten(lists: pl.Series) -> tuple[pl.Series, np.ndarray]:
    sizes = lists.arr.len() if lists.dtype == pl.Array else lists.list.len()
    lengths = sizes.fill_null(0).to_numpy().astype(np.int64)
    items = clean_ids(lists.explode(empty_as_null=False, keep_nulls=False))
    if items.has_nulls():
        gaps = np.flatnonzero(items.is_null().to_numpy())
        rows = np.searchsorted(np.cumsum(lengths), gaps, side="right")
        lengths -= np.bincount(rows, minlength=len(lengths))
    return items.drop_nulls(), lengths
