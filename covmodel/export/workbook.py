"""The calls and samples for a spreadsheet. Values have types there, so `=1+1`, `007` and `SEPT2` stay text."""

import math
from pathlib import Path
from typing import Any

import pandas as pd
from xlsxwriter import Workbook
from xlsxwriter.worksheet import Worksheet

from covmodel.errors import CovmodelError
from covmodel.export.selection import Selection

MAX_ROWS = 2**20 - 1  # Excel's limit for a sheet, less the header
COLUMN_WIDTH = 14  # characters, which is room for most headings


def write_workbook(selection: Selection, folder: Path) -> None:
    """Write calls.xlsx, with sheets of the chosen samples' calls, of those samples, and of any no-calls."""
    for noun, table in (("calls", selection.calls), ("no-calls", selection.no_calls)):
        if len(table) > MAX_ROWS:
            raise CovmodelError(
                f"A spreadsheet holds {MAX_ROWS:,} rows, and there are {len(table):,} {noun}. "
                "Choose fewer samples with --sample."
            )
    with Workbook(folder / "calls.xlsx", {"constant_memory": True, "tmpdir": folder, "use_zip64": True}) as book:
        _add_sheet(book, "calls", selection.calls)
        _add_sheet(book, "samples", selection.samples)
        if len(selection.no_calls):
            _add_sheet(book, "no_calls", selection.no_calls)


def _add_sheet(book: Workbook, title: str, table: pd.DataFrame) -> None:
    sheet = book.add_worksheet(title)
    sheet.add_write_handler(str, _write_text)
    sheet.write_row(0, 0, table.columns, book.add_format({"bold": True}))
    for row, values in enumerate(table.itertuples(index=False), 1):
        sheet.write_row(row, 0, [None if _is_nan(value) else value for value in values])
    last_column = len(table.columns) - 1
    sheet.set_column(0, last_column, COLUMN_WIDTH)
    sheet.freeze_panes(1, 1)
    sheet.autofilter(0, 0, len(table), last_column)


def _is_nan(value: object) -> bool:
    return isinstance(value, float) and math.isnan(value)


def _write_text(sheet: Worksheet, row: int, column: int, text: str, *_format: Any) -> int:
    """Write text as text, where xlsxwriter would take some for a formula or a link. Return its code, 0 for success."""
    if not text:
        return 0
    return sheet.write_string(row, column, text)
