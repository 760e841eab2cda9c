"""The per-cell mathematics of the negative binomial regression."""

import math
from dataclasses import dataclass
from typing import Any

from covmodel.core.arrays import F32, Array, Columns
from covmodel.core.device import array_module
from covmodel.core.kernels import Kernel, exp, lanes, log, rows, scalar
from covmodel.em.params import Cells, SampleParams, TargetParams

STRAY_COPIES = F32(0.01)  # what mismapped reads make of zero copies
LEAST_COPIES = F32(0.2)  # the reads of a cell with fewer are strays, which say nothing about the bias
CLIP_DEVIATIONS = F32(2.5)
CLIP_RATIO = F32(1.5)
CLIPPED_VARIANCE = F32(0.9776)  # of a standard normal that is clipped at CLIP_DEVIATIONS
MAX_LEVERAGE = F32(0.99)
LOG_MEAN_RANGE = (F32(-12), F32(22))


@scalar
def inverse_mean(log_mean: Any, copies: Any) -> Any:
    return exp(-min(max(log_mean, LOG_MEAN_RANGE[0]), LOG_MEAN_RANGE[1])) * F32(2) / max(copies, STRAY_COPIES)


@scalar
def clipped_residual(ratio: Any, deviation: Any) -> Any:
    limit = min(CLIP_DEVIATIONS * deviation, CLIP_RATIO)
    return min(max(ratio - F32(1), -limit), limit)


@Kernel
def _weigh(
    counts_ts: Array,
    copies_ts: Array,
    log_mean_ts: Array,
    noise_t: Array,
    noise_s: Array,
    weight_ts: Array,
    score_ts: Array,
    saturation_ts: Array,
) -> None:
    for t in rows(counts_ts.shape[0]):
        noise = noise_t[t]
        for s in lanes(counts_ts.shape[1]):
            count, per_read = F32(counts_ts[t, s]), inverse_mean(log_mean_ts[t, s], copies_ts[t, s])
            dispersion = noise * noise_s[s]
            variance = per_read + dispersion
            weight = F32(1) / variance if count >= 0 and copies_ts[t, s] > LEAST_COPIES else F32(0)
            weight_ts[t, s] = weight
            score_ts[t, s] = weight * clipped_residual(count * per_read, math.sqrt(variance))
            saturation_ts[t, s] = dispersion * weight


@Kernel
def _gain(weight_ts: Array, score_ts: Array, saturation_ts: Array, shift_ts: Array, gain_ts: Array) -> None:
    for t in rows(weight_ts.shape[0]):
        for s in lanes(weight_ts.shape[1]):
            weight, score, shift = weight_ts[t, s], score_ts[t, s], shift_ts[t, s]
            p = min(max(saturation_ts[t, s], F32(1e-12)), F32(1 - 1e-4))
            # The curvature of log(1 + p * (e^shift - 1)), by its series where the logarithm would cancel.
            exact = (log(F32(1) + p * (exp(shift) - F32(1))) - p * shift) / (p * (F32(1) - p))
            third, fourth = (F32(1) - F32(2) * p) * F32(1 / 6), (F32(1) - F32(6) * p * (F32(1) - p)) * F32(1 / 24)
            series = shift * shift * (F32(0.5) + shift * (third + shift * fourth))
            bend = series if abs(shift) < F32(0.25) else exact
            gain_ts[t, s] = score * shift - (weight + p * score) * bend


@Kernel
def _most_bend(weight_ts: Array, score_ts: Array, saturation_ts: Array, shift_ts: Array, bend_ts: Array) -> None:
    """The curvature grows by at most e^|shift| on the way, and the bend under that is less than this fraction."""
    for t in rows(weight_ts.shape[0]):
        for s in lanes(weight_ts.shape[1]):
            curvature, shift = weight_ts[t, s] + saturation_ts[t, s] * score_ts[t, s], shift_ts[t, s]
            bend_ts[t, s] = curvature * shift * shift / max(F32(2) - abs(shift), F32(1e-9))


