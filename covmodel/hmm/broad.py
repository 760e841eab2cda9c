"""What a sample's windows show as a whole: its normal depth, its waves, and the long stretches that are off.

An event over a whole chromosome becomes part of the sample's baseline, so that the HMM sees only what is left. Any
other is a *shift*. A shift is only kept from shaping the sample's own parameters, which would take up part of it.
Whether it is called is decided later, target by target.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from covmodel.core.arrays import F32, Columns, Sized, changes, spans, stretches
from covmodel.core.stats import MAD_TO_SD, row_quantile
from covmodel.genome import regions
from covmodel.hmm.absorption import OwnFit
from covmodel.hmm.depth import MIN_NORMAL_RATIO, Steps, choose_depth
from covmodel.hmm.emissions import N_STATES
from covmodel.hmm.levels import INTERRUPTION_SHARE, Stretches, find_stretches, gap_savings, join_stretches
from covmodel.hmm.mosaics import MIN_MOSAIC_FRACTION, deviate, is_fractional, mosaic_log_odds, ratio_variance
from covmodel.hmm.places import Places
from covmodel.hmm.power import PASS_LOG_ODDS
from covmodel.hmm.waves import Waves, noise_scales
from covmodel.hmm.windows import Windows, WindowSums

# Bounds the memory and the time of the search, however many targets there are.
MAX_WINDOWS = 4096
# Derived: half the finest step of the levels, so that a ratio between two levels fits one of them.
MIN_WINDOW_SD = 0.025
SPREAD_LAG = 6  # by judgement: windows this far apart share few waves, and most often lie in the same event
# By judgement: the depth is weighed only if this share of the windows is shifted. Fewer cannot have dragged it far.
MIN_SHIFTED_SHARE = 0.02
MIN_DEPTH_SHIFT = 0.04  # by judgement: a smaller change of the log depth is left to EM
# By judgement: a shorter event pulls little on its sample, and the HMM finds it.
MIN_SHIFT_TARGETS = 6
MIN_SHIFT_WINDOWS = 3  # by judgement: a short event can move the one or two windows that it lies in
# In standard deviations, with the waves. Tuned: the sample's fit has taken up part of a shift when it is first seen.
MIN_SHIFT_Z = 4.0
MIN_ANEUPLOIDY_Z = 6.0  # by judgement: far beyond chance among all the chromosomes of a cohort
MIN_CHROMOSOME_LOCI = 3  # by judgement: an event in one or two genes is theirs, even if their chromosome has no other
MAX_NORMAL_LOCI = 0.5  # by judgement: less than this, at the ends of an aneuploidy, may look normal by chance
# By judgement: waves seldom move a long stretch this far, and a sample seldom has more than this many long events.
CLEAR_SHIFT = 0.35
MAX_LEFT_OUT = 3


def window_size(n_targets: int) -> int:
    """Return the number of targets in a full window."""
    return (n_targets + MAX_WINDOWS - 1) // MAX_WINDOWS


@dataclass(frozen=True)
class BroadEvents(Columns):
    """Gains and losses of whole chromosomes, in all of a sample's DNA or in part of it."""

    sample: np.ndarray
    first: np.ndarray  # rows of the cohort
    stop: np.ndarray
    ratio: np.ndarray  # to the depth of the sample's normal ploidy
    copies: np.ndarray  # a whole number for an aneuploidy, and any other for a mosaic
    log_odds: np.ndarray  # against the chromosome being normal

    @classmethod
    def none(cls) -> Self:
        """Return the record of a cohort without such events."""
        rows = np.zeros(0, np.int64)
        return cls(sample=rows, first=rows, stop=rows, ratio=np.zeros(0), copies=np.zeros(0), log_odds=np.zeros(0))

    @property
    def is_mosaic(self) -> np.ndarray:
        """Whether each event is a mosaic, and not an aneuploidy."""
        return self.copies % 1 != 0


@dataclass(frozen=True)
class Shifts(Columns):
    """Long stretches, short of a chromosome, in which a sample's depth is off."""

    places: Places
    ratio: np.ndarray  # to the depth of the sample's normal ploidy
    is_fractional: np.ndarray
    kept_share: np.ndarray  # of what its targets say, once the sample's own parameters are free to explain it

    @classmethod
    def none(cls) -> Self:
        """Return the record of a cohort without shifts."""
        empty = np.zeros(0)
        return cls(places=Places.of(empty, empty, empty), ratio=empty, is_fractional=empty > 0, kept_share=empty)


