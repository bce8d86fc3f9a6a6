"""The same predictions, written in every way that participants write them."""

import gzip
import io
import zipfile
from collections.abc import Callable

import numpy as np
import polars as pl
import pyarrow.parquet as pq

ITEMS = pl.col("item_id")
_ID = pl.element().cast(pl.String)
_FLOAT = _ID.str.replace(r"^0*(\d+)$", "${1}.0")


def _csv(frame: pl.DataFrame) -> bytes:
    return frame.write_csv().encode()


def _parquet(frame: pl.DataFrame) -> bytes:
    file = io.BytesIO()
    frame.write_parquet(file)
    return file.getvalue()


def _delta_parquet(frame: pl.DataFrame) -> bytes:
    """Each text value is stored as its difference from the one before it."""
    file, encoding = io.BytesIO(), {"item_id": "DELTA_BYTE_ARRAY"}
    table = pl.read_csv(_lists(frame)).to_arrow()
    pq.write_table(table, file, compression="none", use_dictionary=False, column_encoding=encoding)
    return file.getvalue()


def _lists(frame: pl.DataFrame, item: pl.Expr = _ID, gap: str = ", ", shape: str = "[{}]") -> bytes:
    return _csv(frame.with_columns(item_id=pl.format(shape, ITEMS.list.eval(item).list.join(gap))))


def _numpy(frame: pl.DataFrame) -> bytes:
    """Padded to one width, and with a line break inside the cell, as NumPy prints an array."""
    padded = _ID.str.pad_start(6)
    wrapped = pl.when(pl.int_range(pl.len()) % 9 == 8).then("\n" + padded).otherwise(padded)
    return _lists(frame, wrapped, gap=" ")


def _wide(frame: pl.DataFrame) -> pl.DataFrame:
    k = max(2, frame.select(ITEMS.list.len().max()).item())
    ranks = {f"item_{rank + 1}": ITEMS.list.get(rank, null_on_oob=True) for rank in range(k)}
    return frame.select("user_id", **ranks)


def _long(frame: pl.DataFrame) -> pl.DataFrame:
    """As RecTools returns it."""
    rows = frame.with_columns(rank=pl.int_ranges(1, ITEMS.list.len() + 1)).explode(
        "item_id", "rank"
    )
    noise = np.random.default_rng(0).random(rows.height)
    score = (1 / (pl.col("rank") + pl.Series(noise) / 2)).cast(pl.Float32)
    return rows.select("user_id", "item_id", score.alias("score"), "rank")


def _mac_zip(content: bytes) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("final/", "")
        archive.writestr("final/submission.csv", content)
        archive.writestr("final/.DS_Store", b"\0\0\0\1Bud1")
        archive.writestr("__MACOSX/final/._submission.csv", b"\0\5\26\7")
    return file.getvalue()


def _spotify(frame: pl.DataFrame) -> bytes:
    rows = _lists(frame, shape=" {}").replace(b'"', b"").partition(b"\n")[2]
    return b'# a "comment\nteam_info, a team, team@example.org\n\n# the lists\n' + rows


FORMATS: dict[str, Callable[[pl.DataFrame], bytes]] = {
    "kion": _lists,
    "id-predicted": lambda frame: _lists(frame).replace(b"user_id,item_id", b"Id,Predicted", 1),
    "numpy": _numpy,
    "np.int64": lambda frame: _lists(frame, "np.int64(" + _ID + ")"),
    "single-quoted": lambda frame: _lists(frame, "'" + _ID + "'"),
    "json": lambda frame: _lists(frame, '"' + _ID + '"'),
    "floats": lambda frame: _lists(frame, _FLOAT),
    "kaggle": lambda frame: _lists(frame, gap=" ", shape="{}"),
    "pandas-index": lambda frame: _lists(frame.with_row_index("")).replace(b'"",', b",", 1),
    "spotify": _spotify,
    "wide": lambda frame: _csv(_wide(frame)),
    "wide-floats": lambda frame: _csv(_wide(frame.with_columns(ITEMS.list.eval(_FLOAT)))),
    "long-floats": lambda frame: _csv(_long(frame.with_columns(ITEMS.list.eval(_FLOAT)))),
    "long-rank": lambda frame: _csv(_long(frame)),
    "long-score": lambda frame: _csv(_long(frame).drop("rank")),
    "long-shuffled": lambda frame: _csv(
        _long(frame).drop("rank").sample(fraction=1, shuffle=True, seed=0)
    ),
    "gzip": lambda frame: gzip.compress(_lists(frame), 6),
    "zip": lambda frame: _mac_zip(_lists(frame)),
    "parquet": _parquet,
    "parquet-text": lambda frame: _parquet(pl.read_csv(_lists(frame))),
    "parquet-delta": _delta_parquet,
    "parquet-long": lambda frame: _parquet(_long(frame)),
}
