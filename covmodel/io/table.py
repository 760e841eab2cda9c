"""A delimited table as people save it: find its header, and cut its lines into cells."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress

import numpy as np
import pyarrow as pa
import pyarrow.csv

from covmodel.errors import InputError
from covmodel.io.text import Chunk, FilePath, TextFile

DELIMITERS = "\t,;|"
MAX_TITLE_LINES = 1000
MAX_CELL_LINES = 100
_FORMULA_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")  # a spreadsheet's, which must not pass for a comment
LineTest = Callable[[list[str]], bool]
Types = Mapping[int, pa.DataType]


def split_line(line: str, delimiter: str) -> list[str]:
    """Cells without their padding. Quotes that are not valid CSV quoting belong to the text."""
    cells = line.split(delimiter)
    if '"' in line:
        with suppress(csv.Error):
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True))
    return [cell.strip() for cell in cells]


def _split_loosely(line: str, delimiter: str) -> list[str]:
    """BED and PED may have spaces between their fields."""
    cells = split_line(line, delimiter)
    return cells if delimiter != "\t" or sum(map(bool, cells)) >= 3 else " ".join(cells).split()


def _is_remark(first_cell: str) -> bool:
    if first_cell[:1] == "#":
        return not _FORMULA_ERROR.fullmatch(first_cell)
    return first_cell.partition(" ")[0].casefold() in ("track", "browser")


@contextmanager
def open_table(path: FilePath, is_header: LineTest, expected: str, is_row: LineTest | None = None) -> Iterator["Table"]:
    """`expected` names the header's columns, for the message. `is_row` knows the rows of formats that have none."""
    with closing(TextFile(path)) as file:
        yield Table(file, is_header, expected, is_row)


