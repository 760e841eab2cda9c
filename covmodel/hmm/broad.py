"""Whole contigs and long stretches whose depth is off: aneuploidies and mosaics.

They are found on coarse windows and become part of a sample's baseline, so that the HMM sees only what is left.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from covmodel.core.arrays import F32, Array, Columns, changes, stretches
from covmodel.core.device import array_module, to_host
from covmodel.core.kernels import Kernel, compiled, lanes
from covmodel.core.stats import MAD_TO_SD, row_quantile
from covmodel.hmm.emissions import MAX_RATIO, N_STATES, Evidence

# Bounds the memory and the time of the search, however many targets there are.
MAX_WINDOWS = 4096
# By judgement: enough targets that one odd target does not set a window's ratio.
MIN_WINDOW_TARGETS = 8
# By judgement: a shorter stretch is left to the HMM.
MIN_EVENT_WINDOWS = 6
# The states of the search, as ratios to the expected depth. By judgement: neutral, then 0 to 5 copies in steps of 5%,
# but for the two levels next to neutral, which waves reach.
LEVELS = np.r_[1, np.arange(0, 0.93, 0.05), np.arange(1.1, 2.6, 0.05)]
# In nats. By judgement: a window costs at most a third of a switch, so that a focal event does not cut a broad one.
SWITCH_COST = 12.0
MAX_WINDOW_COST = 4.0
# Derived: half the step of LEVELS, so that a ratio between two levels fits one of them.
MIN_WINDOW_SD = 0.025
# By judgement: a stretch that is nearer than this to a whole copy number has that copy number, and is no mosaic.
MIN_MOSAIC_FRACTION = 0.2
# By judgement: in standard deviations, far beyond chance among all the stretches of a cohort.
MIN_EVENT_Z = 6.0
# By judgement: a mosaic needs one of these sizes, since within a gene a bias looks the same.
MIN_MOSAIC_BASES = 1_000_000
MIN_MOSAIC_TARGETS = 250


def window_size(n_targets: int) -> int:
    """Return the number of targets in a full window."""
    rounded_up = (n_targets + MAX_WINDOWS - 1) // MAX_WINDOWS
    return max(MIN_WINDOW_TARGETS, rounded_up)


def assign_windows(region_t: np.ndarray) -> np.ndarray:
    """Return each target's window. A window holds adjacent targets of one region."""
    starts, stops = stretches(changes(region_t))
    place_in_region_t = np.arange(len(region_t)) - np.repeat(starts, stops - starts)
    opens_window_t = place_in_region_t % window_size(len(region_t)) == 0
    return np.cumsum(opens_window_t) - 1


@dataclass(frozen=True)
class Windows(Columns):
    """Where each window lies."""

    first_w: np.ndarray  # rows of the cohort
    stop_w: np.ndarray
    region_w: np.ndarray


@dataclass(frozen=True)
class WindowSums(Columns):
    """The copy ratios of some targets, summed over the windows that they touch."""

    window_w: np.ndarray
    sums_w2s: np.ndarray  # sum(weight), then sum(weight * ratio)

    @classmethod
    def of(
        cls,
        evidence: Evidence,
        ploidy_rs: np.ndarray,
        region_t: np.ndarray,
        window_t: np.ndarray,
        counted_t: np.ndarray,
    ) -> Self:
        """Sum the cells of the counted targets. With mean = expected * ploidy / 2:

        ratio = min(count / mean, MAX_RATIO)
        weight = 1 / (1 / mean + dispersion)
        """
        xp = array_module(evidence.counts_ts)
        window_w, place_t = np.unique(window_t, return_inverse=True)
        sums_w2s = xp.zeros((len(window_w), 2, ploidy_rs.shape[1]), F32)
        _add_ratios(
            evidence.counts_ts,
            evidence.expected_ts,
            evidence.dispersion_ts,
            xp.asarray(ploidy_rs, F32),
            xp.asarray(region_t),
            xp.asarray(np.where(counted_t, place_t, -1)),
            sums_w2s,
        )
        return cls(window_w=window_w, sums_w2s=to_host(sums_w2s))

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """Return the sums of several blocks together. A window may reach into more than one."""
        window_w = np.unique(np.concatenate([part.window_w for part in parts]))
        sums_w2s = np.zeros((len(window_w), *parts[0].sums_w2s.shape[1:]), F32)
        for part in parts:
            sums_w2s[np.searchsorted(window_w, part.window_w)] += part.sums_w2s
        return cls(window_w=window_w, sums_w2s=sums_w2s)


