"""The calls and samples for a spreadsheet. Cells have types there, so `=1+1`, `007` and `SEPT2` stay text."""

from pathlib import Path

from xlsxwriter import Workbook

from covmodel.errors import CovmodelError
from covmodel.export.selection import Selection

MAX_ROWS = 2**20 - 1  # of a sheet, below its header


def write_workbook(selection: Selection, folder: Path) -> None:
    tables = {"calls": selection.calls, "samples": selection.result.samples.iloc[selection.columns]}
    if len(selection.calls) > MAX_ROWS:
        raise CovmodelError(
            f"A spreadsheet holds {MAX_ROWS:,} rows, and there are {len(selection.calls):,} calls. "
            "Choose fewer samples with --sample."
        )
    with Workbook(folder / "calls.xlsx", {"constant_memory": True, "tmpdir": folder, "use_zip64": True}) as book:
        for title, table in tables.items():
            sheet = book.add_worksheet(title)
            # `write` alone would take some text for a formula or a link.
            sheet.add_write_handler(
                str, lambda sheet, row, column, text, *_: sheet.write_string(row, column, text) if text else 0
            )
            sheet.write_row(0, 0, table.columns, book.add_format({"bold": True}))
            for row, values in enumerate(table.itertuples(index=False), 1):
                sheet.write_row(row, 0, [value if value == value else None for value in values])
            sheet.set_column(0, len(table.columns) - 1, 14)
            sheet.freeze_panes(1, 1)
            sheet.autofilter(0, 0, len(table), len(table.columns) - 1)
