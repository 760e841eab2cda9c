"""The counts of a plainly written matrix, straight from its bytes.

Arrow's parser builds a column at a time, which costs several times as much, and more still where columns are many.
"""

import numpy as np

from covmodel.blocks.store import MISSING
from covmodel.core import limits
from covmodel.core.kernels import compiled
from covmodel.io.text import Chunk

_FEED, _QUOTE, _COMMA, _POINT, _ZERO, _NINE = b'\n",.09'
_ONE, _TEN = np.uint64(1), np.uint64(10)  # unsigned, so that indices need no test for their sign


def split_counts(chunk: Chunk, delimiter: str, is_count_n: np.ndarray) -> tuple[np.ndarray, np.ndarray, Chunk] | None:
    """The counts, the line of each row, and the text of the other columns. None if anything is out of the ordinary."""
    data = np.frombuffer(chunk.data, np.uint8)
    most = min(chunk.n_lines, len(data) // len(is_count_n) + 1)
    counts_ts = np.empty((most, np.count_nonzero(is_count_n)), np.int32)
    lines, rest = np.empty(most, np.int64), np.empty(len(data) + len(is_count_n), np.uint8)
    n_rows, size = _split(data, ord(delimiter), is_count_n, limits.MAX_COUNT, counts_ts, lines, rest)
    if n_rows <= 0:
        return None
    return counts_ts[:n_rows], lines[:n_rows] + chunk.first_line, Chunk(rest[:size].tobytes(), 0, n_rows)


@compiled
def _split(
    data: np.ndarray,
    delimiter: int,
    is_count_n: np.ndarray,
    limit: int,
    counts_ts: np.ndarray,
    lines: np.ndarray,
    rest: np.ndarray,
) -> tuple[int, int]:
    """The number of rows, or -1, and the bytes of `rest` in use. Every scan stops at a line feed, as the data does."""
    at, row, used, line, last = np.uint64(0), 0, 0, -1, len(is_count_n) - 1
    while at < len(data):
        line, ahead = line + 1, at
        while data[ahead] == delimiter:
            ahead += _ONE
        if data[ahead] == _FEED:  # an empty row
            at = ahead + _ONE
            continue
        counts_s, sample = counts_ts[row], np.uint64(0)
        for column in range(last + 1):
            quoted = data[at] == _QUOTE
            first = at
            if is_count_n[column]:
                at = first = at + np.uint64(quoted)
                value = np.uint64(0)
                while _ZERO <= data[at] <= _NINE:
                    value = value * _TEN + np.uint64(data[at] - _ZERO)
                    at += _ONE
                if at - first > 10 or value > limit:
                    return -1, 0
                counts_s[sample] = np.int64(value) if at > first else MISSING
                sample += _ONE
                if data[at] == delimiter and column < last and not quoted:
                    at += _ONE
                    continue
                if at > first and (data[at] == _POINT or (data[at] == _COMMA and (quoted or delimiter != _COMMA))):
                    at = first = at + _ONE
                    while data[at] == _ZERO:
                        at += _ONE
                    if at - first == 3:  # 12.000 may be twelve thousand
                        return -1, 0
                if quoted:
                    if data[at] != _QUOTE:
                        return -1, 0
                    at += _ONE
            else:
                inside = False
                while data[at] != _FEED and (inside or data[at] != delimiter):
                    inside ^= quoted and data[at] == _QUOTE
                    rest[used] = data[at]
                    at, used = at + _ONE, used + 1
                rest[used] = delimiter
                used += 1
            while column == last and data[at] == delimiter:
                at += _ONE
            if data[at] != (_FEED if column == last else delimiter):
                return -1, 0
            at += _ONE
        rest[used - 1], lines[row] = _FEED, line
        row += 1
    return row, used
