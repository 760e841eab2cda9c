"""Each sample's totals and depth, and which samples have too few reads to be called."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.core.stats import Moments
from covmodel.pca.depth import RATIO_BINS

# All of these are by judgement.
EMPTY_SHARE = 1 / 25  # of the typical sample's depth; such reads may all be contamination
LOW_DEPTH_SHARE = 1 / 6  # of the same; the library has probably failed
MIN_MEAN_COUNT = 0.5
MIN_CONSTANT_CELLS = 10  # equal counts in fewer may be chance
LEAST_MEAN_COUNT = 1e-3  # stands in for 0 under a log

# Two constants of the SplitMix64 generator. Saved models hold fingerprints, so these must not change.
_FIRST_MIXER = np.uint64(0x9E3779B97F4A7C15)
_SECOND_MIXER = np.uint64(0xBF58476D1CE4E5B9)


@dataclass(frozen=True)
class Totals:
    """Sums over each sample's counts. Those of disjoint blocks add."""

    moments: Moments  # without the mitochondrion
    fingerprint_s: np.ndarray  # a hash: the counts, each weighted by its scrambled row

    @classmethod
    def of(cls, rows: np.ndarray, counts_ts: np.ndarray, nuclear_t: np.ndarray) -> Self:
        """Return the totals of one block."""
        weight_t = (rows.astype(np.uint64) + np.uint64(1)) * _FIRST_MIXER
        weight_t = (weight_t ^ (weight_t >> np.uint64(29))) * _SECOND_MIXER
        fingerprint_s = np.einsum("t,ts->s", weight_t, counts_ts.view(np.uint32), dtype=np.uint64)
        return cls(moments=Moments.of(counts_ts, nuclear_t), fingerprint_s=fingerprint_s)

    def __add__(self, other: Self) -> Self:
        return type(self)(moments=self.moments + other.moments, fingerprint_s=self.fingerprint_s + other.fingerprint_s)

    @property
    def positive_mean_s(self) -> np.ndarray:
        """Each sample's mean count, held above 0 so that it has a log."""
        return self.moments.mean.clip(LEAST_MEAN_COUNT)

    @property
    def has_reads_s(self) -> np.ndarray:
        """Whether each sample has some reads, and not just one number that fills its column."""
        may_vary_s = (self.moments.variance > 0) | (self.moments.count < MIN_CONSTANT_CELLS)
        return (self.moments.mean >= MIN_MEAN_COUNT) & may_vary_s

    @property
    def twin_s(self) -> np.ndarray:
        """The first sample with the same counts, which for most is the sample itself."""
        _, first, inverse = np.unique(self.fingerprint_s, return_index=True, return_inverse=True)
        return first[inverse]


@dataclass(frozen=True)
class Depths:
    """How deeply each sample was sequenced."""

    log_depth_s: np.ndarray  # relative to the reference's typical sample
    typical_count: float  # of that sample, at a typical target with two copies


@dataclass(frozen=True)
class Failures:
    """The samples that fail for a lack of reads. The fit finds those that fail for their noise."""

    empty_s: np.ndarray  # all their cells are masked
    low_depth_s: np.ndarray  # their calls are filtered
    missing_reads_s: np.ndarray  # likewise; these are found last, when the kits are known

    @property
    def sound_s(self) -> np.ndarray:
        """Whether each sample has none of the failures."""
        return ~self.empty_s & ~self.low_depth_s & ~self.missing_reads_s


def refine_depths(guess_s: np.ndarray, histogram_sj: np.ndarray) -> np.ndarray:
    """Return the guessed log depths plus the median of each sample's log ratios, if it has any."""
    return guess_s + RATIO_BINS.median(histogram_sj) * histogram_sj.any(axis=1)


def find_failures(totals: Totals, depths: Depths) -> Failures:
    """Decide which samples are empty, and which have too low a depth."""
    is_near_zero_s = depths.log_depth_s < np.log(EMPTY_SHARE)
    # Half a read is added to each count before its log is taken, so a median count of 0 reads as 0.5.
    is_mostly_zeros_s = np.exp(depths.log_depth_s) * depths.typical_count < 1
    empty_s = ~totals.has_reads_s | is_near_zero_s | is_mostly_zeros_s
    low_depth_s = ~empty_s & (depths.log_depth_s < np.log(LOW_DEPTH_SHARE))
    return Failures(empty_s=empty_s, low_depth_s=low_depth_s, missing_reads_s=np.zeros_like(empty_s))
