"""CSV for people to open in a spreadsheet."""

from pathlib import Path
from typing import IO

import polars as pl
import polars.selectors as cs

from kion_kit.support.files import staged

_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r\n])"


def write_csv(frame: pl.DataFrame, target: str | Path | IO[bytes]) -> None:
    """Text that a spreadsheet would run as a formula, headers too, gets a leading apostrophe."""
    if isinstance(target, str | Path):
        with staged(Path(target)) as draft, draft.open("wb") as file:
            write_csv(frame, file)
        return
    text = cs.string(include_categorical=True) | cs.enum()
    safe = frame.with_columns(text.cast(pl.String).str.replace(_FORMULA, "'$1"))
    safe.columns = pl.Series(frame.columns, dtype=pl.String).str.replace(_FORMULA, "'$1").to_list()
    # Where a spreadsheet splits on semicolons, `x;=1+1` would start a cell unless it is quoted.
    hides_a_cell = safe.select(pl.any_horizontal(False, cs.string().str.contains("[;\t]").any()))
    safe.write_csv(target, quote_style="non_numeric" if hides_a_cell.item() else "necessary")
