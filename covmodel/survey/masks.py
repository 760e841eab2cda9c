"""Which samples, targets and cells are left out. A masked cell is MISSING, and weighs nothing anywhere."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.blocks.store import MISSING
from covmodel.core.arrays import F32
from covmodel.core.kernels import compiled
from covmodel.core.stats import Moments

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
        return cls(Moments.of(counts_ts, nuclear_t), fingerprint_s)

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


def mask_cells(counts_ts: np.ndarray, region_t: np.ndarray, lacking_tg: np.ndarray, masks: Masks) -> np.ndarray:
    """In place: the cells of empty samples, of contigs that a sample has no copy of, and that its kit lacks."""
    absent_rs = (masks.ploidy_rs == 0) | masks.empty_s
    if absent_rs.any(axis=1)[region_t].any():
        np.copyto(counts_ts, np.int32(MISSING), where=absent_rs[region_t])
    for lacking_t, member_s in zip(lacking_tg.T, masks.kit_gs, strict=False):
        counts_ts[np.ix_(lacking_t, member_s)] = MISSING
    return counts_ts


@compiled
def _summarize_targets(counts_ts: np.ndarray, good_s: np.ndarray, out_t3: np.ndarray) -> None:
    for t in range(len(counts_ts)):
        row_s, n, total, most = counts_ts[t], np.int32(0), np.int64(0), np.int32(MISSING)
        for s in range(len(row_s)):
            count = row_s[s] if good_s[s] else np.int32(MISSING)
            n, total, most = np.int32(n + (count >= 0)), total + max(count, np.int32(0)), max(most, count)
        out_t3[t, 0], out_t3[t, 1], out_t3[t, 2] = n, total, most


def judge_targets(masked_ts: np.ndarray, status_t: np.ndarray, masks: Masks) -> tuple[np.ndarray, np.ndarray]:
    """Each target's status and mean count. A status that is given already stands."""
    _summarize_targets(masked_ts, masks.good_s, summary_t3 := np.empty((len(masked_ts), 3), np.int64))
    n_t, total_t, most_t = summary_t3.T
    mean_t = total_t / n_t.clip(1)
    faults = {
        "too_few_samples": n_t < MIN_SAMPLES,
        "no_reads": total_t == 0,
        "low_coverage": mean_t < np.clip(LOW_COVERAGE_SHARE * masks.typical_count, *LOW_COVERAGE_RANGE),
        "constant": (total_t == n_t * most_t) & (n_t >= MIN_CONSTANT_CELLS),
    }
    found_t = np.select(list(faults.values()), [TARGET_STATUSES.index(name) for name in faults], 0)
    return np.where(status_t > 0, status_t, found_t).astype(np.int8), mean_t
