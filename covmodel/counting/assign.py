"""Compiled loops that count reads: on targets by the rule of GATK CollectReadCounts, and in paralogues.

Coordinates are places.
"""

import numpy as np

from covmodel.core.kernels import compiled, scalar
from covmodel.counting.decode import DUPLICATE, NO_VOTE, REVERSE, SECONDARY
from covmodel.genome.intervals import CONTIG_SHIFT

NO_TARGET = -1
FARTHEST = 1 << CONTIG_SHIFT  # derived: no two bases of a contig are so far apart
POOR_MAPQ = 30  # the default of --min-mapq. It stays so, or a lower one would hide that a target is duplicated.

# The columns of `cell_tj`: the reads that count, the usable ones of any mapping quality, and those under POOR_MAPQ.
# All sums but the first leave out secondary alignments. They serve the checks, and the matrix's column `duplicated`.
COUNT, PRIMARY, POORLY_MAPPED = range(3)
N_COLUMNS = 3
# The elements of `total_j`. The reads of each are among those of the one before.
MAPPED, WELL_FORMED, ON_TARGETS, COUNTED = range(4)
N_TOTALS = 4


@scalar
def _first_reaching(reach_t: np.ndarray, place: int, guess: int) -> int:
    """Return the first row whose reach is not before a place. Reads are sorted, so the last answer mostly serves."""
    low = 0
    high = len(reach_t)
    if (guess == low or reach_t[guess - 1] < place) and (guess == high or place <= reach_t[guess]):
        return guess
    while low < high:
        middle = (low + high) // 2
        if reach_t[middle] < place:
            low = middle + 1
        else:
            high = middle
    return low


@scalar
def _amplicon_row(first: int, last: int, is_reverse: bool, first_t: np.ndarray, last_t: np.ndarray, row: int) -> int:
    """Return the row of a read's amplicon, or `NO_TARGET`. No amplicon before `row` reaches the read.

    A read and its amplicon share at least half of the shorter of the two. Of such amplicons, the one whose primer is
    nearest to the read's 5' end is chosen, and on a tie the one whose other end is nearest to its 3' end.
    """
    chosen = NO_TARGET
    nearest = (FARTHEST, FARTHEST)
    while row < len(first_t) and first_t[row] <= last:
        shared_bases = min(last, last_t[row]) - max(first, first_t[row]) + 1
        shorter_length = min(last - first, last_t[row] - first_t[row]) + 1
        left_gap = abs(first - first_t[row])
        right_gap = abs(last - last_t[row])
        gaps = (right_gap, left_gap) if is_reverse else (left_gap, right_gap)
        if 2 * shared_bases >= shorter_length and gaps < nearest:
            nearest = gaps
            chosen = row
        row += 1
    return chosen


@compiled
def add_reads(
    read_n: np.ndarray,
    number_by_contig: np.ndarray,
    first_t: np.ndarray,
    last_t: np.ndarray,
    reach_t: np.ndarray,
    is_amplicon: bool,
    min_mapq: int,
    cell_tj: np.ndarray,
    total_j: np.ndarray,
    reads_by_contig: np.ndarray,
    five_prime_n: np.ndarray,
) -> int:
    """Add reads to the three arrays of sums. `reach_t` is the running maximum of `last_t`.

    The 5' ends of the reads on targeted contigs go to `five_prime_n`, and their number is returned.
    """
    n_ends = 0
    nearest_row = 0
    for index in range(len(read_n)):
        read = read_n[index]
        is_primary = not read["flag"] & SECONDARY
        total_j[MAPPED] += is_primary
        total_j[WELL_FORMED] += is_primary & read["is_well_formed"]
        file_contig = read["first"] >> CONTIG_SHIFT
        contig = number_by_contig[file_contig]
        if contig == len(reads_by_contig):
            continue

        first = read["first"] + ((contig - file_contig) << CONTIG_SHIFT)
        last = first + read["last"] - read["first"]
        is_reverse = read["flag"] & REVERSE != 0
        five_prime_n[n_ends] = first + is_reverse * (last - first)  # a branch on the strand would be mispredicted
        n_ends += 1
        if not read["is_well_formed"]:
            continue

        # All the reads of an amplicon look like duplicates.
        is_usable = is_amplicon | (read["flag"] & DUPLICATE == 0)
        reads_by_contig[contig] += is_usable & is_primary
        nearest_row = _first_reaching(reach_t, first, nearest_row)
        row = NO_TARGET
        if is_amplicon:
            row = _amplicon_row(first, last, is_reverse, first_t, last_t, nearest_row)
        elif nearest_row < len(first_t) and first >= first_t[nearest_row]:
            row = nearest_row
        if row == NO_TARGET:
            continue

        is_counted = is_usable & (read["mapq"] >= min_mapq)
        cell_tj[row, COUNT] += is_counted
        cell_tj[row, PRIMARY] += is_usable & is_primary
        cell_tj[row, POORLY_MAPPED] += is_usable & is_primary & (read["mapq"] < POOR_MAPQ)
        total_j[ON_TARGETS] += is_primary
        total_j[COUNTED] += is_counted & is_primary
    return n_ends


@compiled
def add_paralog_reads(
    read_n: np.ndarray, left_out: int, first_w: np.ndarray, last_w: np.ndarray, slot_w: np.ndarray, sum_2n: np.ndarray
) -> None:
    """Add reads to the slots of their windows, and their votes to those that they name. See `counting/paralogs.py`.

    A read lies where its middle does, which is the same on either strand. One with a flag of `left_out` is not added.
    """
    window = 0
    for index in range(len(read_n)):
        read = read_n[index]
        if read["is_well_formed"] and not read["flag"] & left_out:
            middle = (read["first"] + read["last"]) // 2
            window = _first_reaching(last_w, middle, window)
            if window < len(first_w) and middle >= first_w[window]:
                sum_2n[0, slot_w[window]] += 1
            if read["vote"] != NO_VOTE:
                sum_2n[1, read["vote"]] += 1
