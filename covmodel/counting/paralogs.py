"""Count the reads of paralogues, whatever their mapping quality, and the bases that tell them apart.

A *slot* is one part of one member, numbered through all groups. Each has two sums: the reads that lie there, and the
*votes*, which are the reads of the part in any member that have this member's bases. Places are those of one file.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from covmodel.counting import decode
from covmodel.counting.assign import add_paralog_reads
from covmodel.counting.header import AlignmentFile, read_contig_keys
from covmodel.data.paralog_reads import NOT_COUNTED
from covmodel.genome.intervals import CONTIG_SHIFT
from covmodel.genome.paralogs import MAX_MEMBERS, Group

PADDING = 250  # as for a capture's targets. It is the same for all assays, since it only takes in more of the gene.
READ_MARGIN = 1000  # by judgement: a short read that begins further from a window does not reach it
BAM_LETTERS = "=ACMGRSVTWYHKDBN"  # by their codes in a record
COMPLEMENTS = str.maketrans("ACGT", "TGCA")
_LEFT_OUT = decode.SECONDARY | decode.SUPPLEMENTARY


@dataclass(frozen=True)
class ParalogWindows:
    """Where one file has the parts of some groups, and their differences."""

    first_w: np.ndarray  # sorted, and no two windows overlap
    last_w: np.ndarray
    slot_w: np.ndarray
    difference_i: np.ndarray  # of `decode.DIFFERENCE`, sorted. It is empty if the file's bases cannot be read.
    is_known_2n: np.ndarray  # whether the file can give the reads of each slot, and its votes

    @classmethod
    def of(cls, file: AlignmentFile, groups: Sequence[Group]) -> Self:
        """Find the groups in a file. One is left out if the file lacks the contig of a member."""
        keys = read_contig_keys(file) if groups else []
        has_bases = not file.is_cram or file.reference is not None
        windows = [np.zeros((0, 3), np.int64)]
        differences = [np.zeros(0, decode.DIFFERENCE)]
        is_present_n: list[bool] = []
        for group in groups:
            slot_jm = len(is_present_n) + np.arange(group.start_jm.size).reshape(group.start_jm.shape)
            is_present = set(group.contigs) <= set(keys)
            is_present_n += [is_present] * slot_jm.size
            if is_present:
                origin_m = np.array([keys.index(contig) << CONTIG_SHIFT for contig in group.contigs])
                columns = [origin_m + group.start_jm, origin_m + group.end_jm, slot_jm]
                windows.append(np.column_stack([column.ravel() for column in columns]))
                if has_bases:
                    differences.append(_differences(group, origin_m, slot_jm[:, 0]))

        table = np.concatenate(windows)
        first_w, last_w, slot_w = table[np.argsort(table[:, 0])].T
        halfway_w = (last_w[:-1] + first_w[1:]) // 2
        return cls(
            first_w=np.maximum(first_w - PADDING, np.append(0, halfway_w + 1)[: len(first_w)]),
            last_w=np.minimum(last_w + PADDING, np.append(halfway_w, last_w[-1:] + PADDING)),
            slot_w=slot_w.copy(),
            difference_i=np.sort(np.concatenate(differences), order="place"),
            is_known_2n=np.outer([True, has_bases], np.array(is_present_n, bool)),
        )

    def add_reads(self, read_n: np.ndarray, keeps_duplicates: bool, sum_2n: np.ndarray) -> None:
        """Add some sorted reads to the sums."""
        if not len(self.first_w) or read_n[0]["first"] > self.last_w[-1]:
            return
        if read_n[-1]["first"] < self.first_w[0] - READ_MARGIN:
            return
        left_out = _LEFT_OUT if keeps_duplicates else _LEFT_OUT | decode.DUPLICATE
        add_paralog_reads(read_n, left_out, self.first_w, self.last_w, self.slot_w, sum_2n)

    def finished(self, sum_2n: np.ndarray) -> np.ndarray:
        """Return the sums of a whole file, with NOT_COUNTED for those that it cannot give."""
        return np.where(self.is_known_2n, sum_2n, NOT_COUNTED)


def _differences(group: Group, origin_m: np.ndarray, first_slot_j: np.ndarray) -> np.ndarray:
    """Return a record for each difference in each member, since a read may lie on any."""
    pairs = list(combinations(range(len(group.genes)), 2))
    records = []
    for difference, part in zip(group.differences, group.part_i, strict=True):
        same_pairs = sum(1 << n for n, (a, b) in enumerate(pairs) if difference.bases[a] == difference.bases[b])
        for origin, position, is_reverse in zip(origin_m, difference.positions, group.is_reverse, strict=True):
            bases = difference.bases.translate(COMPLEMENTS) if is_reverse else difference.bases
            codes = [BAM_LETTERS.index(letter) for letter in bases] + [decode.NO_BASE] * (MAX_MEMBERS - len(bases))
            records.append((origin + position, first_slot_j[part], same_pairs, codes))
    return np.array(records, decode.DIFFERENCE)
