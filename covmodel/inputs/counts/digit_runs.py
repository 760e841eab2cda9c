"""The quickest way through a row's counts, for as long as they are bare digits.

A loop over each cell's digits is mispredicted whenever their number changes, and each cell must wait for the end of the
one before. Here the ends of all cells in 64 bytes are found first, and each cell is then read as one word of 8 bytes.
"""

from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from covmodel.blocks.store import MISSING
from covmodel.core.kernels import scalar

U64 = np.uint64  # places are unsigned, so that Numba need not test each for a negative index

WORD_BYTES = 8
_WINDOW_BYTES = 64  # a word has a bit for each
_EACH_BYTE = 0x0101010101010101
_ZEROS = U64(ord("0") * _EACH_BYTE)
_TOP_BITS = U64(0x80 * _EACH_BYTE)
_PAST_NINE = U64((0x80 - 10) * _EACH_BYTE)  # added to a byte of 10 or more, this sets its top bit
_GATHER_TOP_BITS = U64(0x0002040810204081)  # a product with this has the eight top bits in its last byte


def as_words(data: bytes) -> np.ndarray:
    """Return the eight bytes from each place on as one number, without a copy."""
    return np.ndarray(max(0, len(data) - WORD_BYTES + 1), "<u8", data, strides=1)


@scalar
def parse_run(
    data: np.ndarray, words: np.ndarray, at: np.uint64, delimiter: int, n_cells: int, counts_s: np.ndarray
) -> tuple[np.uint64, np.uint64]:
    """Parse up to `n_cells` cells that have at most eight digits and end in the delimiter, into the start of a row.

    Return the place after them, and their number.
    """
    window = at
    sample = U64(0)
    while window + U64(_WINDOW_BYTES) < U64(len(words)):
        ends = U64(0)
        for offset in range(0, _WINDOW_BYTES, WORD_BYTES):
            ends |= _non_digits(words[window + U64(offset)]) << U64(offset)
        while ends:
            end = window + _trailing_zeros(ends)
            n_digits = end - at
            if sample == U64(n_cells) or n_digits > U64(WORD_BYTES) or data[end] != delimiter:
                return at, sample
            counts_s[sample] = np.int64(_number(words[at], n_digits)) if n_digits else MISSING
            sample += U64(1)
            at = end + U64(1)
            ends &= ends - U64(1)
        window += U64(_WINDOW_BYTES)
    return at, sample


@scalar
def _non_digits(word: np.uint64) -> np.uint64:
    """Return a bit for each byte that is no digit. Those after a byte that is not ASCII may be wrong."""
    digits = word ^ _ZEROS
    top_bits = ((digits + _PAST_NINE) | digits) & _TOP_BITS
    return (top_bits * _GATHER_TOP_BITS) >> U64(56)


@scalar
def _number(word: np.uint64, n_digits: np.uint64) -> np.uint64:
    """Return the number in the first one to eight bytes of a word."""
    # Once the digits are at the top, each step joins neighbours: into pairs, into fours, and into all eight.
    number = (word ^ _ZEROS) << (U64(8) * (U64(WORD_BYTES) - n_digits))
    number = (number * U64(10) + (number >> U64(8))) & U64(0x00FF00FF00FF00FF)
    number = (number * U64(100) + (number >> U64(16))) & U64(0x0000FFFF0000FFFF)
    return (number * U64(10_000) + (number >> U64(32))) & U64(0xFFFFFFFF)


@intrinsic
def _trailing_zeros(_typing_context: Any, _word: Any) -> Any:
    """Return the number of bits below the lowest that is set. One must be."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(numba.boolean, True))

    return numba.uint64(numba.uint64), generate
