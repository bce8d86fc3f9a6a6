"""Write recommendations as Kion did: `user_id,item_id`, then `3,"[9728, 15297, 10440]"`."""

import json
import os
from pathlib import Path

import polars as pl

from kion_kit.errors import KionError, first_line
from kion_kit.ids import ITEM, USER, typed_ids
from kion_kit.submission.columns import find_columns
from kion_kit.submission.frames import (
    SubmissionSource,
    as_polars,
    clean_ids,
    lists_from_ranks,
    sort_values,
)
from kion_kit.support.files import staged


def write_submission(frame: SubmissionSource, path: str | Path) -> None:
    """Write a pandas or Polars frame, or a CSV or Parquet file. A `.gz` path is compressed.

    Beside `user_id`, the table has a list column `item_id`, best first; or a column per rank; or
    one `item_id` a row, with its `rank` or `score`.
    """
    table = _read(Path(frame)) if isinstance(frame, str | os.PathLike) else as_polars(frame)
    rows = _one_row_per_user(table)
    with staged(Path(path)) as draft:
        packed = draft.suffix == ".gz"
        rows.write_csv(
            draft, compression="gzip" if packed else "uncompressed", check_extension=False
        )


def _read(path: Path) -> pl.DataFrame:
    content = path.read_bytes()
    try:
        if content.startswith(b"PAR1"):
            return pl.read_parquet(content)
        return pl.read_csv(content, infer_schema=False)
    except pl.exceptions.PolarsError as error:
        raise KionError(f"{path} is not a CSV or Parquet table: {first_line(error)}") from error


def _one_row_per_user(table: pl.DataFrame) -> pl.DataFrame:
    """`user_id`, and `item_id` with each list as text."""
    columns = find_columns(table.columns)
    if columns.notice:
        # There are no target users here to confirm a guess.
        raise KionError(f"Name the column of users {USER}. The columns are {table.columns}.")
    users = _filled(clean_ids(table.to_series(columns.user)), "user").alias(USER)
    items = table.to_series(columns.items[0])
    if columns.wide:
        items = lists_from_ranks([table.to_series(rank) for rank in columns.items])
    elif items.dtype.base_type() not in (pl.List, pl.Array):
        items = clean_ids(items)
        is_text = items.dtype == pl.String and users.is_unique().all()
        if is_text and (columns.order is None or items.str.starts_with("[").all()):
            return pl.DataFrame({USER: users, ITEM: items})  # The lists are text already.
        if columns.order is not None:
            order = pl.Series(sort_values(table.to_series(columns.order), columns.ranked))
            users, items = _group_by_user(users, items, order)
    if users.is_duplicated().any():
        raise KionError(
            f"User {users.filter(users.is_duplicated())[0]!r} has several rows. Give each user "
            "one list or, with one item a row, add a rank or a score column."
        )
    return pl.DataFrame({USER: users, ITEM: format_lists(_id_lists(items))})


def _group_by_user(
    users: pl.Series, items: pl.Series, order: pl.Series
) -> tuple[pl.Series, pl.Series]:
    """Each user once, and their items in order. Ties go by item id, as they do in scoring."""
    order = _filled(order.fill_nan(None), "number for a rank or score")
    rows = pl.DataFrame({USER: users, ITEM: typed_ids(_filled(items, "item")), "order": order})
    lists = rows.sort("order", ITEM).group_by(USER).agg(ITEM).sort(USER)
    return lists[USER], lists[ITEM]


def _id_lists(items: pl.Series) -> pl.Series:
    """Lists of integers or text, from single items, arrays, or floats padded with NaN."""
    if items.dtype.base_type() not in (pl.List, pl.Array):
        return items.reshape((-1, 1)).arr.to_list()
    ids = items.explode()
    if ids.dtype.is_float():
        items = items.cast(pl.List(pl.Float64)).list.eval(pl.element().fill_nan(None))
    return items.cast(pl.List(ids.dtype if ids.dtype == pl.String else clean_ids(ids).dtype))


def _filled(values: pl.Series, what: str) -> pl.Series:
    if values.has_nulls():
        raise KionError(f"No {what} in row {values.is_null().arg_true()[0] + 1}. Fill it in.")
    return values


def format_lists(lists: pl.Series) -> pl.Series:
    """Each list in brackets. Only ids that could be misread there are quoted, as in JSON."""
    texts = lists.cast(pl.List(pl.String))
    ids = lists.explode()
    if ids.dtype == pl.String:
        punctuated = ids.filter(ids.str.contains(r"""[\s,;|'"\[\](){}\\]""")).unique()
        quoted = {item: json.dumps(item, ensure_ascii=False) for item in punctuated}
        if quoted:
            texts = texts.list.eval(pl.element().replace(quoted))
    return ("[" + texts.list.join(", ").fill_null("") + "]").alias(lists.name)
