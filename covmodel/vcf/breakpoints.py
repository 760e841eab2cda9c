"""Where a record's breakpoints may lie, given that depth is seen only at the targets.

These bounds are not written as CIPOS and CIEND. Annotators widen a call by those, and on a panel the next target
may be a hundred million bases away. A narrower range would claim more than depth shows.
"""

import numpy as np
import pandas as pd

from covmodel.data.extents import UNMASKED_STATUSES
from covmodel.genome.intervals import CONTIG_SHIFT
from covmodel.genome.target_index import TargetIndex

MOSAIC_SLACK_TARGETS = 8  # by judgement: a faint event's end is seldom off by more
NO_BOUND = 0  # in place of a base


def breakpoint_bounds(
    records: pd.DataFrame, is_mosaic_j: np.ndarray, targets: pd.DataFrame, index: TargetIndex
) -> dict[str, np.ndarray]:
    """Return the bases between which each record's event starts, and those between which it stops.

    An event may reach out to the next unmasked target. Without one on its contig, `outer_start` is 1 and `outer_stop`
    is NO_BOUND. A mosaic is faint, so its ends may be off by a few targets, either way. Only it has inner bounds.
    """
    # Axis n is the unmasked targets, with one added before all contigs and one after them.
    is_unmasked_t = targets["status"].isin(UNMASKED_STATUSES).to_numpy()
    beyond_all = np.iinfo(np.int64).max // 2  # with room for the sums below
    start_n = np.r_[-1, index.start_t[is_unmasked_t], beyond_all]
    reach_n = np.maximum.accumulate(np.r_[-1, index.end_t[is_unmasked_t], beyond_all])
    slack_j = is_mosaic_j * MOSAIC_SLACK_TARGETS

    origin_j = index.origins(records)
    start_j = records["start"].to_numpy()
    end_j = records["end"].to_numpy()
    # The neighbours are the nearest targets that stick out of the record. They need not be the rows next to its own:
    # a target that lies wholly between POS and END says nothing about the bases outside.
    previous_j = np.searchsorted(start_n, origin_j + start_j) - 1
    next_j = np.searchsorted(reach_n, origin_j + end_j, side="right")

    def first_base(target_j: np.ndarray) -> np.ndarray:
        return start_n.take(target_j, mode="clip") - origin_j

    def last_base(target_j: np.ndarray) -> np.ndarray:
        return reach_n.take(target_j, mode="clip") - origin_j

    outer_start_j = (last_base(previous_j - slack_j) + 1).clip(1, start_j)
    inner_start_j = first_base(previous_j + 1 + slack_j).clip(start_j, end_j)
    inner_stop_j = last_base(next_j - 1 - slack_j).clip(start_j, end_j)
    outer_stop_j = np.maximum(first_base(next_j + slack_j) - 1, end_j)
    is_on_later_contig_j = outer_stop_j >> CONTIG_SHIFT > 0
    return {
        "outer_start": outer_start_j,
        "inner_start": np.where(is_mosaic_j, inner_start_j, NO_BOUND),
        "inner_stop": np.where(is_mosaic_j, inner_stop_j, NO_BOUND),
        "outer_stop": np.where(is_on_later_contig_j, NO_BOUND, outer_stop_j),
    }
