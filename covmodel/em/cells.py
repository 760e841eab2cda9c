"""One cell's negative binomial log likelihood, as a function of its log mean.

But for a constant, it is

    count * log(mean) - (count + 1 / dispersion) * log(1 + dispersion * mean)

All updates work from these quantities at the current mean:

    variance = 1 / mean + dispersion           of count / mean
    residual = count / mean - 1                clipped, so that a CNV that is not yet found pulls little
    weight = 1 / variance                      the Fisher information about the log mean
    score = weight * residual                  the first derivative
    saturation = dispersion * weight           the share of the variance that is not counting noise
    curvature = weight + saturation * score    minus the second derivative

To clip the residual is to replace the count by mean * (1 + residual). An update maximizes the likelihood of that count.
"""

import math
from dataclasses import dataclass
from typing import Any

from covmodel.core.arrays import F32, Array, Columns
from covmodel.core.device import array_module
from covmodel.core.kernels import Kernel, exp, lanes, log, rows, scalar
from covmodel.em.params import Cells, SampleParams, TargetParams

# By judgement: mismapped reads make zero copies look like this many.
STRAY_COPIES = F32(0.01)
# By judgement: the reads of a cell with fewer copies are strays, which say nothing about the bias.
LEAST_COPIES = F32(0.2)
# By judgement: residuals are clipped at this many standard deviations, which touches about 1% of normal noise.
CLIP_DEVIATIONS = F32(2.5)
# By judgement: however noisy a cell is, its residual is at most that of five copies.
MAX_RESIDUAL = F32(1.5)
# Derived: the variance of a standard normal that is clipped at CLIP_DEVIATIONS.
CLIPPED_VARIANCE = F32(0.9776)
# A mean of 6e-6 is no read, and one of 4e9 is past any count. Between them float32 does not overflow.
MIN_LOG_MEAN = F32(-12)
MAX_LOG_MEAN = F32(22)
# The bend divides by saturation * (1 - saturation), so these keep that from rounding to 0.
MIN_SATURATION = F32(1e-12)
MAX_SATURATION = F32(1 - 1e-4)
# By judgement: for a smaller shift, the bend's series loses less than its logarithm does in float32.
MAX_SERIES_SHIFT = F32(0.25)


@scalar
def bounded_log_mean(log_mean: Any) -> Any:
    """Return a log mean that is safe to exponentiate."""
    return min(max(log_mean, MIN_LOG_MEAN), MAX_LOG_MEAN)


@scalar
def inverse_mean(log_mean: Any, copies: Any) -> Any:
    """Return 1 / mean, given the log mean at two copies. It is also the variance that counting gives count / mean."""
    return exp(-bounded_log_mean(log_mean)) * F32(2) / max(copies, STRAY_COPIES)


@scalar
def clipped_residual(ratio: Any, deviation: Any) -> Any:
    """Return the residual of `ratio` = count / mean, whose standard deviation is `deviation`."""
    limit = min(CLIP_DEVIATIONS * deviation, MAX_RESIDUAL)
    return min(max(ratio - F32(1), -limit), limit)


@dataclass(frozen=True)
class Linearized(Columns):
    """The cells' log likelihoods around their current means. The module's docstring defines the fields."""

    log_mean_ts: Array  # at two copies
    weight_ts: Array  # 0 where masked or without a copy
    score_ts: Array
    saturation_ts: Array

    def gain(self, shift_ts: Array) -> Array:
        """Return the exact rise in each cell's log likelihood if its log mean moves by `shift_ts`.

        With p for the saturation:

            gain = score * shift - curvature * bend
            bend = (log(1 + p * (exp(shift) - 1)) - p * shift) / (p * (1 - p))
                 = shift^2 / 2 + (1 - 2 p) * shift^3 / 6 + (1 - 6 p (1 - p)) * shift^4 / 24 + ...
        """
        gain_ts = array_module(shift_ts).empty_like(shift_ts)
        _fill_gains(self.weight_ts, self.score_ts, self.saturation_ts, shift_ts, gain_ts)
        return gain_ts

    def most_shortfall(self, shift_ts: Array) -> Array:
        """Return a bound on how far the gain falls short of score * shift. It costs far less than the gain.

        The curvature grows by at most exp(|shift|) on the way, so for shifts under 2

            curvature * bend <= curvature * shift^2 / (2 - |shift|)
        """
        shortfall_ts = array_module(shift_ts).empty_like(shift_ts)
        _fill_shortfalls(self.weight_ts, self.score_ts, self.saturation_ts, shift_ts, shortfall_ts)
        return shortfall_ts


