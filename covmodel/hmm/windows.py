"""Copy ratios summed over windows of adjacent targets, which are few enough to search in every sample at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.core.arrays import F32, Array, Columns, changes, stretches
from covmodel.core.device import array_module, to_host
from covmodel.core.kernels import Kernel, lanes, rows
from covmodel.genome.regions import MAX_LOCUS_BASES, MAX_LOCUS_GAP_BASES, Coordinates
from covmodel.hmm.emissions import MAX_RATIO, Evidence


def assign_windows(region_t: np.ndarray, size: int) -> np.ndarray:
    """Return each target's window. A window holds up to `size` adjacent targets of one region."""
    starts, stops = stretches(changes(region_t))
    place_in_region_t = np.arange(len(region_t)) - np.repeat(starts, stops - starts)
    return np.cumsum(place_in_region_t % size == 0) - 1


@dataclass(frozen=True)
class Windows(Columns):
    """Where each window lies."""

    first_w: np.ndarray  # rows of the cohort
    stop_w: np.ndarray
    region_w: np.ndarray
    start_w: np.ndarray  # bases
    end_w: np.ndarray

    @classmethod
    def of(cls, window_t: np.ndarray, region_t: np.ndarray, places: Coordinates) -> Self:
        """Return the windows that some targets have been assigned to."""
        first_w, stop_w = stretches(changes(window_t))
        return cls(
            first_w=first_w,
            stop_w=stop_w,
            region_w=region_t[first_w],
            start_w=places.start_t[first_w],
            end_w=places.end_t[stop_w - 1],
        )

    @property
    def gap_w(self) -> np.ndarray:
        """The bases between each window and the one before it. That means nothing at the start of a region."""
        return self.start_w - np.roll(self.end_w, 1)

    def loci(self) -> np.ndarray:
        """Return each window's share of its locus. A locus has no wide gap, and is no longer than a gene can be."""
        starts, stops = stretches(changes(self.region_w) | (self.gap_w > MAX_LOCUS_GAP_BASES))
        part_w = (self.start_w - np.repeat(self.start_w[starts], stops - starts)) // MAX_LOCUS_BASES
        starts, stops = stretches(changes(np.repeat(starts, stops - starts), part_w))
        return np.repeat(1 / (stops - starts), stops - starts)


@dataclass(frozen=True)
class WindowSums(Columns):
    """The copy ratios of some targets, summed over the windows that they touch."""

    window_w: np.ndarray
    sums_w2s: np.ndarray  # sum(weight), then sum(weight * ratio)
    design_wu: np.ndarray  # the sum of how far each of a sample's unknowns moves the targets, per prior deviation

    @classmethod
    def of(
        cls,
        evidence: Evidence,
        ploidy_rs: np.ndarray,
        region_t: np.ndarray,
        window_t: np.ndarray,
        counted_t: np.ndarray,
        design_tu: np.ndarray,
    ) -> Self:
        """Sum the cells of the counted targets. With mean = expected * ploidy / 2:

        ratio = min(count / mean, MAX_RATIO)
        weight = 1 / (1 / mean + dispersion)
        """
        xp = array_module(evidence.counts_ts)
        first_w, stop_w = stretches(changes(window_t))
        sums_w2s = xp.zeros((len(first_w), 2, ploidy_rs.shape[1]), F32)
        _add_ratios(
            sums_w2s,
            xp.asarray(first_w),
            xp.asarray(stop_w),
            evidence.counts_ts,
            evidence.expected_ts,
            evidence.dispersion_ts,
            xp.asarray(ploidy_rs, F32),
            xp.asarray(np.where(counted_t, region_t.astype(np.int64), -1)),
        )
        design_wu = np.add.reduceat(design_tu, first_w, dtype=F32)
        return cls(window_w=window_t[first_w], sums_w2s=to_host(sums_w2s), design_wu=design_wu)

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """Return the sums of several blocks together. A window may reach into more than one."""
        window_w = np.unique(np.concatenate([part.window_w for part in parts]))
        sums_w2s = np.zeros((len(window_w), *parts[0].sums_w2s.shape[1:]), F32)
        design_wu = np.zeros((len(window_w), parts[0].design_wu.shape[1]), F32)
        for part in parts:
            place = np.searchsorted(window_w, part.window_w)
            sums_w2s[place] += part.sums_w2s
            design_wu[place] += part.design_wu
        return cls(window_w=window_w, sums_w2s=sums_w2s, design_wu=design_wu)


@Kernel
def _add_ratios(
    sums_w2s: Array,
    first_w: Array,
    stop_w: Array,
    counts_ts: Array,
    expected_ts: Array,
    dispersion_ts: Array,
    ploidy_rs: Array,
    region_t: Array,
) -> None:
    """Add each target to its window in `sums_w2s`. A target whose region is negative is left out."""
    for w in rows(sums_w2s.shape[0]):
        weight_s = sums_w2s[w, 0]
        weighted_ratio_s = sums_w2s[w, 1]
        for t in range(first_w[w], stop_w[w]):
            if region_t[t] >= 0:
                ploidy_s = ploidy_rs[region_t[t]]
                for s in lanes(counts_ts.shape[1]):
                    inverse_mean = F32(2) / (expected_ts[t, s] * max(ploidy_s[s], F32(1)))
                    weight = F32(counts_ts[t, s] >= 0) / (inverse_mean + dispersion_ts[t, s])
                    weight_s[s] += weight
                    weighted_ratio_s[s] += weight * min(F32(counts_ts[t, s]) * inverse_mean, MAX_RATIO)
