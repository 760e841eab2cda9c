"""A delimited table as people save it, read in chunks of rows.

There are two ways to read a chunk. Arrow's parser is quick, but is trusted only where every line is a plain row.
Python reads any other chunk line by line, and can say what is wrong with a line.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from covmodel.errors import InputError
from covmodel.io.fields import starts_remark
from covmodel.io.table_start import LineTest, StartTests, TableStart, find_start
from covmodel.io.text import Chunk, FilePath, TextFile, decode_line, line_error

LOWER_CASE_BIT = 0x20  # of a letter in ASCII

Types = Mapping[int, pa.DataType]  # by the column's index


@contextmanager
def open_table(
    path: FilePath,
    is_header: LineTest,
    expected: str,
    is_row: LineTest | None = None,
    is_labelled_row: LineTest = lambda _: False,
) -> Iterator["Table"]:
    """Open a table, and find its header.

    Parameters
    ----------
    path
        A text file, plain or gzipped.
    is_header
        Tells whether a line's fields are the header's.
    expected
        Says which columns a header must name, for the message if there is none.
    is_row
        Tells whether a line's fields are a row, in a format that needs no header.
    is_labelled_row
        Tells whether a line's fields are a row that says what it is about, so that its header may have any names.
    """
    tests = StartTests(is_header=is_header, is_row=is_row, is_labelled_row=is_labelled_row)
    with closing(TextFile(path)) as file:
        yield Table(file, find_start(file, tests, expected))


class Table:
    """An open table, whose rows are still to be read from `chunks`.

    Fields come as Arrow tables whose columns are named by their index: "0", "1" and so on. `names` holds the header's
    names, or else "column 1", "column 2" and so on. `TableStart` describes the other attributes.
    """

    def __init__(self, file: TextFile, start: TableStart) -> None:
        self.file = file
        self.path = file.path
        self.has_header = start.first.is_header
        self.delimiter = start.first.delimiter
        self.first_cells = start.first.fields
        self.header_line = start.header_line
        self.preamble = start.preamble
        self.has_dictionary = start.has_dictionary
        self.chunks = start.chunks
        self.first_rows = start.first_rows
        self._split = start.first.split_row

        filled = [index for index, field in enumerate(start.first.fields) if field]
        self._first_named = filled[0]
        self._width = filled[-1] + 1  # the number of fields that a row must have
        self._allows_ragged_rows = False
        self.names = start.first.fields
        if not self.has_header:
            self.names = _numbered_names(self._width) + start.first.fields[self._width :]
        # Columns before the first name hold row labels, as R and pandas write them. Other unnamed ones must be empty.
        self._unnamed = {index for index in range(self._first_named, len(self.names)) if not self.names[index]}

    def __getstate__(self) -> dict[str, Any]:
        """Leave the open file behind. A table that is sent to a worker only parses the chunks that it is given."""
        return {name: value for name, value in vars(self).items() if name not in ("file", "chunks")}

    def allow_ragged_rows(self, width: int) -> None:
        """Accept rows of any length from here on, and pad them to at least `width` fields."""
        self._allows_ragged_rows = True
        self._width = max(self._width, width)
        self._unnamed = set()
        self.names = _numbered_names(max(self._width, len(self.names)))

    def cells(self, chunk: Chunk, *attempts: Types) -> tuple[pa.Table, np.ndarray]:
        """Return a chunk's fields, and each row's line number.

        The columns have the types of the first of `attempts` that fits. If none does, all are text.
        """
        n_columns = len(self.first_cells)
        for types in (*attempts, {}):
            fields = self.plain_cells(chunk, types, range(n_columns))
            if fields is not None:
                for index in range(n_columns, self._width):
                    fields = fields.append_column(str(index), pa.nulls(len(fields)))
                return fields, np.arange(chunk.first_line, chunk.first_line + chunk.n_lines)

        row_by_line = dict(self.rows(chunk))
        columns = {}
        for index in range(self._width):
            columns[str(index)] = pa.array([row[index] for row in row_by_line.values()], pa.string())
        return pa.table(columns), np.array(list(row_by_line), dtype=np.int64)

    def plain_cells(self, chunk: Chunk, types: Types, columns: Sequence[int]) -> pa.Table | None:
        """Parse with Arrow a chunk that holds only `columns`. Return None unless each line is a row of these types."""
        if types and _may_be_hexadecimal(chunk.data):
            return None  # Arrow would read 0x10 as 16
        column_types = {}
        for index in columns:
            default = pa.null() if index in self._unnamed else pa.string()
            column_types[str(index)] = types.get(index, default)
        try:
            fields = pyarrow.csv.read_csv(
                pa.py_buffer(chunk.data),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(chunk.data) + 1, column_names=list(column_types)
                ),
                pyarrow.csv.ParseOptions(delimiter=self.delimiter),
                pyarrow.csv.ConvertOptions(column_types=column_types, null_values=[""]),
            )
        except pa.ArrowInvalid:
            return None
        # Only `rows` gets empty rows, comments and stray quotes right.
        if len(fields) != chunk.n_lines:
            return None
        leading = fields.column(str(self._first_named) if self._first_named in columns else 0)
        if not all(_starts_row(value) for value in leading.unique().to_pylist()):
            return None
        return fields

    def rows(self, chunk: Chunk, is_remark: LineTest | None = None) -> Iterator[tuple[int, list[str]]]:
        """Yield the line number and the fields of each row of a chunk. `is_remark` replaces the test for comments."""
        is_remark = is_remark or _is_remark
        for line, text in self._lines(chunk):
            row = self._split(text)
            if not any(row) or is_remark(row):
                continue
            if self._allows_ragged_rows:
                row = _padded(row, self._width)[: self._width]
            if len(row) < self._width or any(row[self._width :]):
                raise self._wrong_length(line, row)
            stray = [index for index in self._unnamed if index < self._width and row[index]]
            if stray:
                raise line_error(
                    self.path,
                    line,
                    f"column {min(stray) + 1} holds a value, but has no name in the header. Name it or remove it.",
                )
            yield line, row

    def _lines(self, chunk: Chunk) -> Iterator[tuple[int, str]]:
        """Yield the number and the text of each line."""
        for line, data in enumerate(chunk.data.split(b"\n")[:-1], chunk.first_line):
            yield line, decode_line(self.path, data, line)

    def _wrong_length(self, line: int, row: list[str]) -> InputError:
        standard = "the header names" if self.has_header else "the first has"
        return line_error(
            self.path,
            line,
            f"the row has {len(row):,} columns, but {standard} {self._width:,}. "
            "Give each row one cell for each column, and check that the file is complete.",
        )


def _numbered_names(n_columns: int) -> list[str]:
    return [f"column {index + 1}" for index in range(n_columns)]


def _padded(row: list[str], width: int) -> list[str]:
    return row + [""] * (width - len(row))


def _is_remark(row: list[str]) -> bool:
    return starts_remark(row[0])


def _may_be_hexadecimal(data: bytes) -> bool:
    """Tell whether some bytes hold `0x` or `0X`."""
    if b"x" not in data and b"X" not in data:
        return False
    codes = np.frombuffer(data, np.uint8)
    is_zero = codes[:-1] == ord("0")
    is_before_x = (codes[1:] | LOWER_CASE_BIT) == ord("x")
    return bool((is_zero & is_before_x).any())


def _starts_row(value: object) -> bool:
    """Tell whether a line with this leading value is a row, and neither empty nor a remark."""
    if value is None:
        return False
    text = str(value).strip()
    return bool(text) and not starts_remark(text)