class BroadEvent(NamedTuple):
    """One row of `BroadEvents`."""

    sample: int
    first: int
    stop: int
    ratio: float
    copies: float
    z: float


@dataclass(frozen=True)
class BroadEvents(Columns):
    """Aneuploidies and mosaics."""

    sample: np.ndarray
    first: np.ndarray  # rows of the cohort
    stop: np.ndarray
    ratio: np.ndarray  # to the depth of the sample's normal ploidy
    copies: np.ndarray  # a whole number for an aneuploidy, and any other for a mosaic
    z: np.ndarray  # how many standard deviations the ratio lies from 1

    @classmethod
    def of(cls, events: Sequence[BroadEvent]) -> Self:
        """Return the table of some events."""
        table = np.array(events, np.float64).reshape(-1, len(BroadEvent._fields))
        sample, first, stop, ratio, copies, z = table.T
        return cls(
            sample=sample.astype(np.int64),
            first=first.astype(np.int64),
            stop=stop.astype(np.int64),
            ratio=ratio,
            copies=copies,
            z=z,
        )

    @property
    def is_mosaic(self) -> np.ndarray:
        """Whether each event is a mosaic, and not an aneuploidy."""
        return self.copies % 1 != 0


def find_broad_events(
    sums: WindowSums,
    samples: np.ndarray,
    windows: Windows,
    ploidy_rs: np.ndarray,
    whole_r: np.ndarray,
) -> BroadEvents:
    """Return the long stretches in which some samples' depth is off their ploidy.

    `sums` has a column for each of `samples`, and `ploidy_rs` has one for every sample of the cohort. `whole_r` marks
    the regions whose targets stand for a chromosome. A stretch with a whole copy number is left to the HMM, which
    places its ends better, unless it fills such a region.
    """
    searched = windows[sums.window_w]
    opens_region_w = changes(searched.region_w)
    n_windows_r = np.bincount(searched.region_w)
    ratio_sw, precision_sw = _ratios_and_precisions(sums)

    events = []
    for sample, ratio_w, precision_w in zip(samples, ratio_sw, precision_sw, strict=True):
        for stretch, level in _shifted_stretches(ratio_w, precision_w, opens_region_w):
            region = searched.region_w[stretch.start]
            n_windows = stretch.stop - stretch.start
            is_chromosome = whole_r[region] and n_windows == n_windows_r[region]
            if n_windows < MIN_EVENT_WINDOWS and not is_chromosome:
                continue

            ploidy = ploidy_rs[region, sample]
            ratio = _robust_ratio(ratio_w[stretch], precision_w[stretch], level)
            copies = _event_copies(ratio, ploidy, is_chromosome)
            z = abs(ratio - 1) * np.sqrt(precision_w[stretch].sum())
            if copies != ploidy and z > MIN_EVENT_Z:
                # An aneuploidy takes in all its region's windows, even those that were not searched.
                own = windows[windows.region_w == region] if is_chromosome else searched[stretch]
                first = own.first_w[0]
                stop = own.stop_w[-1]
                events.append(BroadEvent(sample=sample, first=first, stop=stop, ratio=ratio, copies=copies, z=z))
    return BroadEvents.of(events)


def _ratios_and_precisions(sums: WindowSums) -> tuple[np.ndarray, np.ndarray]:
    """Return each window's copy ratio and its precision, as samples x windows.

    Waves make windows vary more than their targets say. The differences between windows a few apart show how much,
    whatever the events, and give the sample's `spread`:

        variance = max(1 / weight + MIN_WINDOW_SD^2, spread^2)
    """
    weight_sw, weighted_ratio_sw = sums.sums_w2s.astype(np.float64).transpose(1, 2, 0)
    ratio_sw = weighted_ratio_sw / weight_sw.clip(1e-9)

    known_sw = np.where(weight_sw > 0, ratio_sw, np.nan)
    difference_sw = known_sw[:, MIN_EVENT_WINDOWS:] - known_sw[:, :-MIN_EVENT_WINDOWS]
    spread_s = np.zeros(len(ratio_sw))
    if difference_sw.size:
        spread_s = MAD_TO_SD * row_quantile(np.abs(difference_sw)) / np.sqrt(2)

    own_variance_sw = 1 / weight_sw.clip(1e-9)
    wave_variance_sw = np.maximum(spread_s[:, None] ** 2 - own_variance_sw, MIN_WINDOW_SD**2)
    return ratio_sw, 1 / (own_variance_sw + wave_variance_sw)


