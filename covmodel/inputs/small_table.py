"""A small table as people save it: a sample sheet, a PED file, a gene list or a table of known events."""

import os
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from covmodel.core import limits
from covmodel.core.display import listed
from covmodel.errors import InputError
from covmodel.io.grids import SPACES, DelimitedText, Grid, Row, Worksheet, read_grids
from covmodel.io.text import FilePath

TOP_ROWS = 200  # among which the header is sought. By judgement: more than any titles and comments take.
QUOTED_CHARACTERS = 60  # of a row, in a message. By judgement: enough to know it by.
MIN_SPACED_COLUMNS = 4  # by judgement: in fewer, a name with spaces could pass for a whole row
BLANKS = ("", "na", "n/a", "#n/a", "<na>", "nan", "none", "null", "unknown", "?", ".", "-")  # in lower case

ColumnFinder = Callable[[list[str]], dict[str, int]]  # gives the meanings of a header's cells, or none for other rows
RowTest = Callable[[list[str]], bool]


@dataclass(frozen=True)
class SmallTable:
    """A table that has been read.

    Attributes
    ----------
    path, checksum
        The file, and its SHA-256.
    headings, columns
        The header's cells, and the column of each meaning that was found in them. Both are empty without a header.
    rows
        The rows, with a cell for each heading. One that starts with `#` is kept unless it is plainly a remark.
    above
        The titles, comments and whatever else lies above the table.
    notes
        What the user should know of parts of the file that were not read.
    """

    path: str
    checksum: str
    headings: list[str]
    columns: dict[str, int]
    rows: list[Row]
    above: list[Row]
    notes: list[str]

    def cell(self, row: Row, meaning: str) -> str:
        """Return a row's cell in the column with some meaning. It is empty if there is no such column."""
        return row.cells[self.columns[meaning]] if meaning in self.columns else ""

    def error(self, row: Row, message: str) -> InputError:
        """Return an error that names this file and a row of it."""
        return InputError(f"{self.path}, line {row.line}: {message}")


@dataclass(frozen=True)
class _Start:
    """Where a table may start in a grid."""

    grid: Grid
    line: int
    header: Row | None
    n_known: int  # how many of the header's cells have a meaning
    has_row_names: bool = False

    @property
    def rank(self) -> tuple[int, bool, int, bool]:
        """The higher, the likelier it is to be the table's start. A lone cell is more often a title."""
        if self.header is None:
            return 0, False, 0, False
        return self.n_known, len(self.header.filled) > 1, -self.line, self.has_row_names


def read_small_table(
    path: FilePath, find_columns: ColumnFinder, expected: str, is_row: RowTest | None = None
) -> SmallTable:
    """Read a text file or a workbook, which may be a pipe.

    Parameters
    ----------
    path
        The file.
    find_columns
        Returns the column of each meaning if some cells are a header, and else nothing.
    expected
        Says which columns a header must name, for the message if there is none.
    is_row
        Tells whether some cells are a row, in a format that needs no header.
    """
    name = os.fspath(path)
    grids, checksum = read_grids(path)
    starts = [start for grid in grids if (start := _find_start(grid, find_columns, is_row))]
    if not starts:
        raise _no_header(name, grids, expected)
    start = max(starts, key=lambda start: start.rank)
    rows = list(start.grid)
    table = SmallTable(
        path=name,
        checksum=checksum,
        headings=[],
        columns={},
        rows=[row for row in rows if row.line >= start.line and not _is_remark(row)],
        above=[row for row in rows if row.line < start.line],
        notes=_other_worksheets(name, start, starts),
    )
    if start.header is None:
        return table
    return _under_header(table, start.header, start.grid, find_columns)


def heading_key(heading: str) -> str:
    """Return a heading in lower case, with nothing but its letters and digits."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", heading).casefold())


def columns_named(cells: list[str], synonyms: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """Return the column for each meaning that some cell names. Of its synonyms, the one listed earlier is used."""
    keys = [heading_key(cell) for cell in cells]
    columns = {}
    for meaning, names in synonyms.items():
        if present := [name for name in names if name in keys]:
            columns[meaning] = keys.index(present[0])
    return columns


def parse_position(text: str) -> int | None:
    """Return a position in whole bases, or None if the text is not one. `1.23E+08` is not, as it was rounded."""
    if re.fullmatch(r"\d{1,3}([,'\s]\d{3})+", text):
        text = re.sub(r"\D", "", text)
    # Pandas may write 100.0, and R writes 1e+05 where that is exact.
    if not re.fullmatch(r"\d+(\.0)?|\d(\.\d+)?e\+\d\d", text):
        return None
    position = float(text)
    return int(position) if position.is_integer() and position <= limits.MAX_POSITION else None


def quoted(row: Row) -> str:
    """Return the start of a row, for a message."""
    return repr(" ".join(row.filled)[:QUOTED_CHARACTERS])


def _find_start(grid: Grid, find_columns: ColumnFinder, is_row: RowTest | None) -> _Start | None:
    """Return a grid's likeliest header, or else its first row, or None if it has neither."""
    top = list(islice(grid, TOP_ROWS))
    starts = []
    for index, row in enumerate(top):
        if not (n_known := len(find_columns(row.cells))):
            continue
        below = [later for later in top[index + 1 :] if not later.is_comment]
        header = _without_comment_sign(row, below)
        has_row_names = _have_row_names(header, below)
        if _fits(header, n_known, below, grid) or (has_row_names and not header.is_comment):
            starts.append(_Start(grid=grid, line=row.line, header=header, n_known=n_known, has_row_names=has_row_names))
    if starts:
        return max(starts, key=lambda start: start.rank)
    first = next((row for row in top if is_row and not row.is_comment and is_row(row.cells)), None)
    return _Start(grid=grid, line=first.line, header=None, n_known=0) if first else None


