"""Tell reads that plainly come from another assay than the one that they are counted for."""

from typing import NamedTuple

import numpy as np

from covmodel.core.arrays import changes
from covmodel.counting.plan import Windows

ENOUGH_READS = 1000
STRETCH_BASES, DEEP_STRETCH_READS = 128, 20
STACK_READS, STACK_SHARE = 8, 0.2
MIN_ENRICHMENT = 2.0
MAX_TARGETED_SHARE = 0.1  # of a contig. Past that, even a perfect capture has little enrichment.


class Mismatch(NamedTuple):
    message: str
    could_be_failed_library: bool = False


def stacked_reads(five_prime: np.ndarray) -> np.ndarray:
    """All reads; those in deeply covered stretches; and those in deep stretches where many begin at one base."""
    if not len(five_prime):
        return np.zeros(3, np.int64)
    places, heights = np.unique(five_prime, return_counts=True)
    opens = np.flatnonzero(changes(places // STRETCH_BASES))
    total, tallest = np.add.reduceat(heights, opens), np.maximum.reduceat(heights, opens)
    is_deep = total >= DEEP_STRETCH_READS
    is_stacked = is_deep & (tallest >= np.maximum(STACK_READS, STACK_SHARE * total))
    return np.array([total.sum(), total[is_deep].sum(), total[is_stacked].sum()])


def find_mismatch(
    assay: str, windows: Windows, reads_t: np.ndarray, per_contig: np.ndarray, stacks: np.ndarray
) -> Mismatch | None:
    n_reads, n_deep, n_stacked = stacks
    if n_reads < ENOUGH_READS:
        return None
    if assay != "amplicon" and n_stacked > n_reads / 2:
        return Mismatch("most reads begin in stacks at a few bases, as amplicons do. Use --assay amplicon")
    contig_t, width_t = windows.contig_t, windows.last_t - windows.first_t + 1
    targeted = np.bincount(contig_t, width_t, len(per_contig))
    if assay == "genome":
        mean_t = width_t * np.bincount(contig_t, reads_t, len(per_contig))[contig_t] / targeted[contig_t]
        if reads_t[reads_t > 4 * mean_t + 10].sum() > max(reads_t.sum() / 2, ENOUGH_READS):
            return Mismatch("most reads lie in a few bins, as after capture. Use --assay capture with --targets")
        return None
    has_reads = per_contig >= 5 * np.bincount(contig_t, minlength=len(per_contig))
    tells_t = (has_reads & (targeted < MAX_TARGETED_SHARE * windows.lengths))[contig_t]
    if tells_t.mean() > 0.5:
        even_t = (width_t * (per_contig / windows.lengths)[contig_t])[tells_t]
        if (enrichment := np.median(reads_t[tells_t] / even_t)) < MIN_ENRICHMENT:
            return Mismatch(
                f"its targets are not enriched: the median has {enrichment:.1f} times the depth of its chromosome. "
                "Check that the targets are of this kit and genome build, or use --assay genome for a whole genome",
                could_be_failed_library=True,
            )
    if assay == "amplicon" and n_deep >= ENOUGH_READS and n_stacked < n_deep / 10:
        return Mismatch("its reads begin all over, and not in stacks at primers. Use --assay capture")
    return None
