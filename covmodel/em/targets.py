"""The update of each target's bias, loadings and noise, given the samples and the copy numbers."""

from dataclasses import dataclass

import numpy as np

from covmodel.core.arrays import F32, Array, Columns
from covmodel.core.device import array_module, to_host
from covmodel.em import packed
from covmodel.em.cells import Linearized, add_noise, leave_out, linearize
from covmodel.em.linesearch import backtrack, is_sufficient
from covmodel.em.params import MAX_NOISE, MIN_NOISE, Cells, Priors, SampleParams, SavedTargets, TargetParams

BIAS_PRECISION = 1e-3  # only damps the step of a target without data
TREND_SAMPLES = (6, 64)  # the least and the most samples that the trend is worth in a target's noise
LOADING_DEGREES = 8  # of the loadings' Student-t prior


class Regression:
    """The samples' side of the regressions that all targets share, on one device."""

    def __init__(self, samples: SampleParams, priors: Priors, like: Array) -> None:
        xp = array_module(like)
        self.samples, self.priors = samples.apply(xp.asarray), priors
        self.design_sp = self.samples.design_sp
        size = self.design_sp.shape[1]
        outer_qs = packed.outer_products(self.design_sp)
        twice_off_diagonal = xp.asarray(np.where(np.equal(*packed.triangle(size)), 1, 2).astype(F32))
        self.gram_qs = outer_qs * self.samples.trains_s
        self.quadratic_qs = outer_qs * twice_off_diagonal[:, None]
        self.score_ps = self.design_sp.T * self.samples.trains_s
        self.diagonal = xp.asarray(packed.diagonal(size))
        self.precision_k = xp.asarray(priors.precision_k.astype(F32))


@dataclass(frozen=True)
class TargetInformation(Columns):
    """What a saved model needs, besides the parameters, to go on from a fit. See `SavedTargets`."""

    information_t: Array
    noise_samples_t: Array


@dataclass(frozen=True)
class TargetFit:
    params: TargetParams
    covariance_qt: Array  # of the coefficients' posterior, packed
    loading_weight_t: Array  # scales the prior precision of the target's loadings
    own_noise_t: Array  # before it was drawn towards the trend
    expected_ts: Array  # leave-one-out count at two copies
    dispersion_ts: Array  # with the uncertainty of that expectation
    noise_score_ts: Array  # twice the score and the information of each cell's dispersion
    noise_information_ts: Array
    strength: TargetInformation