def _without_comment_sign(header: Row, below: list[Row]) -> Row:
    """Return a header without a `#` that stands alone before it, unless that heads a column of its own."""
    if header.cells[0] != "#" or any(len(row.cells) >= header.width for row in below):
        return header
    return replace(header, cells=[f"#{header.cells[1]}", *header.cells[2:]])


def _fits(header: Row, n_known: int, below: list[Row], grid: Grid) -> bool:
    """Tell whether a line heads the rows below it. A sentence or a comment can hold the same words by chance."""
    if _is_spaced(grid):
        has_headings = n_known > 1 or header.is_quoted
        return has_headings and bool(below) and below[0].width == header.width
    if header.is_comment and below:
        return len(below[0].cells) >= min(header.width, 2) and below[0].width <= len(header.cells)
    return True


def _have_row_names(header: Row, rows: list[Row]) -> bool:
    """Tell whether each row starts with a name that has no heading, as R's write.table gives it."""
    n_cells = len(header.cells) + 1
    if any(len(row.cells) != n_cells for row in rows) or not any(row.cells[-1] for row in rows):
        return False
    are_quoted = header.is_quoted and all(row.is_quoted for row in rows)
    are_numbers = all(re.fullmatch(r"[1-9]\d*", row.cells[0]) for row in rows)
    are_copies = all(row.cells[0] in row.cells[1:] for row in rows)
    return are_quoted or are_numbers or are_copies


def _is_spaced(grid: Grid) -> bool:
    return isinstance(grid, DelimitedText) and grid.delimiter == SPACES


def _is_remark(row: Row) -> bool:
    """Tell whether a row is a comment, and cannot be one whose first cell just starts with `#`."""
    return row.is_comment and (len(row.filled) == 1 or row.cells[0].split()[0].strip("#") == "")


def _under_header(table: SmallTable, header: Row, grid: Grid, find_columns: ColumnFinder) -> SmallTable:
    """Return a table with its headings, and with each row's cells under the right ones."""
    # Files that were joined repeat their header.
    rows = [row for row in table.rows if row.line > header.line and row.cells != header.cells]
    headings = header.cells
    if _have_row_names(header, [row for row in rows if not row.is_comment]):
        headings = ["", *headings]
    table = replace(table, headings=headings, columns=find_columns(headings))
    rows = [row for row in rows if not (row.is_comment and row.width > len(headings))]
    table = replace(table, rows=[_aligned(table, row, grid) for row in rows])
    _require_distinct_headings(table, header)
    return table


def _aligned(table: SmallTable, row: Row, grid: Grid) -> Row:
    """Return a row with one cell for each heading, or refuse it if it is not clear which cell is which."""
    n_headings = len(table.headings)
    n_cells = len(row.cells)
    if isinstance(grid, DelimitedText):
        if len(row.typed) > 1 and all(line.count(grid.delimiter) + 1 == n_headings for line in row.typed):
            raise table.error(row, "a quote opens here, and takes in the next row. Remove it, or the line break.")
        words = row.typed[0].split()
        if grid.delimiter == "\t" and n_cells < n_headings == len(words) >= MIN_SPACED_COLUMNS:
            return replace(row, cells=words)  # it was typed with spaces for tabs
        lacks_cells = _is_spaced(grid) and n_cells < n_headings and not row.is_comment
        if lacks_cells or any(row.cells[n_headings:]):
            raise table.error(
                row,
                f"the row has {row.width:,} columns, but the header names {n_headings:,}. "
                "Give each column a heading and each row one cell for it, and put quotes around text with separators.",
            )
    return row if n_cells >= n_headings else replace(row, cells=row.cells + [""] * (n_headings - n_cells))


def _require_distinct_headings(table: SmallTable, header: Row) -> None:
    """Refuse a table in which a column that is used has the same heading as another that says something else."""
    keys = [heading_key(heading) for heading in table.headings]
    for column in table.columns.values():
        for other, key in enumerate(keys):
            is_namesake = other != column and key == keys[column]
            if is_namesake and any(row.cells[other] not in ("", row.cells[column]) for row in table.rows):
                raise table.error(header, f"two columns have the heading {table.headings[column]!r}. Keep one.")


def _other_worksheets(path: str, chosen: _Start, starts: list[_Start]) -> list[str]:
    """Return a note on other worksheets that may hold such a table. Refuse a workbook if one is as likely to."""
    if not isinstance(chosen.grid, Worksheet) or len(starts) == 1:
        return []
    names = listed(repr(start.grid.name) for start in starts if isinstance(start.grid, Worksheet))
    if sum(start.n_known == chosen.n_known for start in starts) > 1:
        raise InputError(f"{path}: several worksheets hold such a table ({names}). Put all rows on one of them.")
    return [f"Of the worksheets {names}, only {chosen.grid.name!r} was read."]


def _no_header(path: str, grids: list[Grid], expected: str) -> InputError:
    first = next((row for grid in grids for row in grid), None)
    found = f"begins with {quoted(first)}" if first else "is empty"
    return InputError(
        f"{path}, line {first.line if first else 1}: there is no header; the file {found}. "
        f"Start the table with a row that names {expected}."
    )
