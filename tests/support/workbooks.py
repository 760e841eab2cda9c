"""Workbooks for the readers of small tables."""

import openpyxl


def write_workbook(folder, rows_by_sheet):
    """Write a worksheet for each list of rows, and return the workbook's path."""
    book = openpyxl.Workbook(write_only=True)
    for name, rows in rows_by_sheet.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(folder / "table.xlsx")
    return folder / "table.xlsx"
