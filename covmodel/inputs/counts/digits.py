"""The counts of a plainly written matrix, straight from its bytes.

Arrow's parser builds a column at a time, which costs several times as much, and more still where columns are many.
This one names no fault: at anything out of the ordinary it gives up, and leaves the chunk to the general parser.
No scan tests for the end of the data, because each stops at a line feed, and a chunk ends in one.
"""

from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from covmodel.blocks.store import MISSING
from covmodel.core import limits
from covmodel.core.kernels import compiled, scalar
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
_WORD_BYTES = 8
_EACH_BYTE = 0x0101010101010101
_ZEROS = np.uint64(_DIGIT_0 * _EACH_BYTE)
_TOP_BITS = np.uint64(0x80 * _EACH_BYTE)
_PAST_NINE = np.uint64((0x80 - 10) * _EACH_BYTE)  # added to a byte of 10 or more, this sets its top bit
_LAST_TOP_BIT = np.uint64(1 << 63)


@dataclass(frozen=True)
class SplitChunk:
    """A chunk whose counts have been parsed."""

    counts_ts: np.ndarray
    line_t: np.ndarray
    other_columns: Chunk  # the text of the columns that are not counts


def split_counts(chunk: Chunk, delimiter: str, is_count_n: np.ndarray) -> SplitChunk | None:
    """Parse the columns that `is_count_n` marks. Return None if anything is out of the ordinary."""
    data = np.frombuffer(chunk.data, np.uint8)
    # The eight bytes from each place on, as one number.
    words = np.ndarray(max(0, len(data) - _WORD_BYTES + 1), "<u8", chunk.data, strides=1)
    n_columns = len(is_count_n)
    max_rows = min(chunk.n_lines, len(data) // n_columns + 1)  # each column takes at least its delimiter
    counts_ts = np.empty((max_rows, np.count_nonzero(is_count_n)), np.int32)
    line_t = np.empty(max_rows, np.int64)
    rest = np.empty(len(data) + n_columns, np.uint8)
    n_rows, rest_size = _split(data, words, ord(delimiter), is_count_n, limits.MAX_COUNT, counts_ts, line_t, rest)
    if n_rows in (_GAVE_UP, 0):
        return None
    return SplitChunk(
        counts_ts=counts_ts[:n_rows],
        line_t=line_t[:n_rows] + chunk.first_line,
        other_columns=Chunk(data=rest[:rest_size].tobytes(), first_line=0, n_lines=n_rows),
    )


@compiled
def _split(
    data: np.ndarray,
    words: np.ndarray,
    delimiter: int,
    is_count_n: np.ndarray,
    max_count: int,
    counts_ts: np.ndarray,
    line_t: np.ndarray,
    rest: np.ndarray,
) -> tuple[int, int]:
    """Fill the last three arrays. Return the number of rows, or _GAVE_UP, and how many bytes of `rest` are in use."""
    last_column = len(is_count_n) - 1
    n_words = np.uint64(len(words))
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
        for column in range(last_column + 1):
            if is_count_n[column] and column < last_column and at < n_words:
                count, n_digits, following = _leading_number(words[at])
                if n_digits and following == delimiter:  # nearly every cell ends here
                    counts_s[sample] = count
                    sample += _ONE
                    at += n_digits + _ONE
                    continue
            is_quoted = data[at] == _QUOTE
            if is_count_n[column]:
                at += np.uint64(is_quoted)
                first_digit = at
                count = np.uint64(0)
                while _DIGIT_0 <= data[at] <= _DIGIT_9:
                    count = count * _TEN + np.uint64(data[at] - _DIGIT_0)
                    at += _ONE
                if at - first_digit > _MAX_DIGITS or count > max_count:
                    return _GAVE_UP, 0
                has_digits = at > first_digit
                counts_s[sample] = np.int64(count) if has_digits else MISSING
                sample += _ONE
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
def _leading_number(word: np.uint64) -> tuple[np.uint64, np.uint64, np.uint64]:
    """Return the number in up to seven digits at the start of eight bytes, how many they are, and the next byte.

    It has no branch. A loop over the digits would be mispredicted whenever their number changes.
    """
    digits = word ^ _ZEROS
    others = (((digits + _PAST_NINE) | digits) & _TOP_BITS) | _LAST_TOP_BIT
    n_digits = _trailing_zeros(others) >> np.uint64(3)
    n_bits = n_digits << np.uint64(3)
    # Once the digits are at the top, each step joins neighbours: into pairs, into fours, and into all eight.
    number = digits << ((np.uint64(64) - n_bits) & np.uint64(63))
    number = (number * np.uint64(10) + (number >> np.uint64(8))) & np.uint64(0x00FF00FF00FF00FF)
    number = (number * np.uint64(100) + (number >> np.uint64(16))) & np.uint64(0x0000FFFF0000FFFF)
    number = (number * np.uint64(10_000) + (number >> np.uint64(32))) & np.uint64(0xFFFFFFFF)
    return number, n_digits, (word >> n_bits) & np.uint64(0xFF)


@intrinsic
def _trailing_zeros(_typing_context: Any, _word: Any) -> Any:
    """Return the number of bits below the lowest that is set. One must be."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(numba.boolean, True))

    return numba.uint64(numba.uint64), generate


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