def log_means(cells: Cells, targets: TargetParams, samples: SampleParams) -> Array:
    """Return each cell's log mean at two copies: coefficient_tp . design_sp + covariate_tb . covariate_sb."""
    xp = array_module(cells.counts_ts)
    of_targets = xp.concatenate([targets.coefficient_tp, cells.covariate_tb], axis=1)
    of_samples = xp.concatenate([samples.design_sp, samples.covariate_sb], axis=1)
    return of_targets @ of_samples.T


def linearize(cells: Cells, targets: TargetParams, samples: SampleParams) -> Linearized:
    """Return the cells' log likelihoods around the means that these parameters give."""
    xp = array_module(cells.counts_ts)
    log_mean_ts = log_means(cells, targets, samples)
    weight_ts = xp.empty_like(log_mean_ts)
    score_ts = xp.empty_like(log_mean_ts)
    saturation_ts = xp.empty_like(log_mean_ts)
    _fill_derivatives(
        cells.counts_ts,
        cells.copies_ts,
        log_mean_ts,
        targets.noise_t,
        samples.noise_s,
        weight_ts,
        score_ts,
        saturation_ts,
    )
    return Linearized(log_mean_ts=log_mean_ts, weight_ts=weight_ts, score_ts=score_ts, saturation_ts=saturation_ts)


@Kernel
def _fill_derivatives(
    counts_ts: Array,
    copies_ts: Array,
    log_mean_ts: Array,
    noise_t: Array,
    noise_s: Array,
    weight_ts: Array,
    score_ts: Array,
    saturation_ts: Array,
) -> None:
    """Fill the last three arrays, for `linearize`."""
    for t in rows(counts_ts.shape[0]):
        noise = noise_t[t]
        for s in lanes(counts_ts.shape[1]):
            count = F32(counts_ts[t, s])
            per_read = inverse_mean(log_mean_ts[t, s], copies_ts[t, s])
            dispersion = noise * noise_s[s]
            variance = per_read + dispersion
            weight = F32(1) / variance if count >= 0 and copies_ts[t, s] > LEAST_COPIES else F32(0)
            weight_ts[t, s] = weight
            score_ts[t, s] = weight * clipped_residual(count * per_read, math.sqrt(variance))
            saturation_ts[t, s] = dispersion * weight


@Kernel
def _fill_gains(weight_ts: Array, score_ts: Array, saturation_ts: Array, shift_ts: Array, gain_ts: Array) -> None:
    """Fill `gain_ts`, for `Linearized.gain`."""
    for t in rows(weight_ts.shape[0]):
        for s in lanes(weight_ts.shape[1]):
            weight = weight_ts[t, s]
            score = score_ts[t, s]
            shift = shift_ts[t, s]
            p = min(max(saturation_ts[t, s], MIN_SATURATION), MAX_SATURATION)
            exact = (log(F32(1) + p * (exp(shift) - F32(1))) - p * shift) / (p * (F32(1) - p))
            third = (F32(1) - F32(2) * p) * F32(1 / 6)
            fourth = (F32(1) - F32(6) * p * (F32(1) - p)) * F32(1 / 24)
            series = shift * shift * (F32(0.5) + shift * (third + shift * fourth))
            bend = series if abs(shift) < MAX_SERIES_SHIFT else exact
            gain_ts[t, s] = score * shift - (weight + p * score) * bend


@Kernel
def _fill_shortfalls(
    weight_ts: Array, score_ts: Array, saturation_ts: Array, shift_ts: Array, shortfall_ts: Array
) -> None:
    """Fill `shortfall_ts`, for `Linearized.most_shortfall`."""
    for t in rows(weight_ts.shape[0]):
        for s in lanes(weight_ts.shape[1]):
            curvature = weight_ts[t, s] + saturation_ts[t, s] * score_ts[t, s]
            shift = shift_ts[t, s]
            shortfall_ts[t, s] = curvature * shift * shift / max(F32(2) - abs(shift), F32(1e-9))
