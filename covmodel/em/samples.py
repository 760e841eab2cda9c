"""The update of each sample's read depth, covariate weights, factors and noise, from sums over targets."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from covmodel.core.arrays import F32, Array, Columns, Sums
from covmodel.core.device import array_module, to_host
from covmodel.core.kernels import Kernel, lanes, rows
from covmodel.em import packed
from covmodel.em.cells import linearize, log_means
from covmodel.em.linesearch import SUFFICIENT_GAIN, backtrack
from covmodel.em.params import Cells, SampleParams, TargetParams
from covmodel.em.targets import Regression, TargetFit

DEPTH_PRECISION = 1e-3  # only damps the step of a sample without data
COVARIATE_PRECISION = 25.0
NOISE_PRIOR_TARGETS = 8  # a noise scale of 1 weighs as much as this many targets
NOISE_DAMPING = 0.6  # targets' and samples' noise explain the same residuals, so full steps would oscillate
MAX_MOVEMENT = F32(0.1)  # of one cell, so that a few undecided targets cannot hold up the fit
NOISE_RANGE = (0.02, 1000.0)
SOLVED_AT_ONCE = 256  # samples
# A cell's curvature grows by at most e^|shift|, so a Newton step that shifts no cell further meets Armijo's condition.
SAFE_SHIFT = np.log(2 * (1 - SUFFICIENT_GAIN))


@dataclass(frozen=True)
class SampleSums(Sums):
    """What some targets say about each sample. The axis u is the covariates, then the factors."""

    reach: float  # the greatest length of a target's covariates and loadings
    curvature_qs: np.ndarray  # packed, over u. These two are large and need few digits, so they are float32.
    covariance_qs: np.ndarray  # packed, over p: the weighted posterior covariance of the targets' coefficients
    score_us: np.ndarray
    noise_score_s: np.ndarray
    noise_information_s: np.ndarray
    movement_s: np.ndarray  # squared change of the log means since the last sweep, in units of noise
    cells_s: np.ndarray

    def __add__(self, other: Self) -> Self:
        return replace(super().__add__(other), reach=max(self.reach, other.reach))


@Kernel
def _curve(
    weight_ts: Array, score_ts: Array, saturation_ts: Array, log_mean_ts: Array, curvature_ts: Array, earlier_ts: Array
) -> None:
    """Also replaces each earlier log mean by its squared change."""
    for t in rows(weight_ts.shape[0]):
        for s in lanes(weight_ts.shape[1]):
            change = log_mean_ts[t, s] - earlier_ts[t, s]
            curvature_ts[t, s] = weight_ts[t, s] + saturation_ts[t, s] * score_ts[t, s]
            earlier_ts[t, s] = min(weight_ts[t, s] * change * change, MAX_MOVEMENT)


def _design_tu(cells: Cells, targets: TargetParams) -> Array:
    return array_module(cells.counts_ts).concatenate([cells.covariate_tb, targets.coefficient_tp[:, 1:]], axis=1)


def sample_sums(
    cells: Cells, fit: TargetFit, old: TargetParams, earlier: SampleParams, trains_t: Array, side: Regression
) -> SampleSums:
    """`old` and `earlier` are the targets' and the samples' parameters as the last sweep saw them."""
    xp = array_module(cells.counts_ts)
    around = linearize(cells, fit.params, side.samples)
    design_tu = _design_tu(cells, fit.params)
    curvature_ts, movement_ts = xp.empty_like(around.weight_ts), log_means(cells, old, earlier)
    _curve(around.weight_ts, around.score_ts, around.saturation_ts, around.log_mean_ts, curvature_ts, movement_ts)
    packed_sums = (
        (packed.outer_products(design_tu) * trains_t) @ curvature_ts,
        (fit.covariance_qt * trains_t) @ around.weight_ts,
    )
    sums = (
        (design_tu.T * trains_t) @ around.score_ts,
        (old.noise_t * trains_t) @ fit.noise_score_ts,
        (old.noise_t**2 * trains_t) @ fit.noise_information_ts,
        trains_t @ movement_ts,
        trains_t @ (around.weight_ts > 0).astype(F32),
    )
    reach = float(xp.sqrt((design_tu**2).sum(axis=1) * trains_t).max())
    return SampleSums(reach, *map(to_host, packed_sums), *(to_host(total).astype(np.float64) for total in sums))


def sample_gain(
    cells: Cells, targets: TargetParams, trains_t: Array, samples: SampleParams, step_su: np.ndarray
) -> np.ndarray:
    """The rise in these targets' log likelihood if each sample takes its step."""
    xp = array_module(cells.counts_ts)
    shift_ts = _design_tu(cells, targets) @ xp.asarray(step_su.astype(F32)).T
    return to_host(trains_t @ linearize(cells, targets, samples.apply(xp.asarray)).gain(shift_ts)).astype(np.float64)