def update_targets(
    cells: Cells, targets: TargetParams, regression: Regression, memory: SavedTargets | None = None
) -> TargetFit:
    xp, samples = array_module(cells.counts_ts), regression.samples
    around = linearize(cells, targets, samples)
    loading_tk = targets.coefficient_tp[:, 1:]
    n_factors = loading_tk.shape[1]
    loading_weight_t = (LOADING_DEGREES + n_factors) / (
        LOADING_DEGREES + xp.maximum(loading_tk**2 @ regression.precision_k, n_factors)
    )
    precision_pt = xp.concatenate(
        [xp.zeros((1, len(loading_tk)), F32), regression.precision_k[:, None] * loading_weight_t]
    )

    pull_pt = precision_pt * targets.coefficient_tp.T
    kept = F32(regression.priors.kept)
    if memory:
        # The old samples' likelihood is the Gaussian that, with the prior, peaks at the saved coefficients.
        old, held_t = slice(memory.coefficient_tp.shape[1]), kept * memory.information_t
        pull_pt[old] += (
            held_t * targets.coefficient_tp.T[old] - (held_t + kept * precision_pt[old]) * memory.coefficient_tp.T
        )
        precision_pt[old] += held_t

    covariance_qt = regression.gram_qs @ around.weight_ts.T
    information_t = covariance_qt[0] + (held_t if memory else 0)
    covariance_qt[regression.diagonal] += precision_pt + F32(BIAS_PRECISION)
    score_pt = xp.ascontiguousarray(regression.score_ps @ around.score_ts.T - pull_pt)
    step_pt = xp.empty_like(score_pt)
    packed.invert_and_solve(covariance_qt, score_pt, step_pt, xp.empty_like(score_pt))
    shift_ts = step_pt.T @ regression.design_sp.T
    slope_t = (score_pt * step_pt).sum(axis=0)
    prior_terms = (pull_pt * step_pt).sum(axis=0), (precision_pt * step_pt**2).sum(axis=0)
    _shorten_steps(step_pt, shift_ts, around, slope_t, prior_terms, samples.trains_s)
    coefficient_tp = targets.coefficient_tp + step_pt.T

    expected_ts = xp.add(around.log_mean_ts, shift_ts, out=shift_ts)
    dispersion_ts = covariance_qt.T @ regression.quadratic_qs
    noise_score_ts, noise_information_ts = xp.empty_like(shift_ts), xp.empty_like(shift_ts)
    leave_out(
        around.weight_ts,
        cells.counts_ts,
        cells.copies_ts,
        samples.seen_s,
        expected_ts,
        dispersion_ts,
        noise_score_ts,
        noise_information_ts,
    )

    # A Fisher scoring step, then an average with the trend as under a conjugate prior.
    scale_s = samples.noise_s * samples.trains_s
    noise_information_t = noise_information_ts @ (scale_s * samples.noise_s)
    own_noise_t = targets.noise_t + noise_score_ts @ scale_s / xp.maximum(noise_information_t, 1e-9)
    counting_t = xp.exp(-coefficient_tp[:, 0].clip(0, None))
    n_samples_t = noise_information_t * (targets.noise_t + counting_t) ** 2
    typical_t = regression.priors.typical_noise(coefficient_tp[:, 0])
    # Targets differ in their own noise and not in counting noise, so the trend is surer where that dominates.
    n_trend_t = xp.minimum(TREND_SAMPLES[0] * (1 + counting_t / typical_t) ** 2, TREND_SAMPLES[1])
    before = (memory.noise_t, xp.maximum(kept * memory.noise_samples_t, 1)) if memory else (typical_t, n_trend_t)
    noise_t, noise_samples_t = pool_noise(own_noise_t, n_samples_t, *before)
    add_noise(dispersion_ts, noise_t, samples.noise_s)

    return TargetFit(
        TargetParams(coefficient_tp, noise_t),
        covariance_qt,
        loading_weight_t,
        own_noise_t,
        expected_ts,
        dispersion_ts,
        noise_score_ts,
        noise_information_ts,
        TargetInformation(information_t, noise_samples_t),
    )


def pool_noise(own_t: Array, n_own_t: Array, before_t: Array, n_before_t: Array) -> tuple[Array, Array]:
    """Two estimates, weighed by their Fisher information, and how many samples the result is worth."""
    total_t = n_own_t + n_before_t
    return ((n_own_t * own_t + n_before_t * before_t) / total_t).clip(MIN_NOISE, MAX_NOISE), total_t


def _shorten_steps(
    step_pt: Array,
    shift_ts: Array,
    around: Linearized,
    slope_t: Array,
    prior_terms: tuple[Array, Array],
    trains_s: Array,
) -> None:
    """In place. A bound passes nearly every full step, so the line search sees only the few others."""
    xp = array_module(shift_ts)
    least_gain_t = slope_t - around.most_bend(shift_ts) @ trains_s - prior_terms[1] / 2
    doubted = xp.flatnonzero(~is_sufficient(least_gain_t, slope_t))
    if not len(doubted):
        return
    linear_t, square_t = (to_host(term[doubted]) for term in prior_terms)

    def gain_at(which: np.ndarray, length: np.ndarray) -> np.ndarray:
        index = doubted[xp.asarray(which)]
        shorter_ts = shift_ts[index] * xp.asarray(length.astype(F32))[:, None]
        prior = length * linear_t[which] + length**2 * square_t[which] / 2
        return to_host(around[index].gain(shorter_ts) @ trains_s) - prior

    full_gain_t = gain_at(np.arange(len(doubted)), np.ones(len(doubted)))
    length_t = xp.asarray(backtrack(gain_at, to_host(slope_t[doubted]), full_gain_t).astype(F32))
    step_pt[:, doubted] *= length_t
    shift_ts[doubted] *= length_t[:, None]
