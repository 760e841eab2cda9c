"""Sum the reads of some spans of a file."""

import threading
from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from covmodel.counting.assay import Stacks, count_stacks
from covmodel.counting.assign import N_COLUMNS, N_TOTALS, add_reads
from covmodel.counting.header import AlignmentFile
from covmodel.counting.options import Recipe
from covmodel.counting.plan import Windows
from covmodel.counting.reads import Stretch, read_spans
from covmodel.counting.route import Route
from covmodel.counting.spans import Span


@dataclass(frozen=True)
class Sums:
    """The sums of `add_reads` over some spans. They keep only the rows that have reads, since a file has many parts."""

    row_i: np.ndarray
    cell_ij: np.ndarray
    total_j: np.ndarray
    reads_by_contig: np.ndarray  # the usable ones, without secondary alignments
    stacks: Stacks
    paralog_2n: np.ndarray  # see `counting/paralogs.py`
    stretches: list[Stretch]


def sum_reads(
    file: AlignmentFile,
    spans: list[Span],
    route: Route,
    windows: Windows,
    recipe: Recipe,
    stop: threading.Event | None,
) -> Sums:
    """Read some spans of a route, and return their sums. Raise InterruptedError soon after `stop` is set."""
    # A worker may get its arrays read-only, for which the loop would be compiled again.
    first_t = windows.first_t.copy()
    last_t = windows.last_t.copy()
    number_by_contig = route.number_by_contig.copy()
    paralogs = deepcopy(route.paralogs)
    reach_t = np.maximum.accumulate(last_t)
    cell_tj = np.zeros((len(windows), N_COLUMNS), np.int32)
    total_j = np.zeros(N_TOTALS, np.int64)
    reads_by_contig = np.zeros(len(windows.contigs), np.int64)
    stacks = Stacks()
    paralog_2n = np.zeros(paralogs.is_known_2n.shape, np.int64)

    def take(read_n: np.ndarray) -> None:
        nonlocal stacks
        if stop and stop.is_set():
            raise InterruptedError
        five_prime_n = np.empty(len(read_n), np.int64)
        n_ends = add_reads(
            read_n,
            number_by_contig,
            first_t,
            last_t,
            reach_t,
            recipe.assay == "amplicon",
            recipe.min_mapq,
            cell_tj,
            total_j,
            reads_by_contig,
            five_prime_n,
        )
        stacks += count_stacks(five_prime_n[:n_ends])
        paralogs.add_reads(read_n, recipe.assay == "amplicon", paralog_2n)

    stretches = read_spans(file, spans, paralogs.difference_i, take)
    row_i = np.flatnonzero(cell_tj.any(axis=1))
    return Sums(
        row_i=row_i,
        cell_ij=cell_tj[row_i],
        total_j=total_j,
        reads_by_contig=reads_by_contig,
        stacks=stacks,
        paralog_2n=paralog_2n,
        stretches=stretches,
    )
