"""Cut one line of a table into its fields, and tell a remark from a row."""

import csv
import re
from contextlib import suppress

MIN_ROW_FIELDS = 3  # the fewest that a table of intervals has: contig, start and end
SPACE = " "  # as a delimiter, in which case several in a row count as one
_FORMULA_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")  # a spreadsheet's, which must not pass for a comment


def split_line(line: str, delimiter: str) -> list[str]:
    """Return a line's fields without their padding. Quotes that are not valid CSV quoting belong to the text."""
    if delimiter == SPACE:
        line = line.replace("\t", SPACE).strip()
    fields = line.split() if delimiter == SPACE else line.split(delimiter)
    if '"' in line:
        with suppress(csv.Error):
            fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True))
    return [field.strip() for field in fields]


def split_loosely(line: str, delimiter: str) -> list[str]:
    """Return the fields of a line in a format without a header. BED and PED may have spaces in place of tabs."""
    fields = split_line(line, delimiter)
    if delimiter == "\t" and count_filled(fields) < MIN_ROW_FIELDS:
        return split_line(SPACE.join(fields), SPACE)
    return fields


def count_filled(fields: list[str]) -> int:
    """Return the number of fields that are not empty."""
    return len(fields) - fields.count("")


def filled_width(fields: list[str]) -> int:
    """Return the number of fields up to the last that is not empty."""
    width = len(fields)
    while width and not fields[width - 1]:
        width -= 1
    return width


def starts_remark(first_field: str) -> bool:
    """Tell whether a line that starts with this field is a comment, or a setting for a genome browser."""
    if first_field.startswith("#"):
        return not _FORMULA_ERROR.fullmatch(first_field)
    first_word = first_field.partition(" ")[0]
    return first_word.casefold() in ("track", "browser")
