"""The organiser's tables as files that Excel opens."""

import codecs
import io

import polars as pl
from xlsxwriter import Workbook
from xlsxwriter.worksheet import Worksheet

from kion_kit.errors import KionError
from kion_kit.support.spreadsheet import write_csv

MAX_SHEET_ROWS = 2**20 - 1


def as_csv(frame: pl.DataFrame) -> bytes:
    """Without the byte order mark, Excel on Windows does not read the file as UTF-8."""
    write_csv(frame, file := io.BytesIO())
    return codecs.BOM_UTF8 + file.getvalue()


def as_xlsx(frame: pl.DataFrame) -> bytes:
    if frame.height > MAX_SHEET_ROWS:
        raise KionError(f"A sheet holds {MAX_SHEET_ROWS:,} rows. Export this table as CSV.")
    with Workbook(file := io.BytesIO(), {"in_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        # Otherwise text that looks like a formula or a link would become one.
        sheet.add_write_handler(str, Worksheet.write_string)
        frame.write_excel(
            workbook, sheet, autofit=True, dtype_formats={(pl.Int64, pl.Float64): "General"}
        )
    return file.getvalue()
