"""Find where a table starts, below any titles, comments or SAM header, and which delimiter it has."""

import io
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from covmodel.errors import InputError
from covmodel.io.fields import (
    MIN_ROW_FIELDS,
    SPACE,
    count_filled,
    filled_width,
    split_line,
    split_loosely,
    starts_remark,
)
from covmodel.io.text import Chunk, TextFile, decode_line

DELIMITERS = "\t,;|"  # in the order in which they are tried
MAX_PREAMBLE_LINES = 1000  # by judgement: a file without a header is refused before all of it is read
QUOTED_CHARACTERS = 60  # of a file's first line, in a message. By judgement: enough to know the file by.
# The first rows tell what a header alone does not. By judgement: enough to outvote an odd row, and quick to split.
PEEKED_ROWS = 20
PEEKED_FIELDS = 20_000  # a wide table gets fewer rows, but at least two
_CONTIG_AND_POSITION = re.compile(r'"?(chr\w+|\d+|[XY])[\s,;|"]+\d{3}')

LineTest = Callable[[list[str]], bool]  # is given a line's fields


@dataclass(frozen=True)
class FirstLine:
    """A table's header, or its first row if it has none."""

    is_header: bool
    delimiter: str
    fields: list[str]

    def split_row(self, text: str) -> list[str]:
        """Return the fields of a line of this table."""
        if self.is_header:
            return split_line(text, self.delimiter)
        return split_loosely(text, self.delimiter)


@dataclass(frozen=True)
class StartTests:
    """How the start of one kind of table is known. `open_table` describes the tests."""

    is_header: LineTest
    is_row: LineTest | None
    is_labelled_row: LineTest


@dataclass(frozen=True)
class TableStart:
    """What the top of a file tells of its table, and the lines that are left to read."""

    first: FirstLine
    header_line: int  # the number of the line above the rows, even if it is no header
    preamble: list[str]  # the lines above the table, but for a SAM header's many @SQ
    has_dictionary: bool  # whether there are @SQ lines
    chunks: Iterator[Chunk]  # of the rows
    first_rows: list[list[str]]  # the fields of a few rows, which are still in `chunks` too


def find_start(file: TextFile, tests: StartTests, expected: str) -> TableStart:
    """Read a file up to its first row, and look at a few rows to see whether the header leaves out their names."""
    start = _with_first_rows(_find_first_line(file, tests, expected))
    if not _has_unannounced_row_names(start):
        return start
    names = start.first.fields[: filled_width(start.first.fields)]
    n_unnamed_at_end = len(start.first_rows[0]) - len(names) - 1
    fields = ["", *names] + [""] * n_unnamed_at_end
    if not tests.is_header(fields) and not tests.is_labelled_row(start.first_rows[0]):
        return start
    return replace(start, first=replace(start.first, fields=fields))


def _find_first_line(file: TextFile, tests: StartTests, expected: str) -> TableStart:
    """Read a file up to the first line that passes for a header or a row."""
    chunks = file.chunks()
    preamble: dict[int, str] = {}  # by line number
    has_dictionary = False
    is_row = tests.is_row
    for chunk in chunks:
        stream = io.BytesIO(chunk.data)
        for line, data in enumerate(stream, chunk.first_line):
            if data.startswith((b"@SQ", b'"@SQ')):
                has_dictionary = True
                continue
            text = decode_line(file.path, data, line).rstrip("\n")
            if not text.strip():
                continue

            first = _as_first_line(text, tests.is_header, is_row)
            header_line = line if first and first.is_header else line - 1
            if header_line < line:
                header_line, first = _header_above(text, preamble, tests) or (header_line, first)
            if first:
                if first.is_header:
                    preamble.pop(header_line, None)
                rows_line = line + 1 if header_line == line else line
                rest = Chunk(
                    data=stream.read() if header_line == line else data + stream.read(),
                    first_line=rows_line,
                    n_lines=chunk.first_line + chunk.n_lines - rows_line,
                )
                return TableStart(
                    first=first,
                    header_line=header_line,
                    preamble=list(preamble.values()),
                    has_dictionary=has_dictionary,
                    chunks=itertools.chain([rest], chunks) if rest.n_lines else chunks,
                    first_rows=[],
                )

            if _may_be_unknown_header(text):
                is_row = None  # under names that are not known, the meaning of the rows is not known either
            preamble[line] = text
            if len(preamble) > MAX_PREAMBLE_LINES:
                raise _no_header(file, preamble, expected)
    raise _no_header(file, preamble, expected)


def _as_first_line(text: str, is_header: LineTest, is_row: LineTest | None) -> FirstLine | None:
    """Return a line as a header, or else as a row, with the first delimiter that makes it one."""
    for delimiter in DELIMITERS:
        fields = split_line(text, delimiter)
        if is_header(fields):
            return FirstLine(is_header=True, delimiter=delimiter, fields=fields)
    if is_row and not _is_remark(text):
        for delimiter in DELIMITERS:
            fields = split_loosely(text, delimiter)
            if is_row(fields):
                return FirstLine(is_header=False, delimiter=delimiter, fields=fields)
    return None