@dataclass(frozen=True)
class Givens(Sized):
    """What the search must know of the whole cohort."""

    windows: Windows
    whole_r: np.ndarray  # whether a region's targets are enough to stand for a chromosome
    ploidy_rs: np.ndarray
    n_trusted_s: np.ndarray  # how many of the design's first columns may explain a sample's shift away


@dataclass(frozen=True)
class Searched(Columns):
    """What the search found in some samples. The results of groups of samples can be joined."""

    log_depth_s: np.ndarray  # what must be added to the fitted one
    is_unclear_s: np.ndarray  # whether another depth fits about as well
    waves: Waves
    broad: BroadEvents
    shifts: Shifts


def search_windows(sums: WindowSums, samples: np.ndarray, givens: Givens) -> Searched:
    """Search the windows of some samples, for each of which `sums` has a column."""
    track = _Track(sums, samples, givens)
    found = track.stretches()
    depth_s, is_unclear_s = _choose_depths(track, found)
    if (depth_s != 1).any():
        track.ratio_sw /= depth_s[:, None]
        found = track.stretches()

    shifted = found[found.is_shifted & (found.weight > 0)]
    gap_share = np.full(len(shifted.first), INTERRUPTION_SHARE)
    joined = join_stretches(shifted, track.loci_before_n, track.saving_n, gap_share)
    waves = _measure_waves(track, joined)
    inflation = waves.inflation(track.column(joined), track.targets(joined))

    broad = _as_chromosomes(track, joined, inflation, givens.windows)
    is_broad = _is_sure(broad, track.ploidy(joined)) & _fills_chromosome(track, found, joined, givens.whole_r)
    shifts = _find_shifts(track, joined, inflation, ~is_broad, givens.n_trusted_s[samples])
    # Levels that waves or the sample's own factors explain leave no doubt about its depth.
    has_event_s = np.isin(samples, np.r_[shifts.places.sample, broad.sample[is_broad]])
    return Searched(
        log_depth_s=np.log(depth_s),
        is_unclear_s=is_unclear_s & has_event_s,
        # A single target's noise is the HMM's affair, so one that is too low must not lower every quality.
        waves=replace(waves, single_s=np.minimum(waves.single_s * track.scale_s, 1)),
        broad=broad[is_broad],
        shifts=shifts,
    )


class _Track:
    """The searched windows of some samples. On axis n, each sample's windows follow those of the one before it."""

    def __init__(self, sums: WindowSums, samples: np.ndarray, givens: Givens) -> None:
        windows = givens.windows
        self.samples = samples
        self.windows = windows[sums.window_w]
        self.n_windows = len(sums.window_w)
        self.window_targets = int((windows.stop_w - windows.first_w).max())
        self.weight_sw = np.ascontiguousarray(sums.sums_w2s[:, 0].T)
        self.ratio_sw = np.ascontiguousarray(sums.sums_w2s[:, 1].T) / self.weight_sw.clip(1e-9)
        self.scale_s = self._noise_scales() if self.window_targets == 1 else np.ones(len(self.ratio_sw), F32)
        self.weight_sw /= self.scale_s[:, None]
        self.ploidy_sw = np.ascontiguousarray(givens.ploidy_rs[:, samples][self.windows.region_w].T)
        self.design_wu = sums.design_wu / (self.windows.stop_w - self.windows.first_w)[:, None]
        self.saving_n = self._tiled(gap_savings(self.windows.gap_w))
        self.loci_before_n = np.r_[0, np.cumsum(self._tiled(self.windows.loci()))]

    def _noise_scales(self) -> np.ndarray:
        """Return the variance of the differences between neighbouring targets, relative to what their weights say.

        Until an event over much of a panel is found, its sample seems noisy, and that would hide the event.
        """
        left_sw = self.weight_sw[:, :-1]
        right_sw = self.weight_sw[:, 1:]
        ratio_sw = self.ratio_sw.clip(MIN_NORMAL_RATIO)
        weight_sw = left_sw * right_sw / (left_sw + right_sw).clip(1e-9)
        weight_sw *= np.minimum(ratio_sw[:, :-1], ratio_sw[:, 1:]) > MIN_NORMAL_RATIO
        return noise_scales(weight_sw * np.diff(np.log(ratio_sw)), weight_sw).astype(F32)

    def stretches(self) -> Stretches:
        """Return all stretches of one level.

        Waves make windows vary more than their targets say. The differences between windows a few apart show how much,
        whatever the events, and give the `spread` that keeps the path from following the waves:

            variance = max(1 / weight + MIN_WINDOW_SD^2, spread^2)
        """
        known_sw = np.where(self.weight_sw > 0, self.ratio_sw, F32("nan"))
        spread_s = MAD_TO_SD * row_quantile(np.abs(known_sw[:, SPREAD_LAG:] - known_sw[:, :-SPREAD_LAG])) / 2**0.5
        # Single targets differ too much in their noise for one spread to stand for all.
        spread_s *= self.window_targets > 1
        inflation_sw = np.maximum(1 + self.weight_sw * MIN_WINDOW_SD**2, self.weight_sw * spread_s[:, None] ** 2)
        opens_n = self._tiled(changes(self.windows.region_w))
        weight_n = (self.weight_sw / inflation_sw).ravel()
        found = find_stretches(self.ratio_sw.ravel(), weight_n, np.zeros_like(weight_n), self.saving_n, opens_n)
        return replace(found, weight=np.add.reduceat(self.weight_sw.ravel(), found.first, dtype=np.float64))

    def column(self, found: Stretches) -> np.ndarray:
        """Return the sample of each stretch, among those that are searched."""
        return found.first // self.n_windows

    def targets(self, found: Stretches) -> np.ndarray:
        """Return about how many targets each stretch has."""
        return (found.stop - found.first) * self.window_targets

    def region(self, found: Stretches) -> np.ndarray:
        """Return the region of each stretch."""
        return self.windows.region_w[found.first % self.n_windows]

    def ploidy(self, found: Stretches) -> np.ndarray:
        """Return the normal copy number of each stretch."""
        return self.ploidy_sw.ravel()[found.first]

    def places(self, found: Stretches) -> Places:
        """Return where the stretches lie in the cohort."""
        first = self.windows.first_w[found.first % self.n_windows]
        stop = self.windows.stop_w[(found.stop - 1) % self.n_windows]
        return Places.of(self.samples[self.column(found)], first, stop)

    def _tiled(self, values_w: np.ndarray) -> np.ndarray:
        return np.tile(values_w, len(self.ratio_sw))


