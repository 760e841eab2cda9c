"""Compiled loops that find the target in which each read counts. All coordinates are places, as in `plan.py`."""

import numpy as np

from covmodel.core.kernels import compiled
from covmodel.genome.intervals import CONTIG_SHIFT

NO_TARGET = -1
FARTHEST = 1 << CONTIG_SHIFT  # derived: no two bases of a contig are so far apart


@compiled
def window_rows(first_n: np.ndarray, first_t: np.ndarray, last_t: np.ndarray) -> np.ndarray:
    """Return the row of the window that holds each read's leftmost aligned base, or `NO_TARGET`."""
    n_targets = len(last_t)
    row_n = np.full(len(first_n), NO_TARGET)
    row = 0  # the first window that does not end before the read
    for read, place in enumerate(first_n):
        # Reads are sorted, so the last one's row mostly serves.
        is_too_early = row < n_targets and place > last_t[row]
        is_too_late = row > 0 and place <= last_t[row - 1]
        if is_too_early or is_too_late:
            row = np.searchsorted(last_t, place)
        if row < n_targets and place >= first_t[row]:
            row_n[read] = row
    return row_n


@compiled
def amplicon_rows(
    first_n: np.ndarray,
    last_n: np.ndarray,
    is_reverse_n: np.ndarray,
    first_t: np.ndarray,
    last_t: np.ndarray,
    reach_t: np.ndarray,
) -> np.ndarray:
    """Return the row of each read's amplicon, or `NO_TARGET`. `reach_t` is the running maximum of `last_t`.

    A read and its amplicon share at least half of the shorter of the two. Of such amplicons, the one whose primer is
    nearest to the read's 5' end is chosen, and on a tie the one whose other end is nearest to its 3' end.
    """
    row_n = np.full(len(first_n), NO_TARGET)
    for read in range(len(first_n)):
        first = first_n[read]
        last = last_n[read]
        nearest = (FARTHEST, FARTHEST)
        for row in range(np.searchsorted(reach_t, first), len(first_t)):
            if first_t[row] > last:
                break
            shared_bases = min(last, last_t[row]) - max(first, first_t[row]) + 1
            shorter_length = min(last - first, last_t[row] - first_t[row]) + 1
            left_gap = abs(first - first_t[row])
            right_gap = abs(last - last_t[row])
            gaps = (right_gap, left_gap) if is_reverse_n[read] else (left_gap, right_gap)
            if 2 * shared_bases >= shorter_length and gaps < nearest:
                nearest = gaps
                row_n[read] = row
    return row_n