@dataclass(frozen=True)
class SampleFit:
    params: SampleParams
    covariance_kk: np.ndarray  # of the factors' posterior, averaged over the teaching samples


@dataclass(frozen=True)
class _Steps(Columns):
    step_su: np.ndarray
    slope_s: np.ndarray
    linear_s: np.ndarray  # the penalty of a step of length x is linear * x + square * x^2 / 2
    square_s: np.ndarray


def _newton_steps(samples: SampleParams, sums: SampleSums, chosen: slice) -> tuple[_Steps, np.ndarray]:
    """With the sum of the teaching samples' posterior covariances of their factors."""
    samples = samples[chosen]
    n_covariates, n_factors = samples.covariate_sb.shape[1], samples.factor_sk.shape[1]
    factors = slice(n_covariates, None)
    prior_u = np.r_[DEPTH_PRECISION, np.full(n_covariates - 1, COVARIATE_PRECISION), np.ones(n_factors)]
    current_su = np.concatenate([samples.covariate_sb, samples.factor_sk], axis=1).astype(np.float64)

    # The uncertainty of the loadings acts as a further prior, which keeps a sample from fitting its own noise.
    covariance_spp = packed.unpack(sums.covariance_qs[:, chosen] * samples.seen_s)
    penalty_suu = np.tile(np.diag(prior_u), (len(current_su), 1, 1))
    penalty_suu[:, factors, factors] += covariance_spp[:, 1:, 1:]
    pull_su = np.einsum("suv,sv->su", penalty_suu, current_su)
    pull_su[:, factors] += covariance_spp[:, 1:, 0]

    inverse_suu = np.linalg.inv(packed.unpack(sums.curvature_qs[:, chosen]) + penalty_suu)
    score_su = sums.score_us[:, chosen].T - pull_su
    step_su = np.einsum("suv,sv->su", inverse_suu, score_su)
    terms = (score_su, pull_su, np.einsum("suv,sv->su", penalty_suu, step_su))
    covariance_kk = np.einsum("s,sjk->jk", samples.trains_s, inverse_suu[:, factors, factors])
    return _Steps(step_su, *((term_su * step_su).sum(axis=1) for term_su in terms)), covariance_kk


def update_samples(
    samples: SampleParams, sums: SampleSums, likelihood_gain: Callable[[np.ndarray], np.ndarray]
) -> SampleFit:
    """A Newton step for each sample. `likelihood_gain(step_su)` costs a pass, so only long steps call it."""
    n_samples, n_covariates = samples.covariate_sb.shape
    groups = (slice(first, first + SOLVED_AT_ONCE) for first in range(0, n_samples, SOLVED_AT_ONCE))
    parts, covariances = zip(*(_newton_steps(samples, sums, group) for group in groups), strict=True)
    steps, length_s = _Steps.join(parts), np.ones(n_samples)
    step_su, slope_s = steps.step_su, steps.slope_s

    def gain_at(which: np.ndarray, length: np.ndarray) -> np.ndarray:
        trial_su = np.zeros_like(step_su)
        trial_su[which] = step_su[which] * length[:, None]
        penalty = length * steps.linear_s[which] + length**2 * steps.square_s[which] / 2
        return likelihood_gain(trial_su)[which] - penalty

    long = np.flatnonzero(np.linalg.norm(step_su, axis=1) * sums.reach > SAFE_SHIFT)
    if len(long):
        full_gain = gain_at(long, length_s[long])
        length_s[long] = backtrack(lambda which, length: gain_at(long[which], length), slope_s[long], full_gain)
    new_su = (np.concatenate([samples.covariate_sb, samples.factor_sk], axis=1) + step_su * length_s[:, None]).astype(
        F32
    )

    score_s = sums.noise_score_s * samples.noise_s - NOISE_PRIOR_TARGETS * np.log(samples.noise_s)
    change_s = score_s / (sums.noise_information_s * samples.noise_s**2 + NOISE_PRIOR_TARGETS)
    noise_s = (samples.noise_s * (1 + NOISE_DAMPING * change_s.clip(-1, 5))).clip(*NOISE_RANGE).astype(F32)
    return SampleFit(
        replace(samples, covariate_sb=new_su[:, :n_covariates], factor_sk=new_su[:, n_covariates:], noise_s=noise_s),
        np.sum(covariances, axis=0) / max(samples.trains_s.sum(), 1),
    )
