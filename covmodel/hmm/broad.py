"""Whole contigs and long stretches whose depth is off: aneuploidies and mosaics.

They are found on coarse windows and become part of a sample's baseline, so that the HMM sees only what is left.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.core.arrays import F32, Array, Columns, changes, stretches
from covmodel.core.device import array_module, to_host
from covmodel.core.kernels import Kernel, compiled, lanes
from covmodel.core.stats import MAD_TO_SD, row_quantile
from covmodel.hmm.emissions import MAX_RATIO, N_STATES, Evidence

MAX_WINDOWS = 4096
MIN_WINDOW_TARGETS = 8
MIN_SEGMENT_WINDOWS = 6
LEVELS = np.r_[1, np.arange(0, 0.93, 0.05), np.arange(1.1, 2.6, 0.05)]  # ratios to the expected depth
SWITCH_COST = 12.0  # in nats
OUTLIER_COST = 4.0  # the most that one window can cost, so that a focal event does not cut a segment
MIN_WINDOW_SD = 0.025  # half the step of LEVELS
MIN_FRACTION = 0.2  # of cells. A segment nearer than this to a whole copy number has that copy number.
MIN_Z = 6.0
MOSAIC_BASES, MOSAIC_TARGETS = 1_000_000, 250  # a mosaic needs one of these sizes. Within a gene, bias looks the same.


def window_size(n_targets: int) -> int:
    return max(MIN_WINDOW_TARGETS, -(-n_targets // MAX_WINDOWS))


def assign_windows(region_t: np.ndarray) -> np.ndarray:
    """Consecutive targets of one region share a window."""
    starts, stops = stretches(changes(region_t))
    place_t = np.arange(len(region_t)) - np.repeat(starts, stops - starts)
    return np.cumsum(place_t % window_size(len(region_t)) == 0) - 1


@dataclass(frozen=True)
class Windows(Columns):
    first_w: np.ndarray  # rows of the cohort
    stop_w: np.ndarray
    region_w: np.ndarray


@Kernel
def _add_ratios(
    counts_ts: Array,
    expected_ts: Array,
    dispersion_ts: Array,
    ploidy_rs: Array,
    region_t: Array,
    place_t: Array,
    sums_w2s: Array,
) -> None:
    for t in range(counts_ts.shape[0]):
        if place_t[t] >= 0:
            ploidy_s, weight_s, weighted_s = ploidy_rs[region_t[t]], sums_w2s[place_t[t], 0], sums_w2s[place_t[t], 1]
            for s in lanes(counts_ts.shape[1]):
                counting = F32(2) / (expected_ts[t, s] * max(ploidy_s[s], F32(1)))
                weight = F32(counts_ts[t, s] >= 0) / (counting + dispersion_ts[t, s])
                weight_s[s] += weight
                weighted_s[s] += weight * min(F32(counts_ts[t, s]) * counting, MAX_RATIO)


@dataclass(frozen=True)
class WindowSums(Columns):
    """Weights and weighted copy ratios, for the windows that some targets touch."""

    window_w: np.ndarray
    sums_w2s: np.ndarray

    @classmethod
    def of(
        cls,
        evidence: Evidence,
        ploidy_rs: np.ndarray,
        region_t: np.ndarray,
        window_t: np.ndarray,
        counted_t: np.ndarray,
    ) -> Self:
        xp = array_module(evidence.counts_ts)
        window_w, place_t = np.unique(window_t, return_inverse=True)
        sums_w2s = xp.zeros((len(window_w), 2, ploidy_rs.shape[1]), F32)
        places = xp.asarray(ploidy_rs, F32), xp.asarray(region_t), xp.asarray(np.where(counted_t, place_t, -1))
        _add_ratios(evidence.counts_ts, evidence.expected_ts, evidence.dispersion_ts, *places, sums_w2s)
        return cls(window_w, to_host(sums_w2s))

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        window_w = np.unique(np.concatenate([part.window_w for part in parts]))
        sums_w2s = np.zeros((len(window_w), *parts[0].sums_w2s.shape[1:]), F32)
        for part in parts:
            sums_w2s[np.searchsorted(window_w, part.window_w)] += part.sums_w2s
        return cls(window_w, sums_w2s)


@dataclass(frozen=True)
class BroadEvents(Columns):
    sample: np.ndarray
    first: np.ndarray  # rows of the cohort
    stop: np.ndarray
    ratio: np.ndarray  # to the depth of the sample's normal ploidy
    copies: np.ndarray  # a whole number for an aneuploidy, and any other for a mosaic
    z: np.ndarray

    @classmethod
    def of(cls, events: list[tuple[int, int, int, float, float, float]]) -> Self:
        table = np.array(events, np.float64).reshape(-1, 6).T
        return cls(*table[:3].astype(np.int64), *table[3:])

    @property
    def is_mosaic(self) -> np.ndarray:
        return self.copies % 1 != 0


@compiled
def _best_levels(ratio_w: np.ndarray, precision_w: np.ndarray, opens_w: np.ndarray, path_w: np.ndarray) -> None:
    """Viterbi over LEVELS. Any level but the first costs as much to begin or end a region in as half a switch."""
    n_levels, levels = len(LEVELS), LEVELS.astype(F32)
    cost, entry_cost = np.zeros(n_levels, F32), np.full((2, n_levels), SWITCH_COST, F32)
    entry_cost[1, 0], entry_cost[1, 1:] = 0, SWITCH_COST / 2
    switched_wl, best_w = np.empty((len(ratio_w), n_levels), np.bool_), np.zeros(len(ratio_w) + 1, np.int64)
    for w in range(len(ratio_w)):
        opens, ratio, half_precision = opens_w[w], F32(ratio_w[w]), F32(precision_w[w] / 2)
        entry, switched, lowest, cheaper = entry_cost[int(opens)], switched_wl[w], cost[best_w[w]], 0
        for level in range(n_levels):
            switched[level] = opens | (entry[level] < cost[level] - lowest)
            misfit = min(half_precision * (ratio - levels[level]) * (ratio - levels[level]), F32(OUTLIER_COST))
            cost[level] = (entry[level] if switched[level] else cost[level] - lowest) + misfit
        for level in range(n_levels):
            cheaper += cost[level] < cost[0]
        if cheaper:
            best_w[w + 1] = np.argmin(cost)
    level = best_w[-1]
    for w in range(len(ratio_w) - 1, -1, -1):
        path_w[w] = level
        if switched_wl[w, level]:
            level = best_w[w]


def find_broad_events(
    sums: WindowSums,
    samples: np.ndarray,
    windows: Windows,
    ploidy_rs: np.ndarray,
    whole_r: np.ndarray,
) -> BroadEvents:
    """Long segments off these samples' ploidy. `whole_r` marks the regions whose targets stand for a chromosome.

    A segment with a whole copy number is left to the HMM, which places its ends better, unless it is such a region.
    """
    own = windows[sums.window_w]
    first_w, stop_w, region_w = own.first_w, own.stop_w, own.region_w
    weight_sw, ratio_sw = sums.sums_w2s.astype(np.float64).transpose(1, 2, 0)
    ratio_sw = ratio_sw / weight_sw.clip(1e-9)
    # Waves make windows vary more than their targets say. Windows a few apart show how much, whatever the events.
    lagged_sw = np.where(weight_sw > 0, ratio_sw, np.nan)
    lagged_sw = lagged_sw[:, MIN_SEGMENT_WINDOWS:] - lagged_sw[:, :-MIN_SEGMENT_WINDOWS]
    spread_s = MAD_TO_SD * row_quantile(np.abs(lagged_sw)) / np.sqrt(2) if lagged_sw.size else np.zeros(len(ratio_sw))
    variance_sw = 1 / weight_sw.clip(1e-9)
    precision_sw = 1 / (variance_sw + np.maximum(spread_s[:, None] ** 2 - variance_sw, MIN_WINDOW_SD**2))

    events, path_w, opens_w = [], np.empty(len(region_w), np.int64), changes(region_w)
    region_windows = np.bincount(region_w)
    for sample, ratio_w, precision_w in zip(samples, ratio_sw, precision_sw, strict=True):
        _best_levels(np.ascontiguousarray(ratio_w), np.ascontiguousarray(precision_w), opens_w, path_w)
        if not path_w.any():
            continue
        starts, stops = stretches(opens_w | changes(path_w))
        for low, high in zip(starts[path_w[starts] > 0], stops[path_w[starts] > 0], strict=True):
            region, part = region_w[low], slice(low, high)
            whole, ploidy = whole_r[region] and high - low == region_windows[region], ploidy_rs[region, sample]
            if high - low < MIN_SEGMENT_WINDOWS and not whole:
                continue
            fits_w = precision_w[part] * (ratio_w[part] - LEVELS[path_w[low]]) ** 2 / 2 < OUTLIER_COST
            ratio = float(np.average(ratio_w[part], weights=precision_w[part] * fits_w + 1e-12))
            z, copies = abs(ratio - 1) * np.sqrt(precision_w[part].sum()), min(ratio * ploidy, N_STATES - 1)
            if abs(copies - round(copies)) < MIN_FRACTION:
                copies = round(copies) if whole and round(copies) > 0 else ploidy
            if copies != ploidy and z > MIN_Z:
                first, stop = first_w[low], stop_w[high - 1]
                if whole:
                    inside_w = windows.region_w == region
                    first, stop = windows.first_w[inside_w][0], windows.stop_w[inside_w][-1]
                events.append((sample, first, stop, ratio, copies, z))
    return BroadEvents.of(events)