class Table:
    """Cells come as Arrow tables whose columns are named by their index: "0", "1" and so on."""

    def __init__(self, file: TextFile, is_header: LineTest, expected: str, is_row: LineTest | None) -> None:
        self.file = file
        self.preamble: list[str] = []  # the lines above the header, but for a SAM header's many @SQ
        self.has_header = True
        self.has_dictionary = False  # whether there are @SQ lines
        self._any_length = False
        self.header_line, self.delimiter, self.first_cells, self.chunks = self._find_start(is_header, expected, is_row)
        self.names = self.first_cells
        if not self.has_header:
            self.names = [f"column {index + 1}" if cell else "" for index, cell in enumerate(self.first_cells)]
        named = [index for index, name in enumerate(self.names) if name]
        self._first, self._width = named[0], named[-1] + 1
        if not self.has_header:
            self.names[: self._width] = [f"column {index + 1}" for index in range(self._width)]
        # Columns before the first name hold row labels, as R and pandas write them. Other unnamed ones must be empty.
        self._unnamed = {index for index in range(named[0], len(self.names)) if not self.names[index]}

    def allow_ragged_rows(self, width: int) -> None:
        """Rows may be of any length, and come with at least `width` cells."""
        self._any_length, self._width, self._unnamed = True, max(self._width, width), set()
        self.names = [f"column {index + 1}" for index in range(max(self._width, len(self.names)))]

    def cells(self, chunk: Chunk, *attempts: Types) -> tuple[pa.Table, np.ndarray]:
        """The chunk's cells, and the line of each row. Columns have the first types that fit, or else are text."""
        for types in (*attempts, {}):
            if (cells := self.plain_cells(chunk, types, range(len(self.first_cells)))) is not None:
                for index in range(len(self.first_cells), self._width):
                    cells = cells.append_column(str(index), pa.nulls(len(cells)))
                return cells, np.arange(chunk.first_line, chunk.first_line + chunk.n_lines)
        rows = dict(self.rows(chunk))
        columns = {str(i): pa.array([row[i] for row in rows.values()], pa.string()) for i in range(self._width)}
        return pa.table(columns), np.array(list(rows), dtype=np.int64)

    def plain_cells(self, chunk: Chunk, types: Types, columns: Sequence[int]) -> pa.Table | None:
        """The quick way, for a chunk that has only `columns`. None unless each line is a row that fits the types."""
        data, null, text = chunk.data, pa.null(), pa.string()
        if types and _may_be_hexadecimal(data):
            return None  # Arrow would read 0x10 as 16
        named = {str(index): types.get(index, null if index in self._unnamed else text) for index in columns}
        try:
            cells = pyarrow.csv.read_csv(
                pa.py_buffer(data),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=list(named)),
                pyarrow.csv.ParseOptions(delimiter=self.delimiter),
                pyarrow.csv.ConvertOptions(column_types=named, null_values=[""]),
            )
        except pa.ArrowInvalid:
            return None
        leading = cells.column(0 if self._first not in columns else str(self._first)).unique().to_pylist()
        # Else there are empty rows, comments or a stray quote, which only the slow way gets right.
        return cells if len(cells) == chunk.n_lines and all(map(_starts_row, leading)) else None

    def rows(
        self, chunk: Chunk, is_remark: Callable[[list[str]], bool] | None = None
    ) -> Iterator[tuple[int, list[str]]]:
        """The slow way: each row with its line."""
        for line, text in self._lines(chunk):
            row = self._split(text)
            if not any(row) or (is_remark(row) if is_remark else _is_remark(row[0])):
                continue
            if self._any_length:
                row = (row + [""] * self._width)[: self._width]
            if len(row) < self._width or any(row[self._width :]):
                raise self._ragged(line, row)
            if stray := [index for index in self._unnamed if index < self._width and row[index]]:
                raise self.file.error(
                    line, f"column {min(stray) + 1} holds a value, but has no name in the header. Name it or remove it."
                )
            yield line, row

    def records(self) -> Iterator[tuple[int, list[str]]]:
        """Each row of a small, typed-in table with its line. Rows may be short, and quoted cells may span lines."""
        lines = [text for chunk in self.chunks for _, text in self._lines(chunk)]
        index = 0
        while index < len(lines):
            reader = csv.reader(lines[index : index + MAX_CELL_LINES], delimiter=self.delimiter, strict=True)
            span = 1
            with suppress(csv.Error):
                next(reader)
                span = reader.line_num
            row = self._split(" ".join(lines[index : index + span]))
            line, index = self.header_line + 1 + index, index + span
            if self.has_header and any(row[len(self.names) :]):
                raise self._ragged(line, row)
            if any(row):
                yield line, row + [""] * (len(self.names) - len(row))

    def _split(self, text: str) -> list[str]:
        return (split_line if self.has_header else _split_loosely)(text, self.delimiter)

    def _lines(self, chunk: Chunk) -> Iterator[tuple[int, str]]:
        for line, data in enumerate(chunk.data.split(b"\n")[:-1], chunk.first_line):
            yield line, self.file.decode(data, line)

    def _ragged(self, line: int, row: list[str]) -> InputError:
        return self.file.error(
            line,
            f"the row has {len(row):,} columns, but the {'header names' if self.has_header else 'first has'} "
            f"{self._width:,}. Give each row one cell for each column, and check that the file is complete.",
        )

    def _find_start(
        self, is_header: LineTest, expected: str, is_row: LineTest | None
    ) -> tuple[int, str, list[str], Iterator[Chunk]]:
        """The line above the rows, the delimiter, the cells of the header or else the first row, and the chunks."""
        chunks = self.file.chunks()
        titles: list[tuple[int, str]] = []
        for chunk in chunks:
            stream = io.BytesIO(chunk.data)
            for line, data in enumerate(stream, chunk.first_line):
                if data.startswith((b"@SQ", b'"@SQ')):
                    self.has_dictionary = True
                    continue
                if not (text := self.file.decode(data, line).rstrip("\n")).strip():
                    continue
                splits = {delimiter: split_line(text, delimiter) for delimiter in DELIMITERS}
                remark = text.lstrip('"').startswith("@") or _is_remark(splits["\t"][0].lstrip('"'))
                found = [(delimiter, cells) for delimiter, cells in splits.items() if is_header(cells)]
                if not found and is_row and not remark:
                    loose = {delimiter: _split_loosely(text, delimiter) for delimiter in DELIMITERS}
                    found = [(delimiter, cells) for delimiter, cells in loose.items() if is_row(cells)]
                    self.has_header = not found
                if found:
                    first_line = line + self.has_header
                    data = stream.read() if self.has_header else data + stream.read()
                    rest = Chunk(data, first_line, chunk.first_line + chunk.n_lines - first_line)
                    return first_line - 1, *found[0], itertools.chain([rest] if rest.n_lines else [], chunks)
                if not remark and max(sum(map(bool, cells)) for cells in splits.values()) >= 3:
                    is_row = None  # this may be a header with unknown names, and then the rows' meaning is unknown
                self.preamble.append(text)
                titles.append((line, text[:60]))
                if len(titles) > MAX_TITLE_LINES:
                    raise self._no_header(titles, expected)
        raise self._no_header(titles, expected)

    def _no_header(self, titles: list[tuple[int, str]], expected: str) -> InputError:
        line, found = (titles[0][0], f"begins with {titles[0][1]!r}") if titles else (1, "is empty")
        return self.file.error(
            line,
            f"there is no header; the file {found}. "
            f"Start the table with a row that names {expected}, separated by tabs, commas or semicolons.",
        )


def _may_be_hexadecimal(data: bytes) -> bool:
    codes = np.frombuffer(data, np.uint8)
    return bool((((codes[1:] | 0x20) == ord("x")) & (codes[:-1] == ord("0"))).any())


def _starts_row(cell: object) -> bool:
    return cell is not None and bool(text := str(cell).strip()) and not _is_remark(text)
