"""Which samples, targets and cells are left out. A masked cell is MISSING, and weighs nothing anywhere."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.arrays import F32
from covmodel.blocks.store import MISSING
from covmodel.kits import lacking_cells
from covmodel.stats import Moments

PASS = "PASS"
EMPTY_SHARE, LOW_DEPTH_SHARE = 1 / 25, 1 / 6  # of the cohort's median depth
MIN_MEAN_COUNT = 0.5
LOW_COVERAGE_SHARE, LOW_COVERAGE_RANGE = 0.03, (1, 5)  # of the typical target's count, but within these counts
MIN_SAMPLES = 2
MIN_CONSTANT_CELLS = 10  # equal counts in fewer may be chance
TARGET_STATUSES = (PASS, "mitochondrial", "unknown_ploidy", "no_reads", "low_coverage", "too_few_samples", "constant")


@dataclass(frozen=True)
class Totals:
    """Of each sample's counts."""

    moments: Moments
    fingerprint_s: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, counts_ts: np.ndarray, nuclear_t: np.ndarray) -> Self:
        mixed_t = (rows.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        mixed_t = (mixed_t ^ (mixed_t >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
        fingerprint_s = np.einsum("t,ts->s", mixed_t, counts_ts.view(np.uint32), dtype=np.uint64)
        return cls(Moments.of(counts_ts.astype(F32), (counts_ts >= 0) & nuclear_t[:, None], axis=0), fingerprint_s)

    def __add__(self, other: Self) -> Self:
        return type(self)(self.moments + other.moments, self.fingerprint_s + other.fingerprint_s)

    @property
    def has_reads_s(self) -> np.ndarray:
        return (self.moments.mean >= MIN_MEAN_COUNT) & (
            (self.moments.variance > 0) | (self.moments.count < MIN_CONSTANT_CELLS)
        )

    @property
    def twin_s(self) -> np.ndarray:
        """The first sample with the same counts, which for most is the sample itself."""
        _, first, inverse = np.unique(self.fingerprint_s, return_index=True, return_inverse=True)
        return first[inverse]


@dataclass(frozen=True)
class Masks:
    log_depth_s: np.ndarray  # relative to the cohort
    empty_s: np.ndarray
    good_s: np.ndarray  # fit to judge targets by
    kit_gs: np.ndarray
    ploidy_rs: np.ndarray
    typical_count: float


def relative_depths(counts_ts: np.ndarray, log_depth_s: np.ndarray, good_s: np.ndarray) -> np.ndarray:
    """Counts over read depth, or NaN where missing or of a sample that is not good."""
    depth_ts = counts_ts.astype(F32) * np.where(good_s, np.exp(-log_depth_s), np.nan).astype(F32)
    depth_ts[counts_ts < 0] = np.nan
    return depth_ts


def apply_masks(
    counts_ts: np.ndarray, region_t: np.ndarray, status_t: np.ndarray, masks: Masks
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The masked counts, and each target's status and mean count. A status that is given already stands."""
    absent_ts = (masks.ploidy_rs == 0)[region_t] | masks.empty_s
    counts_ts = np.where(absent_ts, np.int32(MISSING), counts_ts)
    if len(masks.kit_gs):
        depth_ts = relative_depths(counts_ts, masks.log_depth_s, ~masks.empty_s)
        counts_ts[lacking_cells(depth_ts, masks.kit_gs)] = MISSING
    raw = Moments.of(counts_ts.astype(F32), (counts_ts >= 0) & masks.good_s, axis=1)
    faults = {
        "too_few_samples": raw.count < MIN_SAMPLES,
        "no_reads": raw.mean == 0,
        "low_coverage": raw.mean < np.clip(LOW_COVERAGE_SHARE * masks.typical_count, *LOW_COVERAGE_RANGE),
        "constant": (raw.variance == 0) & (raw.count >= MIN_CONSTANT_CELLS),
    }
    found_t = np.select(list(faults.values()), [TARGET_STATUSES.index(name) for name in faults], 0)
    status_t = np.where(status_t > 0, status_t, found_t)
    counts_ts[status_t > 0] = MISSING
    return counts_ts, status_t, raw.mean
