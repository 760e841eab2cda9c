"""CIPOS and CIEND: where a record's breakpoints may lie, given that depth is seen only at the targets."""

import numpy as np
import pandas as pd

from covmodel.data.extents import UNMASKED_STATUSES
from covmodel.genome.intervals import CONTIG_SHIFT
from covmodel.genome.target_index import TargetIndex
from covmodel.vcf.header import ContigLengths

MOSAIC_SLACK_TARGETS = 8  # by judgement: a faint event's end is seldom off by more
_UNKNOWN_LENGTH = -1


def breakpoint_ranges(
    records: pd.DataFrame, is_mosaic_j: np.ndarray, targets: pd.DataFrame, index: TargetIndex, lengths: ContigLengths
) -> tuple[list[str], list[str]]:
    """Return the text of each record's CIPOS and CIEND.

    A breakpoint may lie anywhere out to the next unmasked target, or else to the contig's end. A mosaic is faint, so
    its breakpoints may be off by a few targets, either way.
    """
    # Axis n is the unmasked targets, with one added before all contigs and one after them.
    is_unmasked_t = targets["status"].isin(UNMASKED_STATUSES).to_numpy()
    beyond_all = np.iinfo(np.int64).max
    start_n = np.r_[-1, index.start_t[is_unmasked_t], beyond_all]
    reach_n = np.maximum.accumulate(np.r_[-1, index.end_t[is_unmasked_t], beyond_all])
    slack_j = is_mosaic_j * MOSAIC_SLACK_TARGETS

    origin_j = index.origins(records)
    pos_j = records["pos"].to_numpy()
    end_j = records["end"].to_numpy()
    # The neighbours are the nearest targets that stick out of the record. They need not be the rows next to its own:
    # a target that lies wholly between POS and END says nothing about the bases outside.
    previous_j = np.searchsorted(start_n, origin_j + records["start"].to_numpy()) - 1
    next_j = np.searchsorted(reach_n, origin_j + end_j, side="right")

    def base_before(target_j: np.ndarray) -> np.ndarray:
        return start_n.take(target_j, mode="clip") - origin_j - 1

    def last_base(target_j: np.ndarray) -> np.ndarray:
        return reach_n.take(target_j, mode="clip") - origin_j

    earliest_pos_j = last_base(previous_j - slack_j).clip(1, pos_j)
    latest_pos_j = np.where(is_mosaic_j, base_before(previous_j + 1 + slack_j).clip(pos_j, end_j), pos_j)
    earliest_end_j = np.where(is_mosaic_j, last_base(next_j - 1 - slack_j).clip(pos_j, end_j), end_j)
    latest_end_j = np.maximum(base_before(next_j + slack_j), end_j)

    is_on_later_contig_j = latest_end_j >> CONTIG_SHIFT > 0
    length_j = [lengths[contig] or _UNKNOWN_LENGTH for contig in records["contig"].tolist()]
    latest_end_j = np.where(is_on_later_contig_j, length_j, latest_end_j)

    cipos = _spell_ranges(earliest_pos_j - pos_j, latest_pos_j - pos_j)
    ciend = _spell_ranges(earliest_end_j - end_j, latest_end_j - end_j)
    return cipos, ciend


def _spell_ranges(low_j: np.ndarray, high_j: np.ndarray) -> list[str]:
    """Return each range as `low,high`. A negative `high` comes from an unknown length, and is written as missing."""
    ranges = zip(low_j.tolist(), high_j.tolist(), strict=True)
    return [f"{low},{high}" if high >= 0 else f"{low},." for low, high in ranges]
