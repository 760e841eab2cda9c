"""The counts of a plainly written matrix, straight from its bytes.

Arrow's parser builds a column at a time, which costs several times as much, and more still where columns are many.
This one names no fault: at anything out of the ordinary it gives up, and leaves the chunk to the general parser.
No scan tests for the end of the data, because each stops at a line feed, and a chunk ends in one.
"""

from dataclasses import dataclass

import numpy as np

from covmodel.blocks.store import MISSING
from covmodel.core import limits
from covmodel.core.kernels import compiled, scalar
from covmodel.inputs.counts.digit_runs import as_words, parse_run
from covmodel.io.text import Chunk

_LINE_FEED = ord("\n")
_QUOTE = ord('"')
_COMMA = ord(",")
_POINT = ord(".")
_LETTER_N = ord("N")
_LETTER_A = ord("A")
_DIGIT_0 = ord("0")
_DIGIT_9 = ord("9")
# Places in the data are unsigned, so that Numba need not test each for a negative index.
_ONE = np.uint64(1)
_TEN = np.uint64(10)
_MAX_DIGITS = 10  # those of limits.MAX_COUNT; a far longer number could overflow unnoticed
_GROUP_DIGITS = 3  # 12.000 may be twelve thousand
_GAVE_UP = -1
_MIN_RUN_CELLS = 8  # by judgement: fewer would not repay the start of a run


@dataclass(frozen=True)
class SplitChunk:
    """A chunk whose counts have been parsed."""

    counts_ts: np.ndarray
    line_t: np.ndarray
    other_columns: Chunk  # the text of the columns that are not counts


def split_counts(chunk: Chunk, delimiter: str, is_count_n: np.ndarray) -> SplitChunk | None:
    """Parse the columns that `is_count_n` marks. Return None if anything is out of the ordinary."""
    data = np.frombuffer(chunk.data, np.uint8)
    n_columns = len(is_count_n)
    max_rows = min(chunk.n_lines, len(data) // n_columns + 1)  # each column takes at least its delimiter
    counts_ts = np.empty((max_rows, np.count_nonzero(is_count_n)), np.int32)
    line_t = np.empty(max_rows, np.int64)
    rest = np.empty(len(data) + n_columns, np.uint8)
    words = as_words(chunk.data)
    n_rows, rest_size = _split(
        data, words, ord(delimiter), is_count_n, _run_length(is_count_n), limits.MAX_COUNT, counts_ts, line_t, rest
    )
    if n_rows in (_GAVE_UP, 0):
        return None
    return SplitChunk(
        counts_ts=counts_ts[:n_rows],
        line_t=line_t[:n_rows] + chunk.first_line,
        other_columns=Chunk(data=rest[:rest_size].tobytes(), first_line=0, n_lines=n_rows),
    )


def _run_length(is_count_n: np.ndarray) -> int:
    """Return how many cells to try as a run: the first counts, up to the last column or one of another kind."""
    from_first_n = is_count_n[is_count_n.argmax() : -1]
    length = int(np.append(from_first_n, False).argmin())
    return length if length >= _MIN_RUN_CELLS else 0


@compiled
def _split(
    data: np.ndarray,
    words: np.ndarray,
    delimiter: int,
    is_count_n: np.ndarray,
    run_length: int,
    max_count: int,
    counts_ts: np.ndarray,
    line_t: np.ndarray,
    rest: np.ndarray,
) -> tuple[int, int]:
    """Fill the last three arrays. Return the number of rows, or _GAVE_UP, and how many bytes of `rest` are in use."""
    last_column = len(is_count_n) - 1
    at = np.uint64(0)
    line = -1
    row = 0
    rest_size = 0
    while at < len(data):
        line += 1
        first_value = _skip(data, at, delimiter)
        if data[first_value] == _LINE_FEED:  # an empty row
            at = first_value + _ONE
            continue
        counts_s = counts_ts[row]
        sample = np.uint64(0)
        column = -1
        while column < last_column:
            column += 1
            if run_length and is_count_n[column] and not sample:
                at, sample = parse_run(data, words, at, delimiter, run_length, counts_s)
                column += int(np.int64(sample))
            is_quoted = data[at] == _QUOTE
            if is_count_n[column]:
                at += np.uint64(is_quoted)
                first_digit = at
                count = np.uint64(0)
                # As a function of its own, this loop would make the parser take about 1.5 times as long.
                while _DIGIT_0 <= data[at] <= _DIGIT_9:
                    count = count * _TEN + np.uint64(data[at] - _DIGIT_0)
                    at += _ONE
                if at - first_digit > _MAX_DIGITS or count > max_count:
                    return _GAVE_UP, 0
                has_digits = at > first_digit
                counts_s[sample] = np.int64(count) if has_digits else MISSING
                sample += _ONE
                if data[at] == delimiter and column < last_column and not is_quoted:  # nearly every cell ends here
                    at += _ONE
                    continue
                if not has_digits and data[at] == _LETTER_N and data[at + _ONE] == _LETTER_A:  # R's missing value
                    at += _ONE + _ONE
                if has_digits and _is_decimal_mark(data[at], delimiter, is_quoted):
                    first_zero = at + _ONE
                    at = _skip(data, first_zero, _DIGIT_0)
                    if at - first_zero == _GROUP_DIGITS:
                        return _GAVE_UP, 0
                if is_quoted:
                    if data[at] != _QUOTE:
                        return _GAVE_UP, 0
                    at += _ONE
            else:
                at, rest_size = _copy_field(data, at, delimiter, rest, rest_size)
            if column == last_column:
                at = _skip(data, at, delimiter)  # empty columns at the end
            separator = _LINE_FEED if column == last_column else delimiter
            if data[at] != separator:
                return _GAVE_UP, 0
            at += _ONE
        rest[rest_size - 1] = _LINE_FEED  # in the place of the last delimiter
        line_t[row] = line
        row += 1
    return row, rest_size


@scalar
def _skip(data: np.ndarray, at: np.uint64, byte: int) -> np.uint64:
    """Return the first place from `at` on that holds another byte."""
    while data[at] == byte:
        at += _ONE
    return at


@scalar
def _is_decimal_mark(byte: int, delimiter: int, is_quoted: bool) -> bool:
    """Tell whether a byte is a point, or a comma that cannot be the delimiter."""
    return byte == _POINT or (byte == _COMMA and (is_quoted or delimiter != _COMMA))


@scalar
def _copy_field(
    data: np.ndarray, at: np.uint64, delimiter: int, rest: np.ndarray, rest_size: int
) -> tuple[np.uint64, int]:
    """Append the field at `at`, and a delimiter, to `rest`. Return the place after the field, and the new size."""
    is_quoted = data[at] == _QUOTE
    is_inside_quotes = False
    while data[at] != _LINE_FEED and (is_inside_quotes or data[at] != delimiter):
        if is_quoted and data[at] == _QUOTE:
            is_inside_quotes = not is_inside_quotes
        rest[rest_size] = data[at]
        at += _ONE
        rest_size += 1
    rest[rest_size] = delimiter
    return at, rest_size + 1
