"""A delimited table as people save it: find its header, and cut its lines into cells."""

import csv
import io
import itertools
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress

import numpy as np
import pyarrow as pa
import pyarrow.csv

from covmodel.errors import InputError
from covmodel.io.text import Chunk, FilePath, TextFile

DELIMITERS = "\t,;|"
MAX_TITLE_LINES = 100
MAX_CELL_LINES = 100
IsHeader = Callable[[list[str]], bool]


def split_line(line: str, delimiter: str) -> list[str]:
    """Cells without their padding. Quotes that are not valid CSV quoting belong to the text."""
    cells = line.split(delimiter)
    if '"' in line:
        with suppress(csv.Error):
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True))
    return [cell.strip() for cell in cells]


@contextmanager
def open_table(path: FilePath, is_header: IsHeader, expected: str) -> Iterator["Table"]:
    """`expected` names the header's columns, for the message when there is none."""
    with closing(TextFile(path)) as file:
        yield Table(file, is_header, expected)


class Table:
    def __init__(self, file: TextFile, is_header: IsHeader, expected: str) -> None:
        self.file = file
        self.header_line, self.delimiter, self.names, self.chunks = _find_header(file, is_header, expected)
        named = [index for index, name in enumerate(self.names) if name]
        self._width = named[-1] + 1
        # Columns before the first name hold row labels, as R and pandas write them. Other unnamed ones must be empty.
        self._unnamed = {index for index in range(named[0], len(self.names)) if not self.names[index]}
        self._first = named[0]

    def cells(self, chunk: Chunk, integers: Collection[int] = ()) -> tuple[pa.Table, np.ndarray]:
        """The chunk's cells, and the line of each row. Columns are text, or int32 if all of `integers` allow it."""
        if b"x" in chunk.data and b"0x" in chunk.data:  # the first search is the quick one
            integers = ()  # Arrow would read 0x10 as 16
        for typed in (integers, ()) if integers else ((),):
            with suppress(pa.ArrowInvalid):
                cells = self._parse(chunk, set(typed))
                # Else there are empty rows, comments or a stray quote, which only the slow way gets right.
                if len(cells) == chunk.n_lines and all(map(_starts_row, cells[self._first].unique().to_pylist())):
                    return cells, np.arange(chunk.first_line, chunk.first_line + chunk.n_lines)
        rows = dict(self._rows(chunk))
        columns = [pa.array([row[index] for row in rows.values()], pa.string()) for index in range(self._width)]
        return pa.table(columns, names=self.names[: self._width]), np.array(list(rows), dtype=np.int64)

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
            row = split_line(" ".join(lines[index : index + span]), self.delimiter)
            line, index = self.header_line + 1 + index, index + span
            if any(row[len(self.names) :]):
                raise self._ragged(line, row)
            if any(row):
                yield line, row + [""] * (len(self.names) - len(row))

    def _parse(self, chunk: Chunk, integers: set[int]) -> pa.Table:
        integer, null, text = pa.int32(), pa.null(), pa.string()
        types = {
            str(index): integer if index in integers else null if index in self._unnamed else text
            for index in range(len(self.names))
        }
        return pyarrow.csv.read_csv(
            pa.py_buffer(chunk.data),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(chunk.data) + 1, column_names=list(types)),
            pyarrow.csv.ParseOptions(delimiter=self.delimiter),
            pyarrow.csv.ConvertOptions(column_types=types, null_values=[""]),
        )

    def _lines(self, chunk: Chunk) -> Iterator[tuple[int, str]]:
        for line, data in enumerate(chunk.data.split(b"\n")[:-1], chunk.first_line):
            yield line, self.file.decode(data, line)

    def _rows(self, chunk: Chunk) -> Iterator[tuple[int, list[str]]]:
        for line, text in self._lines(chunk):
            row = split_line(text, self.delimiter)
            if not any(row) or row[0].startswith("#"):
                continue
            if len(row) < self._width or any(row[self._width :]):
                raise self._ragged(line, row)
            if stray := [index for index in self._unnamed if index < self._width and row[index]]:
                raise self.file.error(
                    line, f"column {min(stray) + 1} holds a value, but has no name in the header. Name it or remove it."
                )
            yield line, row

    def _ragged(self, line: int, row: list[str]) -> InputError:
        return self.file.error(
            line,
            f"the row has {len(row):,} columns, but the header names {self._width:,}. "
            "Give each row one cell for each column, and check that the file is complete.",
        )


def _starts_row(cell: object) -> bool:
    return cell is not None and str(cell).strip()[:1] not in ("", "#")


def _find_header(file: TextFile, is_header: IsHeader, expected: str) -> tuple[int, str, list[str], Iterator[Chunk]]:
    """The header's line, delimiter and names, and the chunks below it."""
    chunks = file.chunks()
    titles: list[tuple[int, str]] = []
    for chunk in chunks:
        stream = io.BytesIO(chunk.data)
        for line, data in enumerate(stream, chunk.first_line):
            if data.startswith(b"@") or not (text := file.decode(data, line).rstrip("\n")).strip():
                continue
            for delimiter in DELIMITERS:
                if is_header(names := split_line(text, delimiter)):
                    rest = Chunk(stream.read(), line + 1, chunk.first_line + chunk.n_lines - line - 1)
                    return line, delimiter, names, itertools.chain([rest] if rest.n_lines else [], chunks)
            titles.append((line, text[:60]))
            if len(titles) > MAX_TITLE_LINES:
                break
        if len(titles) > MAX_TITLE_LINES:
            break
    line, found = (titles[0][0], f"begins with {titles[0][1]!r}") if titles else (1, "is empty")
    raise file.error(
        line,
        f"there is no header; the file {found}. "
        f"Start the table with a row that names {expected}, separated by tabs, commas or semicolons.",
    )
