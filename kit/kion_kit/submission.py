"""Write recommendations as Kion did: `user_id,item_id`, then `3,"[9728, 15297, 10440]"`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from kion_kit.files import staged
from kion_kit.ids import ITEM, USER

if TYPE_CHECKING:
    import pandas as pd


def write_submission(frame: "pl.DataFrame | pd.DataFrame", path: str | Path) -> None:
    """`frame` has `user_id` and a list column `item_id`, best first. A `.gz` path is packed."""
    if not isinstance(frame, pl.DataFrame):
        frame = pl.from_pandas(frame)
    rows = frame.select(USER, spell_lists(frame[ITEM]))
    with staged(Path(path)) as draft:
        packed = draft.suffix == ".gz"
        rows.write_csv(
            draft, compression="gzip" if packed else "uncompressed", check_extension=False
        )


def spell_lists(lists: pl.Series) -> pl.Series:
    """Each list in brackets. Only ids that could be misread there are quoted, as in JSON."""
    texts = lists.cast(pl.List(pl.String))
    ids = lists.explode()
    if ids.dtype == pl.String:
        awkward = ids.filter(ids.str.contains(r"""[\s,;|'"\[\](){}\\]""")).unique()
        quoted = {item: json.dumps(item, ensure_ascii=False) for item in awkward}
        if quoted:
            texts = texts.list.eval(pl.element().replace(quoted))
    return ("[" + texts.list.join(", ").fill_null("") + "]").alias(lists.name)