@dataclass(frozen=True)
class Linearized(Columns):
    """The likelihood around the current means, of counts that were clipped towards those means."""

    log_mean_ts: Array  # at two copies
    weight_ts: Array  # Fisher information about the log mean. 0 where masked or without a copy.
    score_ts: Array  # that weight times count / mean - 1, clipped
    saturation_ts: Array  # the share of the variance that is not counting noise

    def gain(self, shift_ts: Array) -> Array:
        """The rise in each cell's log likelihood if its log mean moves by `shift_ts`."""
        gain_ts = array_module(shift_ts).empty_like(shift_ts)
        _gain(self.weight_ts, self.score_ts, self.saturation_ts, shift_ts, gain_ts)
        return gain_ts

    def most_bend(self, shift_ts: Array) -> Array:
        """A bound on how far that rise falls short of score times shift, at a fraction of the cost."""
        bend_ts = array_module(shift_ts).empty_like(shift_ts)
        _most_bend(self.weight_ts, self.score_ts, self.saturation_ts, shift_ts, bend_ts)
        return bend_ts


def log_means(cells: Cells, targets: TargetParams, samples: SampleParams) -> Array:
    """At two copies."""
    xp = array_module(cells.counts_ts)
    left = xp.concatenate([targets.coefficient_tp, cells.covariate_tb], axis=1)
    return left @ xp.concatenate([samples.design_sp, samples.covariate_sb], axis=1).T


def linearize(cells: Cells, targets: TargetParams, samples: SampleParams) -> Linearized:
    xp = array_module(cells.counts_ts)
    log_mean_ts = log_means(cells, targets, samples)
    outputs = [xp.empty_like(log_mean_ts) for _ in range(3)]
    _weigh(cells.counts_ts, cells.copies_ts, log_mean_ts, targets.noise_t, samples.noise_s, *outputs)
    return Linearized(log_mean_ts, *outputs)


@Kernel
def leave_out(
    weight_ts: Array,
    counts_ts: Array,
    copies_ts: Array,
    seen_s: Array,
    log_mean_ts: Array,
    uncertainty_ts: Array,
    noise_score_ts: Array,
    noise_information_ts: Array,
) -> None:
    """Take each cell's own pull out of its log mean and that mean's variance, in place, and exponentiate the first.

    Also gives twice the score and the information of the cell's dispersion, by restricted maximum likelihood.
    """
    for t in rows(weight_ts.shape[0]):
        # Short loops, so that the CPU overlaps the latency of one cell's exponential with the next cell's.
        residual_s = noise_score_ts[t]
        for s in lanes(weight_ts.shape[1]):
            ratio = F32(counts_ts[t, s]) * inverse_mean(log_mean_ts[t, s], copies_ts[t, s])
            residual_s[s] = clipped_residual(ratio, F32(1) / math.sqrt(max(weight_ts[t, s], F32(1e-12))))
        for s in lanes(weight_ts.shape[1]):
            weight, uncertainty = weight_ts[t, s], max(uncertainty_ts[t, s], F32(0))
            residual, seen = residual_s[s], seen_s[s]
            leverage = min(weight * uncertainty * seen, MAX_LEVERAGE)
            inflation = F32(1) / (F32(1) - leverage)
            # A cell that the fit has seen lies closer to it than its noise says. Any other lies further.
            spread = F32(1) - leverage + weight * uncertainty * (F32(1) - seen)
            log_mean_ts[t, s] -= residual * leverage * inflation
            uncertainty_ts[t, s] = uncertainty * inflation
            surprise = weight * residual * residual / (spread * CLIPPED_VARIANCE) - F32(1)
            residual_s[s] = weight * (F32(1) - leverage) * surprise
            noise_information_ts[t, s] = weight * (F32(1) - leverage) * weight
        for s in lanes(weight_ts.shape[1]):
            log_mean_ts[t, s] = exp(min(max(log_mean_ts[t, s], LOG_MEAN_RANGE[0]), LOG_MEAN_RANGE[1]))


@Kernel
def add_noise(dispersion_ts: Array, noise_t: Array, noise_s: Array) -> None:
    for t in rows(dispersion_ts.shape[0]):
        noise = noise_t[t]
        for s in lanes(dispersion_ts.shape[1]):
            dispersion_ts[t, s] += noise * noise_s[s]