def _choose_depths(track: _Track, found: Stretches) -> tuple[np.ndarray, np.ndarray]:
    """Return the ratio that is normal in each sample, and whether another fits about as well."""
    n_samples = len(track.ratio_sw)
    # Y is too often lost, and too poorly mapped, to have a say.
    found = found[(found.weight > 0) & (track.region(found) != regions.Y)]
    column = track.column(found)
    shifted_s = np.bincount(column, (found.stop - found.first) * found.is_shifted, n_samples)
    depth_s = np.ones(n_samples, F32)
    is_unclear_s = np.zeros(n_samples, bool)
    for s in np.flatnonzero(shifted_s > MIN_SHIFTED_SHARE * track.n_windows):
        own = found[slice(*np.searchsorted(column, [s, s + 1]))]
        steps = Steps(
            start_n=track.windows.start_w,
            end_n=track.windows.end_w,
            loci_before_n=track.loci_before_n,
            ploidy_n=track.ploidy_sw[s],
        )
        offset = s * track.n_windows
        depth = choose_depth(replace(own, first=own.first - offset, stop=own.stop - offset), steps)
        depth_s[s] = depth.ratio if abs(np.log(depth.ratio)) > MIN_DEPTH_SHIFT else 1
        is_unclear_s[s] = not depth.is_clear
    return depth_s, is_unclear_s


def _measure_waves(track: _Track, shifted: Stretches) -> Waves:
    """Measure each sample's waves, without its strongest shift, and without the next few if they are large.

    One event may fill much of a small panel. But to leave out all shifts would be to leave out the waves.
    """
    column = track.column(shifted)
    order = np.lexsort((-shifted.weight * (shifted.ratio - 1) ** 2, column))
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order)) - np.searchsorted(column[order], column[order])
    is_left_out = (rank == 0) | ((rank < MAX_LEFT_OUT) & (np.abs(shifted.ratio - 1) > CLEAR_SHIFT))
    weight_sw = track.weight_sw.copy()
    weight_sw.ravel()[spans(shifted.first[is_left_out], shifted.stop[is_left_out])] = 0
    return Waves.measure(track.ratio_sw, weight_sw, track.window_targets)


