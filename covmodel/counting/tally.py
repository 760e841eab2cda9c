"""Count one file's reads."""

import threading
from dataclasses import dataclass

import numpy as np

from covmodel.core.kernels import compiled
from covmodel.counting.assay import Mismatch, find_mismatch, stacked_reads
from covmodel.counting.header import AlignmentFile
from covmodel.counting.options import Recipe
from covmodel.counting.plan import CONTIG_STRIDE, Windows
from covmodel.counting.records import DUPLICATE, REVERSE, SECONDARY, open_reads
from covmodel.errors import InputError
from covmodel.genome.contigs import canonical_contig

NO_CALL = -1
POOR_MAPQ = 30  # whatever --min-mapq is, or a low one would hide that a target is duplicated


@dataclass(frozen=True)
class Tally:
    count_t: np.ndarray  # NO_CALL on a contig that the file's genome lacks
    all_t: np.ndarray  # reads of any mapping quality, without their secondary alignments
    poorly_mapped_t: np.ndarray  # of those
    mismatch: Mismatch | None


def tally_reads(file: AlignmentFile, windows: Windows, recipe: Recipe, stop: threading.Event | None = None) -> Tally:
    n_targets = len(windows.first_t)
    count_t, all_t, poor_t = np.zeros((3, n_targets + 1), np.int64)  # the last takes the reads of no target
    per_contig = np.zeros(len(windows.contigs) + 1, np.int64)  # and here, of a contig without targets
    stacks = np.zeros(3, np.int64)
    n_mapped = n_well_formed = previous = 0
    reach_t = np.maximum.accumulate(windows.last_t)
    with open_reads(file) as (names, batches):
        number = {key: index for index, key in enumerate(windows.contigs)}
        numbers = np.array([number.get(canonical_contig(name), len(number)) for name in names])
        for reads in batches:
            if stop and stop.is_set():
                raise InterruptedError
            order = reads.contig * CONTIG_STRIDE + reads.first
            if order[0] < previous or (order[1:] < order[:-1]).any():
                raise InputError(f"{file.path}: its reads are not sorted by position. Sort it with `samtools sort`.")
            previous = order[-1]

            contig = numbers[reads.contig]
            first, last = contig * CONTIG_STRIDE + reads.first, contig * CONTIG_STRIDE + reads.last
            is_reverse, is_primary = reads.flag & REVERSE != 0, reads.flag & SECONDARY == 0
            is_usable = reads.is_well_formed != 0
            n_mapped += int(np.count_nonzero(is_primary))
            n_well_formed += int(np.count_nonzero(is_primary & is_usable))
            stacks += stacked_reads(np.where(is_reverse, last, first)[contig < len(number)])
            if recipe.assay == "amplicon":
                row = _amplicon_rows(first, last, is_reverse, windows.first_t, windows.last_t, reach_t)
            else:
                row = _window_rows(first, windows.first_t, windows.last_t)
                is_usable &= reads.flag & DUPLICATE == 0
            np.add.at(count_t, row[is_usable & (reads.mapq >= recipe.min_mapq)], 1)
            is_usable &= is_primary
            np.add.at(all_t, row[is_usable], 1)
            np.add.at(poor_t, row[is_usable & (reads.mapq < POOR_MAPQ)], 1)
            np.add.at(per_contig, contig[is_usable], 1)
    if 2 * n_well_formed < n_mapped:
        raise InputError(
            f"{file.path}: {1 - n_well_formed / n_mapped:.0%} of its reads cannot be counted: they lack a read group "
            "or their bases, or are spliced as in RNA-seq. If the first, run `samtools addreplacerg`."
        )
    mismatch = find_mismatch(recipe.assay, windows, all_t[:-1], per_contig[:-1], stacks)
    return Tally(np.where(np.isin(windows.contig_t, numbers), count_t[:-1], NO_CALL), all_t[:-1], poor_t[:-1], mismatch)


@compiled
def _window_rows(first: np.ndarray, first_t: np.ndarray, last_t: np.ndarray) -> np.ndarray:
    """The window that holds each read's leftmost aligned base, or -1."""
    rows, row = np.full(len(first), -1), 0
    for read, place in enumerate(first):
        # Reads are sorted, so the last one's row mostly serves.
        if (row < len(last_t) and place > last_t[row]) or (row > 0 and place <= last_t[row - 1]):
            row = np.searchsorted(last_t, place)
        if row < len(last_t) and place >= first_t[row]:
            rows[read] = row
    return rows


@compiled
def _amplicon_rows(
    first: np.ndarray,
    last: np.ndarray,
    is_reverse: np.ndarray,
    first_t: np.ndarray,
    last_t: np.ndarray,
    reach_t: np.ndarray,
) -> np.ndarray:
    """Each read's amplicon, or -1: of those that it half overlaps, the one whose primer is nearest to its 5' end."""
    rows = np.full(len(first), -1)
    for read in range(len(first)):
        best = (CONTIG_STRIDE, CONTIG_STRIDE)
        for row in range(np.searchsorted(reach_t, first[read]), len(first_t)):
            if first_t[row] > last[read]:
                break
            overlap = min(last[read], last_t[row]) - max(first[read], first_t[row]) + 1
            left, right = abs(first[read] - first_t[row]), abs(last[read] - last_t[row])
            distance = (right, left) if is_reverse[read] else (left, right)
            if 2 * overlap > min(last[read] - first[read], last_t[row] - first_t[row]) and distance < best:
                best, rows[read] = distance, row
    return rows