def _shifted_stretches(
    ratio_w: np.ndarray, precision_w: np.ndarray, opens_region_w: np.ndarray
) -> list[tuple[slice, float]]:
    """Return the stretches of one sample's windows whose best level is not neutral, each with that level."""
    path_w = _best_path(np.ascontiguousarray(ratio_w), np.ascontiguousarray(precision_w), opens_region_w)
    if not path_w.any():
        return []
    starts, stops = stretches(opens_region_w | changes(path_w))
    shifted = np.flatnonzero(path_w[starts] > 0)
    return [(slice(starts[i], stops[i]), LEVELS[path_w[starts[i]]]) for i in shifted]


def _robust_ratio(ratio_w: np.ndarray, precision_w: np.ndarray, level: float) -> float:
    """Return the weighted mean ratio of the windows that fit a level."""
    fits_w = precision_w * (ratio_w - level) ** 2 / 2 < MAX_WINDOW_COST
    return float(np.average(ratio_w, weights=precision_w * fits_w + 1e-12))


def _event_copies(ratio: float, ploidy: float, is_chromosome: bool) -> float:
    """Return the copy number of a stretch, or its ploidy if the stretch is neutral or is left to the HMM."""
    copies = min(ratio * ploidy, N_STATES - 1)
    nearest = round(copies)
    if abs(copies - nearest) >= MIN_MOSAIC_FRACTION:
        return copies
    if is_chromosome and nearest > 0:
        return nearest
    return ploidy


@compiled
def _best_path(ratio_w: np.ndarray, precision_w: np.ndarray, opens_region_w: np.ndarray) -> np.ndarray:
    """Return each window's place in LEVELS on the path of least cost, by Viterbi's algorithm.

        cost of a window = min(precision * (ratio - level)^2 / 2, MAX_WINDOW_COST)

    A change of level costs SWITCH_COST. Each region starts afresh, and pays half of that to start off neutral.
    """
    n_windows = len(ratio_w)
    n_levels = len(LEVELS)
    levels = LEVELS.astype(F32)
    switch_cost = np.full(n_levels, SWITCH_COST, F32)
    start_cost = np.full(n_levels, SWITCH_COST / 2, F32)
    start_cost[0] = 0

    # A path that switches at window w comes from best_before[w], the cheapest level of the window before.
    switched = np.empty((n_windows, n_levels), np.bool_)
    best_before = np.zeros(n_windows + 1, np.int64)
    cost = np.zeros(n_levels, F32)
    for w in range(n_windows):
        opens_region = opens_region_w[w]
        ratio = F32(ratio_w[w])
        half_precision = F32(precision_w[w] / 2)
        entry_cost = start_cost if opens_region else switch_cost
        switches = switched[w]
        lowest = cost[best_before[w]]
        for level in range(n_levels):
            stay_cost = cost[level] - lowest
            switches[level] = opens_region | (entry_cost[level] < stay_cost)
            distance = ratio - levels[level]
            misfit = min(half_precision * distance * distance, F32(MAX_WINDOW_COST))
            cost[level] = (entry_cost[level] if switches[level] else stay_cost) + misfit

        # Neutral is nearly always the cheapest. Checking that vectorizes, and `argmin` does not.
        n_cheaper = 0
        for level in range(n_levels):
            n_cheaper += cost[level] < cost[0]
        if n_cheaper:
            best_before[w + 1] = np.argmin(cost)

    path_w = np.empty(n_windows, np.int64)
    level = best_before[-1]
    for w in range(n_windows - 1, -1, -1):
        path_w[w] = level
        if switched[w, level]:
            level = best_before[w]
    return path_w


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
    """Add each target to its place in `sums_w2s`. A target whose place is negative is left out."""
    for t in range(counts_ts.shape[0]):
        if place_t[t] >= 0:
            ploidy_s = ploidy_rs[region_t[t]]
            weight_s = sums_w2s[place_t[t], 0]
            weighted_ratio_s = sums_w2s[place_t[t], 1]
            for s in lanes(counts_ts.shape[1]):
                inverse_mean = F32(2) / (expected_ts[t, s] * max(ploidy_s[s], F32(1)))
                weight = F32(counts_ts[t, s] >= 0) / (inverse_mean + dispersion_ts[t, s])
                weight_s[s] += weight
                weighted_ratio_s[s] += weight * min(F32(counts_ts[t, s]) * inverse_mean, MAX_RATIO)
