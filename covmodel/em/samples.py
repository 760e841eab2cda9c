"""The update of each sample's read depth, covariate weights, factors and noise, given the targets and the copies.

The blocks give sums over their targets, from which the steps follow. Axis u lists a sample's unknowns: its covariate
weights, then its factors. covmodel.em.cells defines a cell's weight, score and curvature.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from covmodel.core.arrays import F32, Array, Columns, Sums
from covmodel.core.device import array_module, to_host
from covmodel.core.kernels import Kernel, lanes, rows
from covmodel.em import packed
from covmodel.em.cells import linearize, log_means
from covmodel.em.curvatures import Curvatures, CurvatureSums, curvatures_of
from covmodel.em.linesearch import SUFFICIENT_GAIN, backtrack, prior_loss
from covmodel.em.params import Cells, SampleParams, TargetParams
from covmodel.em.regression import Regression
from covmodel.em.targets import TargetFit
from covmodel.em.widening import NeighbourSums, update_widening

# By judgement: the depth's prior is all but flat, and only keeps the step of a sample without data finite.
DEPTH_PRECISION = 1e-3
# By judgement: one standard deviation of a covariate moves a sample's counts by about 20%.
COVARIATE_PRECISION = 25.0
# By judgement: the prior that a sample has typical noise weighs as much as this many targets.
NOISE_PRIOR_TARGETS = 8
# By judgement: targets' and samples' noise explain the same residuals, so full steps would oscillate.
NOISE_DAMPING = 0.6
# Bounds on the relative change of a sample's noise, before damping. A lower one would ask for a negative noise, and
# the upper one, by judgement, lets the noise grow fourfold in a sweep.
MIN_NOISE_CHANGE = -1
MAX_NOISE_CHANGE = 5
# Bounds on a sample's noise, where 1 is typical. By judgement: beyond those of any usable sample.
MIN_SAMPLE_NOISE = 0.02
MAX_SAMPLE_NOISE = 1000.0
# By judgement: the most that one cell adds to the movement, so that a few undecided targets cannot hold up the fit.
MAX_MOVEMENT = F32(0.1)
# Bounds a task's memory, since each sample has matrices over u.
SAMPLES_AT_ONCE = 256
# Derived: a cell's curvature grows by at most exp(|shift|), so a Newton step gains at least
# slope * (1 - exp(|shift|) / 2). If it shifts no cell by more than this, it meets Armijo's condition.
SAFE_SHIFT = np.log(2 * (1 - SUFFICIENT_GAIN))


@dataclass(frozen=True)
class SampleSums(Sums):
    """What some training targets say about each sample. d_t is a target's covariates, then its loadings."""

    reach: float  # the greatest |d_t|, so that a step shifts no cell by more than reach * |step|
    curvatures: Curvatures
    score_us: np.ndarray  # sum(score_ts * d_t)
    noise_score_s: np.ndarray  # sum(noise_score_ts * noise_t)
    noise_information_s: np.ndarray  # sum(noise_information_ts * noise_t^2)
    movement_s: np.ndarray  # sum(weight_ts * (the change of log_mean_ts since the last sweep)^2)
    cells_s: np.ndarray  # the number of cells that have a weight
    neighbours: NeighbourSums

    def __add__(self, other: Self) -> Self:
        return replace(super().__add__(other), reach=max(self.reach, other.reach))


@dataclass(frozen=True)
class SampleFit:
    """The samples' new parameters, and how sure their factors are."""

    params: SampleParams
    covariance_kk: np.ndarray  # of the factors' posterior, averaged over the training samples


@dataclass(frozen=True)
class NewtonSteps(Columns):
    """Each sample's full Newton step. covmodel.em.linesearch defines the other fields."""

    step_su: np.ndarray
    slope_s: np.ndarray
    linear_s: np.ndarray
    square_s: np.ndarray
    covariance_jkk: np.ndarray  # of the factors' posterior, summed over the training samples of each part j


