"""Which samples, targets and cells are left out. A masked cell is MISSING, and weighs nothing anywhere."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.blocks.store import MISSING
from covmodel.core.arrays import F32
from covmodel.core.kernels import compiled
from covmodel.data.findings import PASS
from covmodel.survey.samples import MIN_CONSTANT_CELLS, Depths

# Saved models hold indices into this, so a new status goes at its end.
TARGET_STATUSES = (
    PASS,
    "mitochondrial",
    "unknown_ploidy",
    "no_reads",
    "low_coverage",
    "too_few_samples",
    "constant",
    "centromere",
    "not_in_model",
    "not_counted",
    "changed_neighbour",
)
CENTROMERE = TARGET_STATUSES.index("centromere")
MIN_SAMPLES = 2  # a count can only be judged against another
# A target needs this share of the typical target's count, but held between these counts. Both are by judgement.
LOW_COVERAGE_SHARE = 0.03
LOW_COVERAGE_RANGE = (1, 5)


@dataclass(frozen=True)
class Masks:
    """What a worker needs to know of the samples, to mask a block and to scale its counts."""

    log_depth_s: np.ndarray  # relative to the typical sample
    empty_s: np.ndarray
    good_s: np.ndarray  # whether targets may be judged by the sample
    kit_gs: np.ndarray  # whether the sample belongs to each kit that lacks some targets
    ploidy_rs: np.ndarray
    typical_count: float  # of the typical sample, at a typical target with two copies

    @classmethod
    def of_samples(cls, depths: Depths, empty_s: np.ndarray, good_s: np.ndarray) -> Self:
        """Return masks that know no kits and no ploidies yet."""
        no_rows = np.zeros((0, len(empty_s)), np.int8)
        return cls(
            log_depth_s=depths.log_depth_s,
            empty_s=empty_s,
            good_s=good_s,
            kit_gs=no_rows,
            ploidy_rs=no_rows,
            typical_count=depths.typical_count,
        )


def relative_depths(counts_ts: np.ndarray, masks: Masks) -> np.ndarray:
    """Return the counts as they would be at the typical depth, with NaN for missing cells and empty samples."""
    scale_s = np.where(masks.empty_s, np.nan, np.exp(-masks.log_depth_s))
    depth_ts = counts_ts.astype(F32) * scale_s.astype(F32)
    depth_ts[counts_ts < 0] = np.nan
    return depth_ts


def mask_cells(counts_ts: np.ndarray, region_t: np.ndarray, lacking_tg: np.ndarray, masks: Masks) -> np.ndarray:
    """Mask the counts in place, and return them.

    A cell is masked if its sample is empty, has no copy of that region, or is of a kit that lacks that target.
    """
    is_absent_rs = (masks.ploidy_rs == 0) | masks.empty_s
    if is_absent_rs.any(axis=1)[region_t].any():
        np.copyto(counts_ts, np.int32(MISSING), where=is_absent_rs[region_t])
    for lacking_t, member_s in zip(lacking_tg.T, masks.kit_gs, strict=False):
        counts_ts[np.ix_(lacking_t, member_s)] = MISSING
    return counts_ts


def judge_targets(masked_ts: np.ndarray, status_t: np.ndarray, masks: Masks) -> tuple[np.ndarray, np.ndarray]:
    """Return each target's status and mean count in the good samples. A fault that `status_t` already has is kept."""
    n_cells_t, total_t, largest_t = _summarize_targets(masked_ts, masks.good_s)
    mean_t = total_t / n_cells_t.clip(1)
    least_mean = np.clip(LOW_COVERAGE_SHARE * masks.typical_count, *LOW_COVERAGE_RANGE)
    faults = {  # the first that holds is the status
        "too_few_samples": n_cells_t < MIN_SAMPLES,
        "no_reads": total_t == 0,
        "low_coverage": mean_t < least_mean,
        "constant": (total_t == n_cells_t * largest_t) & (n_cells_t >= MIN_CONSTANT_CELLS),
    }
    fault_t = np.select(list(faults.values()), [TARGET_STATUSES.index(name) for name in faults], 0)
    return np.where(status_t > 0, status_t, fault_t).astype(np.int8), mean_t


@compiled
def _summarize_targets(counts_ts: np.ndarray, good_s: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the number, the sum and the largest of each target's unmasked counts in the good samples."""
    n_cells_t = np.empty(len(counts_ts), np.int64)
    total_t = np.empty(len(counts_ts), np.int64)
    largest_t = np.empty(len(counts_ts), np.int64)
    for t in range(len(counts_ts)):
        counts_s = counts_ts[t]
        n_cells = np.int32(0)
        total = np.int64(0)
        largest = np.int32(MISSING)
        for s in range(len(counts_s)):
            count = counts_s[s] if good_s[s] else np.int32(MISSING)
            n_cells = np.int32(n_cells + (count >= 0))
            total += max(count, np.int32(0))
            largest = max(largest, count)
        n_cells_t[t] = n_cells
        total_t[t] = total
        largest_t[t] = largest
    return n_cells_t, total_t, largest_t
