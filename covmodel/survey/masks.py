"""Which samples, targets and cells are left out. A masked cell is MISSING, and weighs nothing anywhere."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from covmodel.blocks.store import MISSING
from covmodel.core.arrays import F32, Array
from covmodel.core.device import array_module, to_host
from covmodel.core.kernels import Kernel, bits_of, lanes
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
    "paralog",
)
CENTROMERE = TARGET_STATUSES.index("centromere")
NOT_COUNTED = TARGET_STATUSES.index("not_counted")
PARALOG = TARGET_STATUSES.index("paralog")
MIN_SAMPLES = 2  # a count can only be judged against another
# A target needs this share of the typical target's count, but held between these counts. Both are by judgement.
LOW_COVERAGE_SHARE = 0.03
LOW_COVERAGE_RANGE = (1, 5)
_HUGE_BITS = int(F32(1e30).view(np.int32))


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

    @property
    def scale_s(self) -> np.ndarray:
        """What turns each sample's counts into those at the typical depth."""
        return np.exp(-self.log_depth_s).astype(F32)

    def of_group(self, samples: np.ndarray) -> Self:
        """Return the masks of some of the samples."""
        return replace(
            self,
            log_depth_s=self.log_depth_s[samples],
            empty_s=self.empty_s[samples],
            good_s=self.good_s[samples],
            kit_gs=self.kit_gs[:, samples],
            ploidy_rs=self.ploidy_rs[:, samples],
        )


@dataclass(frozen=True)
class TargetCounts:
    """Summaries of each target's unmasked counts in the good samples. They are on the host."""

    n_cells_t: np.ndarray
    total_t: np.ndarray
    largest_t: np.ndarray
    highest_t: np.ndarray  # of the counts at the typical depth
    lowest_t: np.ndarray

    @classmethod
    def of(cls, counts_ts: Array, scale_s: np.ndarray) -> Self:
        """Summarize a block. `scale_s` is one over the depth, or 0 for a sample to leave out."""
        xp = array_module(counts_ts)
        summary_5t = xp.empty((5, len(counts_ts)), np.int64)
        _summarize_targets(summary_5t, counts_ts, xp.asarray(scale_s))
        summary_5t = to_host(summary_5t)
        n_cells_t, total_t, largest_t = summary_5t[:3]
        highest_t, lowest_t = summary_5t[3:].astype(np.int32).view(F32)
        return cls(n_cells_t=n_cells_t, total_t=total_t, largest_t=largest_t, highest_t=highest_t, lowest_t=lowest_t)


def relative_depths(counts_ts: Array, masks: Masks) -> Array:
    """Return the counts as they would be at the typical depth, with NaN for missing cells and empty samples."""
    xp = array_module(counts_ts)
    depth_ts = counts_ts.astype(F32)
    depth_ts *= xp.asarray(np.where(masks.empty_s, F32(np.nan), masks.scale_s))
    xp.copyto(depth_ts, F32(np.nan), where=counts_ts < 0)
    return depth_ts


def mask_cells(counts_ts: Array, region_t: np.ndarray, lacking_tg: np.ndarray, masks: Masks) -> Array:
    """Mask the counts in place, on either device, and return them.

    A cell is masked if its sample is empty, has no copy of that region, or is of a kit that lacks that target.
    """
    xp = array_module(counts_ts)

    def mask(chosen_t: np.ndarray, chosen_s: np.ndarray) -> None:
        if chosen_t.any() and chosen_s.any():
            counts_ts[xp.asarray(np.flatnonzero(chosen_t)[:, None]), xp.asarray(np.flatnonzero(chosen_s))] = MISSING

    mask(np.ones(len(region_t), bool), masks.empty_s)
    for region in np.flatnonzero(np.bincount(region_t)):
        mask(region_t == region, masks.ploidy_rs[region] == 0)
    for lacking_t, member_s in zip(lacking_tg.T, masks.kit_gs, strict=False):
        mask(lacking_t, member_s)
    return counts_ts


def judge_targets(summary: TargetCounts, status_t: np.ndarray, masks: Masks) -> tuple[np.ndarray, np.ndarray]:
    """Return each target's status and mean count in the good samples. A fault that `status_t` already has is kept."""
    n_cells_t = summary.n_cells_t
    mean_t = summary.total_t / n_cells_t.clip(1)
    least_mean = np.clip(LOW_COVERAGE_SHARE * masks.typical_count, *LOW_COVERAGE_RANGE)
    faults = {  # the first that holds is the status
        "too_few_samples": n_cells_t < MIN_SAMPLES,
        "no_reads": summary.total_t == 0,
        "low_coverage": mean_t < least_mean,
        "constant": (summary.total_t == n_cells_t * summary.largest_t) & (n_cells_t >= MIN_CONSTANT_CELLS),
    }
    fault_t = np.select(list(faults.values()), [TARGET_STATUSES.index(name) for name in faults], 0)
    return np.where(status_t > 0, status_t, fault_t).astype(np.int8), mean_t


@Kernel
def _summarize_targets(summary_5t: Array, counts_ts: Array, scale_s: Array) -> None:
    """Fill a row for each field of `TargetCounts`.

    The last two get the bits of floats. Without a sign those sort as the floats do, and their extremes vectorize.
    """
    for t in lanes(len(counts_ts)):
        n_cells = np.int32(0)
        total = np.int64(0)
        largest = np.int32(0)
        highest = np.int32(0)
        lowest = np.int32(_HUGE_BITS)
        for s in range(len(scale_s)):
            is_known = (counts_ts[t, s] >= 0) & (scale_s[s] > 0)
            count = np.int32(counts_ts[t, s] * is_known)
            depth = bits_of(F32(count) * scale_s[s])
            n_cells = np.int32(n_cells + is_known)
            total += count
            largest = max(largest, count)
            highest = max(highest, depth)
            lowest = min(lowest, depth if is_known else np.int32(_HUGE_BITS))
        summary_5t[0, t] = n_cells
        summary_5t[1, t] = total
        summary_5t[2, t] = largest
        summary_5t[3, t] = highest
        summary_5t[4, t] = lowest