def sample_sums(
    cells: Cells,
    fit: TargetFit,
    old: TargetParams,
    earlier: SampleParams,
    trains_t: Array,
    linked_t: np.ndarray,
    regression: Regression,
) -> SampleSums:
    """Return the sums of a block whose targets have just been fitted.

    `old` and `earlier` are the targets' and the samples' parameters as the last sweep saw them. `linked_t` tells
    which targets share a locus with the one before them.
    """
    xp = array_module(cells.counts_ts)
    around = linearize(cells, fit.params, regression.samples)
    design_tu = _design(cells, fit.params)
    curvature_ts = xp.empty_like(around.weight_ts)
    movement_ts = log_means(cells, old, earlier)
    _fill_curvature_and_movement(
        around.weight_ts, around.score_ts, around.saturation_ts, around.log_mean_ts, curvature_ts, movement_ts
    )
    return SampleSums(
        reach=float(xp.sqrt((design_tu**2).sum(axis=1) * trains_t).max()),
        curvatures=curvatures_of(
            outer_qt=packed.outer_products(design_tu) * trains_t,
            covariance_qt=fit.covariance_qt * trains_t,
            curvature_ts=curvature_ts,
            weight_ts=around.weight_ts,
        ),
        score_us=_host_float64((design_tu.T * trains_t) @ around.score_ts),
        noise_score_s=_host_float64((old.noise_t * trains_t) @ fit.noise_score_ts),
        noise_information_s=_host_float64((old.noise_t**2 * trains_t) @ fit.noise_information_ts),
        movement_s=_host_float64(trains_t @ movement_ts),
        cells_s=_host_float64(trains_t @ (around.weight_ts > 0).astype(F32)),
        neighbours=NeighbourSums.of(around, linked_t),
    )


def sample_gain(
    cells: Cells, targets: TargetParams, trains_t: Array, samples: SampleParams, step_su: np.ndarray
) -> np.ndarray:
    """Return the rise in each sample's log likelihood at these targets, if it takes its step."""
    xp = array_module(cells.counts_ts)
    shift_ts = _design(cells, targets) @ xp.asarray(step_su.astype(F32)).T
    around = linearize(cells, targets, samples.apply(xp.asarray))
    return _host_float64(trains_t @ around.gain(shift_ts))


def newton_steps(samples: SampleParams, curvatures: CurvatureSums, score_us: np.ndarray) -> NewtonSteps:
    """Return the full step of each of some samples. The steps of groups of samples can be joined."""
    parts = [slice(first, first + SAMPLES_AT_ONCE) for first in range(0, len(samples.noise_s), SAMPLES_AT_ONCE)]
    return NewtonSteps.join([_steps(samples[part], curvatures.of_samples(part), score_us[:, part]) for part in parts])


def update_samples(
    samples: SampleParams, sums: SampleSums, steps: NewtonSteps, likelihood_gain: Callable[[np.ndarray], np.ndarray]
) -> SampleFit:
    """Take as much of each sample's Newton step as gains enough, and a damped step for its noise.

    `likelihood_gain(step_su)` is `sample_gain` summed over all blocks. That costs a pass, so only long steps call it.
    """
    n_covariates = samples.covariate_sb.shape[1]
    length_s = _step_lengths(steps, sums.reach, likelihood_gain)
    new_su = (_unknowns(samples) + steps.step_su * length_s[:, None]).astype(F32)
    params = replace(
        samples,
        covariate_sb=new_su[:, :n_covariates],
        factor_sk=new_su[:, n_covariates:],
        noise_s=_update_noise(samples.noise_s, sums),
        widening_s=update_widening(sums.neighbours),
    )
    return SampleFit(params=params, covariance_kk=steps.covariance_jkk.sum(axis=0) / max(samples.trains_s.sum(), 1))


def _steps(samples: SampleParams, sums: CurvatureSums, score_us: np.ndarray) -> NewtonSteps:
    """Return the steps of a few samples.

    A sample's unknowns u climb its expected log likelihood under the posterior of the targets' coefficients:

        sum over t of trains_t * (log likelihood of the clipped count_ts) - x' C x / 2 - sum(prior_u * u^2) / 2

    Here x is the sample's row of `design_sp`, and C is its `covariance_qs`, or 0 if the targets have not seen it. So
    the uncertainty of the loadings acts as a further prior, which keeps a sample from fitting its own noise. With
    `pull` and `penalty` for minus the gradient and the Hessian of the last two terms:

        covariance = inverse(curvature_qs + penalty)
        step = covariance (score_us - pull)
    """
    n_samples, n_covariates = samples.covariate_sb.shape
    n_factors = samples.factor_sk.shape[1]
    factors = slice(n_covariates, None)
    prior_u = np.r_[DEPTH_PRECISION, np.full(n_covariates - 1, COVARIATE_PRECISION), np.ones(n_factors)]

    uncertainty_spp = packed.unpack(sums.covariance_qs * samples.seen_s)
    penalty_suu = np.tile(np.diag(prior_u), (n_samples, 1, 1))
    penalty_suu[:, factors, factors] += uncertainty_spp[:, 1:, 1:]
    pull_su = _times(penalty_suu, _unknowns(samples).astype(np.float64))
    pull_su[:, factors] += uncertainty_spp[:, 1:, 0]

    covariance_suu = np.linalg.inv(packed.unpack(sums.curvature_qs) + penalty_suu)
    score_su = score_us.T - pull_su
    step_su = _times(covariance_suu, score_su)
    return NewtonSteps(
        step_su=step_su,
        slope_s=(score_su * step_su).sum(axis=1),
        linear_s=(pull_su * step_su).sum(axis=1),
        square_s=(_times(penalty_suu, step_su) * step_su).sum(axis=1),
        covariance_jkk=np.einsum("s,sjk->jk", samples.trains_s, covariance_suu[:, factors, factors])[None],
    )


