"""Leave-one-out predictions: each cell's mean and dispersion as a fit without that cell would give them.

The HMM judges a count against these, so that no sample explains its own CNV away.
"""

import math
from dataclasses import dataclass

from covmodel.core.arrays import F32, Array
from covmodel.core.device import array_module
from covmodel.core.kernels import Kernel, exp, lanes, rows
from covmodel.em.cells import CLIPPED_VARIANCE, bounded_log_mean, clipped_residual, inverse_mean
from covmodel.em.params import Cells, SampleParams, TargetParams

# By judgement: a cell that alone sets its fit has its uncertainty raised a hundredfold, and not to infinity.
MAX_LEVERAGE = F32(0.99)
# Measured on real cohorts: with this many samples, the cells that the factors move far are predicted as well as others.
SAMPLES_FOR_SURE_SHIFTS = 40


@dataclass(frozen=True)
class Predictions:
    """What the other samples predict for each cell, and what the cell's residual says about its dispersion."""

    expected_ts: Array  # the count at two copies
    uncertainty_ts: Array  # the variance of its logarithm
    noise_score_ts: Array  # twice the score of the dispersion
    noise_information_ts: Array  # twice its Fisher information


def leave_one_out(
    cells: Cells, weight_ts: Array, seen_s: Array, log_mean_ts: Array, uncertainty_ts: Array
) -> Predictions:
    """Take each cell's own pull out of its fitted log mean, whose posterior variance is `uncertainty_ts`.

    Both arrays are overwritten. The formulas are those of weighted least squares. `residual` is the cell's clipped
    residual at the fitted mean, and `seen_s` is 1 for a sample that was in the fit.

        leverage = weight * uncertainty * seen
        expected = exp(log_mean - residual * leverage / (1 - leverage))
        uncertainty of log(expected) = uncertainty / (1 - leverage)

    A cell that the fit has seen lies closer to it than its noise says, and any other lies further. So the residual
    has the variance spread / weight, and restricted maximum likelihood gives the derivatives by the dispersion:

        spread = 1 - leverage + weight * uncertainty * (1 - seen)
        noise_score = weight * (1 - leverage) * (weight * residual^2 / (spread * CLIPPED_VARIANCE) - 1)
        noise_information = weight^2 * (1 - leverage)
    """
    xp = array_module(log_mean_ts)
    noise_score_ts = xp.empty_like(log_mean_ts)
    noise_information_ts = xp.empty_like(log_mean_ts)
    _leave_out(
        weight_ts,
        cells.counts_ts,
        cells.copies_ts,
        seen_s,
        log_mean_ts,
        uncertainty_ts,
        noise_score_ts,
        noise_information_ts,
    )
    return Predictions(
        expected_ts=log_mean_ts,
        uncertainty_ts=uncertainty_ts,
        noise_score_ts=noise_score_ts,
        noise_information_ts=noise_information_ts,
    )


def predictive_dispersion(
    uncertainty_ts: Array, targets: TargetParams, samples: SampleParams, information_t: Array
) -> Array:
    """Return the dispersion of each count around its prediction, in place of `uncertainty_ts`.

    In a small cohort a factor is a mix of several biases, so a cell that it moves far is missed by a share of that
    shift. `information_t` is the summed weight of a target's cells, which gives how many typical samples it has seen:

        seen = information * (noise_t + exp(-bias))
        misfit = max(1 / seen - 1 / SAMPLES_FOR_SURE_SHIFTS, 0) * (loading_tk . factor_sk)^2
        dispersion = widening_s * (noise_t * noise_s + uncertainty + misfit)
    """
    xp = array_module(uncertainty_ts)
    n_seen_t = information_t * (targets.noise_t + xp.exp(-targets.coefficient_tp[:, 0].clip(0, None)))
    unsure = xp.flatnonzero(n_seen_t < SAMPLES_FOR_SURE_SHIFTS)
    if len(unsure):
        share_n = 1 / xp.maximum(n_seen_t[unsure], 1) - F32(1 / SAMPLES_FOR_SURE_SHIFTS)
        shift_ns = targets.coefficient_tp[unsure, 1:] @ samples.factor_sk.T
        uncertainty_ts[unsure] += share_n[:, None] * shift_ns**2
    _add_noise(uncertainty_ts, targets.noise_t, samples.noise_s, samples.widening_s)
    return uncertainty_ts


@Kernel
def _leave_out(
    weight_ts: Array,
    counts_ts: Array,
    copies_ts: Array,
    seen_s: Array,
    log_mean_ts: Array,
    uncertainty_ts: Array,
    noise_score_ts: Array,
    noise_information_ts: Array,
) -> None:
    """Write the fields of `Predictions` into the last four arrays."""
    # Short loops let the CPU overlap the latency of one cell's exponential with the next cell's.
    for t in rows(weight_ts.shape[0]):
        row_s = noise_score_ts[t]  # holds the residuals until the scores replace them
        for s in lanes(weight_ts.shape[1]):
            ratio = F32(counts_ts[t, s]) * inverse_mean(log_mean_ts[t, s], copies_ts[t, s])
            deviation = F32(1) / math.sqrt(max(weight_ts[t, s], F32(1e-12)))
            row_s[s] = clipped_residual(ratio, deviation)
        for s in lanes(weight_ts.shape[1]):
            weight = weight_ts[t, s]
            uncertainty = max(uncertainty_ts[t, s], F32(0))
            residual = row_s[s]
            seen = seen_s[s]
            leverage = min(weight * uncertainty * seen, MAX_LEVERAGE)
            inflation = F32(1) / (F32(1) - leverage)
            spread = F32(1) - leverage + weight * uncertainty * (F32(1) - seen)
            log_mean_ts[t, s] -= residual * leverage * inflation
            uncertainty_ts[t, s] = uncertainty * inflation
            surprise = weight * residual * residual / (spread * CLIPPED_VARIANCE) - F32(1)
            row_s[s] = weight * (F32(1) - leverage) * surprise
            noise_information_ts[t, s] = weight * (F32(1) - leverage) * weight
        for s in lanes(weight_ts.shape[1]):
            log_mean_ts[t, s] = exp(bounded_log_mean(log_mean_ts[t, s]))


@Kernel
def _add_noise(dispersion_ts: Array, noise_t: Array, noise_s: Array, widening_s: Array) -> None:
    for t in rows(dispersion_ts.shape[0]):
        noise = noise_t[t]
        for s in lanes(dispersion_ts.shape[1]):
            dispersion_ts[t, s] = (dispersion_ts[t, s] + noise * noise_s[s]) * widening_s[s]