def _as_chromosomes(track: _Track, shifted: Stretches, inflation: np.ndarray, windows: Windows) -> BroadEvents:
    """Return what each stretch would be as an event of its whole region, with the windows that were not searched."""
    ploidy = track.ploidy(shifted)
    copies = np.minimum(shifted.ratio * ploidy, N_STATES - 1)
    is_mosaic = np.abs(copies - copies.round()) >= MIN_MOSAIC_FRACTION
    z = deviate(shifted.ratio, ratio_variance(shifted.weight, inflation))
    first_r = np.full(windows.region_w.max() + 1, windows.stop_w[-1])
    np.minimum.at(first_r, windows.region_w, windows.first_w)
    stop_r = np.zeros_like(first_r)
    np.maximum.at(stop_r, windows.region_w, windows.stop_w)
    return BroadEvents(
        sample=track.samples[track.column(shifted)],
        first=first_r[track.region(shifted)],
        stop=stop_r[track.region(shifted)],
        ratio=shifted.ratio,
        copies=np.where(is_mosaic, copies, copies.round()),
        log_odds=np.where(is_mosaic, mosaic_log_odds(shifted.ratio, shifted.weight, inflation, ploidy), z**2 / 2),
    )


def _is_sure(events: BroadEvents, ploidy: np.ndarray) -> np.ndarray:
    """Tell which events may become a baseline. One without any copy may not, as nothing can be called against that."""
    least_log_odds = np.where(events.is_mosaic, PASS_LOG_ODDS, MIN_ANEUPLOIDY_Z**2 / 2)
    return (events.log_odds > least_log_odds) & (events.copies != ploidy) & (events.copies > 0)


def _find_shifts(
    track: _Track, shifted: Stretches, inflation: np.ndarray, is_free: np.ndarray, n_trusted_s: np.ndarray
) -> Shifts:
    """Return the shifts among the stretches that are free to be one."""
    is_long = (track.targets(shifted) >= MIN_SHIFT_TARGETS) & (shifted.stop - shifted.first >= MIN_SHIFT_WINDOWS)
    is_tested = is_free & is_long
    own_ratio, kept_share = _against_own_parameters(track, shifted, is_tested, n_trusted_s)
    own_z = deviate(own_ratio, ratio_variance(shifted.weight * kept_share, inflation))
    shifts = Shifts(
        places=track.places(shifted),
        ratio=shifted.ratio,
        is_fractional=is_fractional(shifted.ratio, ratio_variance(shifted.weight, inflation), track.ploidy(shifted)),
        kept_share=kept_share,
    )
    return shifts[is_tested & (own_z > MIN_SHIFT_Z) & ((own_ratio > 1) == (shifted.ratio > 1))]


def _against_own_parameters(
    track: _Track, shifted: Stretches, is_tested: np.ndarray, n_trusted_s: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each tested stretch's ratio, were it fitted with its sample's parameters, and the share of weight left.

    A stretch that the sample's depth and factors explain as well as an event does must stay in their fit.
    """
    ratio = shifted.ratio.copy()
    kept_share = np.ones(len(ratio))
    column = track.column(shifted)
    first = shifted.first - column * track.n_windows
    stop = shifted.stop - column * track.n_windows
    for s in np.unique(column[is_tested]):
        own = np.arange(*np.searchsorted(column, [s, s + 1]))
        others = own[~is_tested[own]]
        weight_w = track.weight_sw[s].copy()
        weight_w[spans(first[others], stop[others])] = 0
        fit = OwnFit(track.ratio_sw[s], weight_w, track.design_wu[:, : n_trusted_s[s]])
        for j in own[is_tested[own]]:
            ratio[j], kept_share[j] = fit.shift(slice(first[j], stop[j]))
    return ratio, kept_share


def _fills_chromosome(track: _Track, found: Stretches, joined: Stretches, whole_r: np.ndarray) -> np.ndarray:
    """Tell which joined stretches stand for a chromosome: they span most of its loci, and leave none normal."""
    before_n = track.loci_before_n
    heads, stops = stretches(changes(found.chain))
    chain_loci = (before_n[found.stop[stops - 1]] - before_n[found.first[heads]])[joined.chain]
    is_normal = ~found.is_shifted & (found.weight > 0)
    normal_before = np.r_[0, np.cumsum((before_n[found.stop] - before_n[found.first]) * is_normal)]
    normal_inside = np.diff(normal_before[np.searchsorted(found.first, [joined.first, joined.stop])], axis=0)[0]
    normal_outside = (normal_before[stops] - normal_before[heads])[joined.chain] - normal_inside

    region = track.region(joined)
    has_loci = whole_r[region] & ((chain_loci > MIN_CHROMOSOME_LOCI - 0.5) | (region == regions.Y))
    spans_most = before_n[joined.stop] - before_n[joined.first] >= (1 - INTERRUPTION_SHARE) * chain_loci
    return has_loci & spans_most & (normal_outside < MAX_NORMAL_LOCI)