def _step_lengths(steps: NewtonSteps, reach: float, likelihood_gain: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Return how much of its step each sample takes. Only those that may pass SAFE_SHIFT need a line search."""
    length_s = np.ones(len(steps.step_su))
    doubted = np.flatnonzero(np.linalg.norm(steps.step_su, axis=1) * reach > SAFE_SHIFT)
    if not len(doubted):
        return length_s

    def gain_at(which: np.ndarray, length: np.ndarray) -> np.ndarray:
        tried = doubted[which]
        trial_su = np.zeros_like(steps.step_su)
        trial_su[tried] = steps.step_su[tried] * length[:, None]
        return likelihood_gain(trial_su)[tried] - prior_loss(length, steps.linear_s[tried], steps.square_s[tried])

    full_gain = gain_at(np.arange(len(doubted)), np.ones(len(doubted)))
    length_s[doubted] = backtrack(gain_at, steps.slope_s[doubted], full_gain)
    return length_s


def _update_noise(noise_s: np.ndarray, sums: SampleSums) -> np.ndarray:
    """Return each sample's noise after a damped Fisher scoring step.

    The step is that of log(noise_s), under a normal prior around 0 that is worth n = NOISE_PRIOR_TARGETS targets.
    It is taken as a relative change.

        change = (noise_score_s * noise_s - n * log(noise_s)) / (noise_information_s * noise_s^2 + n)
        noise_s *= 1 + NOISE_DAMPING * change
    """
    score_s = sums.noise_score_s * noise_s - NOISE_PRIOR_TARGETS * np.log(noise_s)
    information_s = sums.noise_information_s * noise_s**2 + NOISE_PRIOR_TARGETS
    change_s = (score_s / information_s).clip(MIN_NOISE_CHANGE, MAX_NOISE_CHANGE)
    new_s = noise_s * (1 + NOISE_DAMPING * change_s)
    return new_s.clip(MIN_SAMPLE_NOISE, MAX_SAMPLE_NOISE).astype(F32)


def _unknowns(samples: SampleParams) -> np.ndarray:
    """Return the samples' covariate weights and factors, as samples x unknowns."""
    return np.concatenate([samples.covariate_sb, samples.factor_sk], axis=1)


def _design(cells: Cells, targets: TargetParams) -> Array:
    """Return the design matrix of every sample's regression, as targets x unknowns."""
    return array_module(cells.counts_ts).concatenate([cells.covariate_tb, targets.coefficient_tp[:, 1:]], axis=1)


def _times(matrix_suu: np.ndarray, vector_su: np.ndarray) -> np.ndarray:
    """Return each sample's matrix times its vector."""
    return np.einsum("suv,sv->su", matrix_suu, vector_su)


def _host_float64(values: Array) -> np.ndarray:
    return to_host(values).astype(np.float64)


@Kernel
def _fill_curvature_and_movement(
    weight_ts: Array, score_ts: Array, saturation_ts: Array, log_mean_ts: Array, curvature_ts: Array, movement_ts: Array
) -> None:
    """Fill the last two arrays. On entry, `movement_ts` holds the log means of the last sweep."""
    for t in rows(weight_ts.shape[0]):
        for s in lanes(weight_ts.shape[1]):
            change = log_mean_ts[t, s] - movement_ts[t, s]
            curvature_ts[t, s] = weight_ts[t, s] + saturation_ts[t, s] * score_ts[t, s]
            movement_ts[t, s] = min(weight_ts[t, s] * change * change, MAX_MOVEMENT)
