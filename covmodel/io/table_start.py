"""Find where a table starts, below any titles, comments or SAM header, and which delimiter it has."""

import io
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from covmodel.errors import InputError
from covmodel.io.fields import MIN_ROW_FIELDS, count_filled, split_line, split_loosely, starts_remark
from covmodel.io.text import Chunk, TextFile

DELIMITERS = "\t,;|"  # in the order in which they are tried
MAX_PREAMBLE_LINES = 1000  # by judgement: a file without a header is refused before all of it is read
QUOTED_CHARACTERS = 60  # of a file's first line, in a message. By judgement: enough to know the file by.

LineTest = Callable[[list[str]], bool]  # is given a line's fields


@dataclass(frozen=True)
class FirstLine:
    """A table's header, or its first row if it has none."""

    is_header: bool
    delimiter: str
    fields: list[str]


@dataclass(frozen=True)
class TableStart:
    """What the top of a file tells of its table, and the lines that are left to read."""

    first: FirstLine
    header_line: int  # the number of the line above the rows, even if it is no header
    preamble: list[str]  # the lines above the table, but for a SAM header's many @SQ
    has_dictionary: bool  # whether there are @SQ lines
    chunks: Iterator[Chunk]  # of the rows


def find_start(file: TextFile, is_header: LineTest, expected: str, is_row: LineTest | None) -> TableStart:
    """Read a file up to the first line that passes for a header or a row. The arguments are those of `open_table`."""
    chunks = file.chunks()
    preamble: dict[int, str] = {}  # by line number
    has_dictionary = False
    for chunk in chunks:
        stream = io.BytesIO(chunk.data)
        for line, data in enumerate(stream, chunk.first_line):
            if data.startswith((b"@SQ", b'"@SQ')):
                has_dictionary = True
                continue
            text = file.decode(data, line).rstrip("\n")
            if not text.strip():
                continue

            first = _as_first_line(text, is_header, is_row)
            if first:
                header_line = line if first.is_header else line - 1
                rest = Chunk(
                    data=stream.read() if first.is_header else data + stream.read(),
                    first_line=header_line + 1,
                    n_lines=chunk.first_line + chunk.n_lines - (header_line + 1),
                )
                return TableStart(
                    first=first,
                    header_line=header_line,
                    preamble=list(preamble.values()),
                    has_dictionary=has_dictionary,
                    chunks=itertools.chain([rest], chunks) if rest.n_lines else chunks,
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


def _may_be_unknown_header(text: str) -> bool:
    """Tell whether a line has too many fields to be a mere title."""
    if _is_remark(text):
        return False
    return any(count_filled(split_line(text, delimiter)) >= MIN_ROW_FIELDS for delimiter in DELIMITERS)


def _is_remark(text: str) -> bool:
    """Tell whether a line is a comment or part of a SAM header, even if a spreadsheet has quoted it."""
    first_field = split_line(text, "\t")[0]
    return text.lstrip('"').startswith("@") or starts_remark(first_field.lstrip('"'))


def _no_header(file: TextFile, preamble: dict[int, str], expected: str) -> InputError:
    if preamble:
        line = min(preamble)
        found = f"begins with {preamble[line][:QUOTED_CHARACTERS]!r}"
    else:
        line = 1
        found = "is empty"
    return file.error(
        line,
        f"there is no header; the file {found}. "
        f"Start the table with a row that names {expected}, separated by tabs, commas or semicolons.",
    )