def _header_above(text: str, preamble: dict[int, str], tests: StartTests) -> tuple[int, FirstLine] | None:
    """Return an earlier line that proves to be the header of this row, with its number.

    Names that are parted by spaces could be a title, and so could the bare names of samples. They are a header only if
    the row has a field for each.
    """
    if not preamble or _is_remark(text):
        return None
    last_line = next(reversed(preamble))
    last_plain_line = next((line for line in reversed(preamble) if not _is_remark(preamble[line])), last_line)
    for line in (last_plain_line, last_line):
        above = preamble[line]
        for delimiter in DELIMITERS + SPACE:
            row = split_line(text, delimiter)
            words = split_line(re.sub(r"^#\s+", "#", above), SPACE)
            if _fits(words, row) and tests.is_header(words):
                return line, FirstLine(is_header=True, delimiter=delimiter, fields=words)
            names = split_line(above, delimiter)
            if tests.is_labelled_row(row) and _fits(names, row) and not tests.is_labelled_row(names):
                if _has_rival(line, preamble, row, delimiter):
                    return None
                return line, FirstLine(is_header=True, delimiter=delimiter, fields=names)
    return None


def _has_rival(header_line: int, preamble: dict[int, str], row: list[str], delimiter: str) -> bool:
    """Tell whether another line could name the row's columns too, as in a header with a row of units below it."""
    for line, text in preamble.items():
        names = split_line(text, delimiter)
        if line != header_line and not _is_remark(text) and count_filled(names) > 1 and _fits(names, row):
            return True
    return False


def _fits(names: list[str], row: list[str]) -> bool:
    """Tell whether a row has a field for each name, and at most a name of its own besides."""
    width = filled_width(names)
    if not width or len(row) < width or not any(field[:1].isdigit() for field in row):
        return False
    may_have_row_names = not starts_remark(names[0])
    return filled_width(row) <= width + may_have_row_names


def _with_first_rows(start: TableStart) -> TableStart:
    """Return the start with its first few rows. Any fault in them is left to be named when they are read."""
    n_wanted = max(2, min(PEEKED_ROWS, PEEKED_FIELDS // len(start.first.fields)))
    rows: list[list[str]] = []
    peeked = []
    for chunk in start.chunks:
        peeked.append(chunk)
        lines = (start.first.split_row(data.decode(errors="replace").rstrip("\n")) for data in io.BytesIO(chunk.data))
        filled = (row for row in lines if any(row) and not starts_remark(row[0]))
        rows.extend(itertools.islice(filled, n_wanted - len(rows)))
        if len(rows) == n_wanted or len(peeked) == PEEKED_ROWS:
            break
    return replace(start, first_rows=rows, chunks=itertools.chain(peeked, start.chunks))


def _has_unannounced_row_names(start: TableStart) -> bool:
    """Tell whether each row starts with a name of its own that the header has no field for, as R writes tables."""
    rows = start.first_rows
    if not start.first.is_header or not start.first.fields[0] or not rows:
        return False
    width = filled_width(start.first.fields)
    n_longer = sum(filled_width(row) == width + 1 for row in rows)
    are_distinct = len({row[0] for row in rows}) == len(rows)  # as R demands, and as contigs are not
    # A spreadsheet pads the header too, and then only the filled cells tell a last column from a stray note.
    is_header_padded = len(start.first.fields) > width
    min_longer = len(rows) // 2 + 1 if is_header_padded else 1
    return are_distinct and n_longer >= min_longer and all(len(row) > width for row in rows)


def _may_be_unknown_header(text: str) -> bool:
    """Tell whether a line has too many fields to be a mere title, or starts as a damaged first row would."""
    if _is_remark(text):
        return False
    if _CONTIG_AND_POSITION.match(text):
        return True
    return any(count_filled(split_line(text, delimiter)) >= MIN_ROW_FIELDS for delimiter in DELIMITERS)


def _is_remark(text: str) -> bool:
    """Tell whether a line is a comment or part of a SAM header, even if a spreadsheet has quoted it."""
    first_field = split_line(text, "\t")[0]
    return text.lstrip('"').startswith("@") or starts_remark(first_field.lstrip('"'))


def _no_header(file: TextFile, preamble: dict[int, str], expected: str) -> InputError:
    fix = f"Start the table with a row that names {expected}, separated by tabs, commas or semicolons."
    for line, text in preamble.items():
        if _may_be_unknown_header(text):
            return file.error(line, f"{text[:QUOTED_CHARACTERS]!r} does not name the columns that are needed. {fix}")
    if preamble:
        line = min(preamble)
        found = f"begins with {preamble[line][:QUOTED_CHARACTERS]!r}"
    else:
        line = 1
        found = "is empty"
    return file.error(line, f"there is no header; the file {found}. {fix}")
