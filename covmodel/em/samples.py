"""The update of each sample's read depth, covariate weights, factors and noise, from sums over targets."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from covmodel.arrays import F32, Array, Sums
from covmodel.blocks.device import array_module, to_host
from covmodel.em import packed
from covmodel.em.cells import linearize, log_means
from covmodel.em.linesearch import SUFFICIENT_GAIN, backtrack
from covmodel.em.params import Cells, SampleParams, TargetParams
from covmodel.em.targets import Regression, TargetFit

DEPTH_PRECISION = 1e-3  # only damps the step of a sample without data
COVARIATE_PRECISION = 25.0
NOISE_PRIOR_TARGETS = 8  # a noise scale of 1 weighs as much as this many targets
NOISE_DAMPING = 0.6  # targets' and samples' noise explain the same residuals, so full steps would oscillate
MAX_MOVEMENT = 0.1  # of one cell, so that a few undecided targets cannot hold up the fit
NOISE_RANGE = (0.02, 1000.0)
# A cell's curvature grows by at most e^|shift|, so a Newton step that shifts no cell further meets Armijo's condition.
SAFE_SHIFT = np.log(2 * (1 - SUFFICIENT_GAIN))


@dataclass(frozen=True)
class SampleSums(Sums):
    """What some targets say about each sample. The axis u is the covariates, then the factors."""

    reach: float  # the greatest length of a target's covariates and loadings
    score_us: np.ndarray
    curvature_qs: np.ndarray  # packed, over u
    covariance_qs: np.ndarray  # packed, over p: the weighted posterior covariance of the targets' coefficients
    noise_score_s: np.ndarray
    noise_information_s: np.ndarray
    movement_s: np.ndarray  # squared change of the log means since the last sweep, in units of noise
    cells_s: np.ndarray

    def __add__(self, other: Self) -> Self:
        return replace(super().__add__(other), reach=max(self.reach, other.reach))


def _design_tu(cells: Cells, targets: TargetParams) -> Array:
    return array_module(cells.counts_ts).concatenate([cells.covariate_tb, targets.coefficient_tp[:, 1:]], axis=1)


def sample_sums(
    cells: Cells, fit: TargetFit, old: TargetParams, earlier: SampleParams, teaches_t: Array, side: Regression
) -> SampleSums:
    """`old` and `earlier` are the targets' and the samples' parameters as the last sweep saw them."""
    xp = array_module(cells.counts_ts)
    around = linearize(cells, fit.params, side.samples)
    design_tu = _design_tu(cells, fit.params)
    weight_ts = around.weight_ts * teaches_t[:, None]
    sums = (
        design_tu.T @ (weight_ts * around.residual_ts),
        packed.outer_products(design_tu) @ (weight_ts * (1 + around.saturation_ts * around.residual_ts)),
        fit.covariance_qt @ weight_ts,
        (old.noise_t * teaches_t) @ fit.noise_score_ts,
        (old.noise_t**2 * teaches_t) @ fit.noise_information_ts,
        xp.minimum(weight_ts * (around.log_mean_ts - log_means(cells, old, earlier)) ** 2, MAX_MOVEMENT).sum(axis=0),
        (weight_ts > 0).sum(axis=0),
    )
    reach = float(xp.sqrt((design_tu**2).sum(axis=1) * teaches_t).max())
    return SampleSums(reach, *(to_host(total).astype(np.float64) for total in sums))


def sample_gain(
    cells: Cells, targets: TargetParams, teaches_t: Array, samples: SampleParams, step_su: np.ndarray
) -> np.ndarray:
    """The rise in these targets' log likelihood if each sample takes its step."""
    xp = array_module(cells.counts_ts)
    shift_ts = _design_tu(cells, targets) @ xp.asarray(step_su.astype(F32)).T
    return to_host(teaches_t @ linearize(cells, targets, samples.apply(xp.asarray)).gain(shift_ts)).astype(np.float64)


@dataclass(frozen=True)
class SampleFit:
    params: SampleParams
    covariance_kk: np.ndarray  # of the factors' posterior, averaged over the teaching samples


def update_samples(
    samples: SampleParams, sums: SampleSums, likelihood_gain: Callable[[np.ndarray], np.ndarray]
) -> SampleFit:
    """A Newton step for each sample. `likelihood_gain(step_su)` costs a pass, so only long steps call it."""
    n_covariates, n_factors = samples.covariate_sb.shape[1], samples.factor_sk.shape[1]
    factors = slice(n_covariates, None)
    prior_u = np.r_[DEPTH_PRECISION, np.full(n_covariates - 1, COVARIATE_PRECISION), np.ones(n_factors)]
    current_su = np.concatenate([samples.covariate_sb, samples.factor_sk], axis=1).astype(np.float64)

    # The uncertainty of the loadings acts as a further prior, which keeps a sample from fitting its own noise.
    covariance_spp = packed.unpack(sums.covariance_qs) * samples.seen_s[:, None, None]
    penalty_suu = np.tile(np.diag(prior_u), (len(current_su), 1, 1))
    penalty_suu[:, factors, factors] += covariance_spp[:, 1:, 1:]
    pull_su = np.einsum("suv,sv->su", penalty_suu, current_su)
    pull_su[:, factors] += covariance_spp[:, 1:, 0]

    inverse_suu = np.linalg.inv(packed.unpack(sums.curvature_qs) + penalty_suu)
    score_su = sums.score_us.T - pull_su
    step_su = np.einsum("suv,sv->su", inverse_suu, score_su)
    slope_s = (score_su * step_su).sum(axis=1)
    length_s = np.ones(len(slope_s))

    def gain_at(which: np.ndarray, length: np.ndarray) -> np.ndarray:
        trial_su = np.zeros_like(step_su)
        trial_su[which] = step_su[which] * length[:, None]
        penalty_s = (trial_su * (pull_su + np.einsum("suv,sv->su", penalty_suu, trial_su) / 2)).sum(axis=1)
        return (likelihood_gain(trial_su) - penalty_s)[which]

    long = np.flatnonzero(np.linalg.norm(step_su, axis=1) * sums.reach > SAFE_SHIFT)
    if len(long):
        full_gain = gain_at(long, length_s[long])
        length_s[long] = backtrack(lambda which, length: gain_at(long[which], length), slope_s[long], full_gain)
    new_su = (current_su + step_su * length_s[:, None]).astype(F32)

    score_s = sums.noise_score_s * samples.noise_s - NOISE_PRIOR_TARGETS * np.log(samples.noise_s)
    change_s = score_s / (sums.noise_information_s * samples.noise_s**2 + NOISE_PRIOR_TARGETS)
    noise_s = (samples.noise_s * (1 + NOISE_DAMPING * change_s.clip(-1, 5))).clip(*NOISE_RANGE).astype(F32)
    return SampleFit(
        replace(samples, covariate_sb=new_su[:, :n_covariates], factor_sk=new_su[:, factors], noise_s=noise_s),
        inverse_suu[samples.teaches_s > 0][:, factors, factors].mean(axis=0),
    )
