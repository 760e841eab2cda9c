"""Count one file's reads, by the rule of GATK CollectReadCounts."""

import threading
from dataclasses import dataclass

import numpy as np

from covmodel.counting.assay import Mismatch, Stacks, count_stacks, find_mismatch
from covmodel.counting.assign import NO_TARGET, amplicon_rows, window_rows
from covmodel.counting.header import AlignmentFile
from covmodel.counting.losses import Losses
from covmodel.counting.options import Recipe
from covmodel.counting.plan import Windows
from covmodel.counting.reads import Reads, open_reads
from covmodel.errors import InputError
from covmodel.genome.intervals import contig_origins

NO_CALL = -1
POOR_MAPQ = 30  # the default of --min-mapq. It stays so, or a lower one would hide that a target is duplicated.


@dataclass(frozen=True)
class Tally:
    """What was counted in one file."""

    count_t: np.ndarray  # NO_CALL on a contig that the file's genome lacks
    primary_t: np.ndarray  # reads of any mapping quality, without their secondary alignments
    poorly_mapped_t: np.ndarray  # those of `primary_t` under POOR_MAPQ
    losses: Losses
    mismatch: Mismatch | None


def tally_reads(file: AlignmentFile, windows: Windows, recipe: Recipe, stop: threading.Event | None = None) -> Tally:
    """Read a file from end to end, and return its counts. Raise InterruptedError soon after `stop` is set."""
    with open_reads(file) as (contig_names, chunks):
        counter = _Counter(file, contig_names, windows, recipe)
        for reads in chunks:
            if stop and stop.is_set():
                raise InterruptedError
            counter.add(reads)
    return counter.finish()


class _Counter:
    """The running sums over one file's reads."""

    def __init__(self, file: AlignmentFile, contig_names: list[str], windows: Windows, recipe: Recipe) -> None:
        self._file = file
        self._windows = windows
        self._recipe = recipe
        self._reach_t = np.maximum.accumulate(windows.last_t)

        # The windows' number for each of the file's contigs. All contigs without targets share one more number.
        self._untargeted = len(windows.contigs)
        number_by_key = {key: number for number, key in enumerate(windows.contigs)}
        numbers = [number_by_key.get(key, self._untargeted) for key in contig_names]
        self._contig_numbers = np.array(numbers)

        # Each array has a spare last element, which takes the reads of no target (the row -1) or no targeted contig.
        self._count_t = np.zeros(len(windows) + 1, np.int64)
        self._primary_t = np.zeros(len(windows) + 1, np.int64)
        self._poorly_mapped_t = np.zeros(len(windows) + 1, np.int64)
        self._reads_by_contig = np.zeros(len(windows.contigs) + 1, np.int64)
        self._stacks = Stacks()
        self._n_mapped = 0
        self._n_well_formed = 0
        self._n_on_targets = 0
        self._n_counted = 0  # without secondary alignments
        self._last_place = 0  # of the last read so far, with contigs in the file's own order

    def add(self, reads: Reads) -> None:
        """Add the file's next reads to the sums."""
        self._require_sorted(reads)
        contig_n = self._contig_numbers[reads.contig_n]
        origin_n = contig_origins(contig_n)
        first_n = origin_n + reads.first_n
        last_n = origin_n + reads.last_n

        windows = self._windows
        if self._recipe.assay == "amplicon":
            row_n = amplicon_rows(first_n, last_n, reads.is_reverse_n, windows.first_t, windows.last_t, self._reach_t)
            is_usable_n = reads.is_well_formed_n  # all the reads of an amplicon look like duplicates
        else:
            row_n = window_rows(first_n, windows.first_t, windows.last_t)
            is_usable_n = reads.is_well_formed_n & ~reads.is_duplicate_n
        is_counted_n = is_usable_n & (reads.mapq_n >= self._recipe.min_mapq)
        np.add.at(self._count_t, row_n[is_counted_n], 1)

        # The other sums serve the checks of the file, and the matrix's column `duplicated`.
        is_primary_n = ~reads.is_secondary_n
        is_usable_primary_n = is_usable_n & is_primary_n
        np.add.at(self._primary_t, row_n[is_usable_primary_n], 1)
        np.add.at(self._poorly_mapped_t, row_n[is_usable_primary_n & (reads.mapq_n < POOR_MAPQ)], 1)
        np.add.at(self._reads_by_contig, contig_n[is_usable_primary_n], 1)
        self._n_mapped += int(np.count_nonzero(is_primary_n))
        self._n_well_formed += int(np.count_nonzero(is_primary_n & reads.is_well_formed_n))
        is_on_target_n = is_primary_n & reads.is_well_formed_n & (row_n != NO_TARGET)
        self._n_on_targets += int(np.count_nonzero(is_on_target_n))
        self._n_counted += int(np.count_nonzero(is_on_target_n & is_counted_n))
        five_prime_n = np.where(reads.is_reverse_n, last_n, first_n)
        self._stacks += count_stacks(five_prime_n[contig_n != self._untargeted])

    def finish(self) -> Tally:
        """Return the sums, unless most of the file's reads could not be counted."""
        if 2 * self._n_well_formed < self._n_mapped:
            lost_share = 1 - self._n_well_formed / self._n_mapped
            raise InputError(
                f"{self._file.path}: {lost_share:.0%} of its reads cannot be counted: they lack a read group "
                "or their bases, or are spliced as in RNA-seq. If the first, run `samtools addreplacerg`."
            )
        primary_t = self._primary_t[:-1]
        mismatch = find_mismatch(self._recipe.assay, self._windows, primary_t, self._reads_by_contig[:-1], self._stacks)
        has_contig_t = np.isin(self._windows.contig_t, self._contig_numbers)
        n_usable = int(primary_t.sum())
        losses = Losses(
            n_mapped=self._n_mapped,
            n_on_targets=self._n_on_targets,
            n_duplicates=self._n_on_targets - n_usable,
            n_poorly_mapped=n_usable - self._n_counted,
        )
        return Tally(
            count_t=np.where(has_contig_t, self._count_t[:-1], NO_CALL),
            primary_t=primary_t,
            poorly_mapped_t=self._poorly_mapped_t[:-1],
            losses=losses,
            mismatch=mismatch,
        )

    def _require_sorted(self, reads: Reads) -> None:
        place_n = contig_origins(reads.contig_n) + reads.first_n
        if place_n[0] < self._last_place or (place_n[1:] < place_n[:-1]).any():
            raise InputError(f"{self._file.path}: its reads are not sorted by position. Sort it with `samtools sort`.")
        self._last_place = place_n[-1]
