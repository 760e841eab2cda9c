"""Join the sums of a file's parts into its tally, and check it."""

from dataclasses import dataclass
from statistics import median_high

import numpy as np

from covmodel.counting import assign
from covmodel.counting.assay import Mismatch, Stacks, find_mismatch
from covmodel.counting.header import AlignmentFile
from covmodel.counting.losses import Losses
from covmodel.counting.plan import Windows
from covmodel.counting.reads import Stretch
from covmodel.counting.route import Jumps, Route
from covmodel.counting.sums import Sums
from covmodel.errors import InputError

NO_CALL = -1
# The reads that a route passes over are estimated from their bytes, and then multiplied by this. By judgement, it
# covers the error, so that no file passes for enriched which a whole read would doubt.
ESTIMATE_MARGIN = 2


@dataclass(frozen=True)
class Tally:
    """What was counted in one file."""

    count_t: np.ndarray  # NO_CALL on a contig that the file's genome lacks
    primary_t: np.ndarray  # reads of any mapping quality, without their secondary alignments
    poorly_mapped_t: np.ndarray  # those of `primary_t` under POOR_MAPQ
    paralog_2n: np.ndarray  # see `counting/paralogs.py`
    losses: Losses
    mismatch: Mismatch | None
    is_assay_checked: bool  # False if too little was read to clear the file of a mismatch


def join_sums(file: AlignmentFile, route: Route, parts: list[Sums], windows: Windows, assay: str) -> Tally:
    """Return the tally of all the parts of a route, unless most of their reads could not be counted.

    A route with jumps can clear a file, but only a whole read finds a mismatch.
    """
    total_j = np.sum([part.total_j for part in parts], axis=0)
    _require_well_formed(file, total_j)
    cell_tj = np.zeros((len(windows), assign.N_COLUMNS), np.int64)
    for part in parts:
        cell_tj[part.row_i] += part.cell_ij
    primary_t = cell_tj[:, assign.PRIMARY]

    reads_by_contig = np.sum([part.reads_by_contig for part in parts], axis=0)
    stacks = sum((part.stacks for part in parts), Stacks())
    if route.jumps:
        reads_by_contig = np.maximum(reads_by_contig, _most_reads_by_contig(route.jumps, all_stretches(parts)))
        stacks = stacks.scaled_to(int(reads_by_contig.sum()))
    mismatch = find_mismatch(assay, windows, primary_t, reads_by_contig, stacks)
    is_assay_checked = not (route.jumps and mismatch)

    has_contig_t = np.isin(windows.contig_t, route.number_by_contig)
    return Tally(
        count_t=np.where(has_contig_t, cell_tj[:, assign.COUNT], NO_CALL),
        primary_t=primary_t,
        poorly_mapped_t=cell_tj[:, assign.POORLY_MAPPED],
        paralog_2n=route.paralogs.finished(np.sum([part.paralog_2n for part in parts], axis=0)),
        losses=_losses(total_j, n_usable=int(primary_t.sum())),
        mismatch=mismatch if is_assay_checked else None,
        is_assay_checked=is_assay_checked,
    )


def all_stretches(parts: list[Sums]) -> list[Stretch]:
    """Return what was read of each span of a route."""
    return [stretch for part in parts for stretch in part.stretches]


def _require_well_formed(file: AlignmentFile, total_j: np.ndarray) -> None:
    if 2 * total_j[assign.WELL_FORMED] < total_j[assign.MAPPED]:
        lost_share = 1 - total_j[assign.WELL_FORMED] / total_j[assign.MAPPED]
        raise InputError(
            f"{file.path}: {lost_share:.0%} of its reads cannot be counted: they lack a read group "
            "or their bases, or are spliced as in RNA-seq. If the first, run `samtools addreplacerg`."
        )


def _most_reads_by_contig(jumps: Jumps, stretches: list[Stretch]) -> np.ndarray:
    """Return a generous estimate of the reads on each targeted contig."""
    # The median is not swayed by the unmapped reads at the file's end.
    reads_per_byte = median_high(stretch.n_reads / max(stretch.n_bytes, 1) for stretch in stretches)
    return ESTIMATE_MARGIN * reads_per_byte * jumps.bytes_by_contig


def _losses(total_j: np.ndarray, n_usable: int) -> Losses:
    n_on_targets = int(total_j[assign.ON_TARGETS])
    return Losses(
        n_mapped=int(total_j[assign.MAPPED]),
        n_on_targets=n_on_targets,
        n_duplicates=n_on_targets - n_usable,
        n_poorly_mapped=n_usable - int(total_j[assign.COUNTED]),
    )
