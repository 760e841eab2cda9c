"""The cells of a small file that people keep by hand: delimited text, or the worksheets of an .xlsx workbook."""

import csv
import datetime
import gzip
import hashlib
import io
import os
import re
import warnings
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

from covmodel.errors import InputError
from covmodel.io.text import GZIP_MAGIC, FilePath

SPACES = " "  # as a delimiter, any run of spaces and tabs
DELIMITERS = ("\t", ",", ";", "|", SPACES)  # the likelier come first
ZIP_MAGIC = b"PK\x03\x04"  # a workbook is a zip archive
MAX_BYTES = 256 * 2**20  # by judgement: room for a sheet of a million samples
MAX_CELL_LINES = 100  # by judgement: a quote that stays open for longer is a stray one, and not a long note
_COMMENT = re.compile(r"#(?!\d+$|N/A$|[A-Z/0]+[!?]$)")  # but neither a row's number nor a spreadsheet's error


@dataclass(frozen=True)
class Row:
    """A row with something in it. Its cells have no padding, and no line breaks."""

    line: int  # its number in the file or worksheet, from 1
    cells: list[str]
    typed: tuple[str, ...] = ()  # the lines of text that it was cut from

    @property
    def filled(self) -> list[str]:
        """The cells that are not blank."""
        return [cell for cell in self.cells if cell]

    @property
    def width(self) -> int:
        """The number of cells up to the last that is not blank."""
        return max(index for index, cell in enumerate(self.cells) if cell) + 1

    @property
    def is_comment(self) -> bool:
        """Whether it starts with `#`."""
        return bool(_COMMENT.match(self.cells[0]))

    @property
    def is_quoted(self) -> bool:
        """Whether its first cell was typed in quotes."""
        return bool(self.typed) and self.typed[0].startswith('"')


@dataclass(frozen=True)
class DelimitedText:
    """A text file, as it reads with one delimiter."""

    lines: list[str]
    delimiter: str

    def __iter__(self) -> Iterator[Row]:
        index = 0
        while index < len(self.lines):
            cells, n_lines = self._record(index)
            cells = [cell.strip() for cell in cells]
            if any(cells):
                yield Row(line=index + 1, cells=cells, typed=tuple(self.lines[index : index + n_lines]))
            index += n_lines

    def _record(self, index: int) -> tuple[list[str], int]:
        """Return the cells of the record that starts on a line, and how many lines it takes."""
        first = self.lines[index]
        if '"' not in first:
            return first.split(None if self.delimiter == SPACES else self.delimiter), 1
        # The spaces stand for the line breaks within a cell.
        lines = (self._tidied(line) for line in self.lines[index : index + MAX_CELL_LINES])
        spaced = (line if number == 0 else f" {line}" for number, line in enumerate(lines))
        reader = csv.reader(spaced, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        try:
            return next(reader), reader.line_num
        except csv.Error:
            # Quotes that are not valid CSV, as in `5" tube`, belong to the text.
            return [cell.strip().strip('"') for cell in first.split(self.delimiter)], 1

    def _tidied(self, line: str) -> str:
        return line.replace("\t", " ").strip() if self.delimiter == SPACES else line.rstrip(" ")


@dataclass(frozen=True)
class Worksheet:
    """One worksheet of a workbook."""

    name: str
    rows: list[Row]

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)


Grid = DelimitedText | Worksheet


def read_grids(path: FilePath) -> tuple[list[Grid], str]:
    """Return the grids in which a file's table may lie, and its SHA-256. It is read once, and so may be a pipe."""
    name = os.fspath(path)
    try:
        with open(name, "rb") as file:
            stored = file.read(MAX_BYTES + 1)
        content = gzip.GzipFile(fileobj=io.BytesIO(stored)).read(MAX_BYTES + 1) if stored[:2] == GZIP_MAGIC else stored
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{name}: the gzip data is truncated or corrupt. Copy or make the file again.") from None
    except OSError as error:
        raise InputError(f"{name}: cannot be opened ({error.strerror}). Give a readable file.") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{name}: the file is past the limit of {MAX_BYTES:,} bytes. Check that it is the right one.")
    grids = _worksheets(content, name) if content.startswith(ZIP_MAGIC) else _texts(content, name)
    return grids, hashlib.sha256(stored).hexdigest()


def _texts(content: bytes, name: str) -> list[Grid]:
    """Return a text as it reads with each delimiter."""
    advice = "Save the table as .xlsx, or as CSV or TSV in UTF-8."
    if b"\0" in content:
        raise InputError(f"{name}: this is a binary or UTF-16 file, not UTF-8 text. {advice}")
    lines = []
    for number, line in enumerate(content.splitlines(), 1):
        try:
            lines.append(line.decode().removeprefix("\N{BYTE ORDER MARK}"))  # files that were joined have several
        except UnicodeDecodeError:
            raise InputError(f"{name}, line {number}: this is not UTF-8 text. {advice}") from None
    return [DelimitedText(lines=lines, delimiter=delimiter) for delimiter in DELIMITERS]


def _worksheets(content: bytes, name: str) -> list[Grid]:
    """Return a workbook's visible worksheets, with the values of their formulas."""
    import openpyxl  # it is slow to import

    sheets: list[Grid] = []
    try:
        # It warns of styles and extensions that it would lose in saving the workbook.
        with warnings.catch_warnings(action="ignore"):
            for sheet in openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # some programs record too small a size
                    texts = ([_as_text(value) for value in values] for values in sheet.values)
                    rows = [Row(line=line, cells=cells) for line, cells in enumerate(texts, 1) if any(cells)]
                    sheets.append(Worksheet(name=sheet.title, rows=rows))
    except Exception as error:  # openpyxl passes on whatever the zip and XML parsers raise
        raise InputError(f"{name}: this is not a whole .xlsx workbook ({error}). Save it as .xlsx or CSV.") from None
    return sheets


def _as_text(value: object) -> str:
    """Return a worksheet's value as it would be typed."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else " ".join(str(value).splitlines()).strip()
