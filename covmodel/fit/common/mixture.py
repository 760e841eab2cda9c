"""The parameters of one explanation of a summed stretch: its bias, loadings, noise and leak.

    mean at two copies = exposure * exp(coefficients . design)
    dispersion = noise * noise_s

An explanation's score is its marginal likelihood: the copy numbers are summed out, and the coefficients and the leak
are integrated out by Laplace's method. So a factor that takes up a CNV pays for the unusual loadings that it needs.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.core.arrays import F32, Array
from covmodel.core.device import array_module
from covmodel.core.rows import Rows, row_sums
from covmodel.em import packed
from covmodel.em.params import MAX_NOISE
from covmodel.fit.common.design import Design
from covmodel.fit.common.likelihoods import Expected, Observed, levels, scoring_terms
from covmodel.hmm.emissions import N_STATES

# The leak's prior. By judgement: most sites have almost none, and the rest have any up to about that of a paralogue.
LEAKY_SHARE = 0.2
SMALL_LEAK = 0.04
MAX_LEAK = 0.6
# The Student-t prior of the log of a row's variance, around the typical one. Tuned: noisy targets are not rare.
VARIANCE_SPREAD = 0.4
VARIANCE_DEGREES = 6
LEAST_NOISE_SHARE = F32(0.5)  # of the typical noise. By judgement: less would be luck.
START_UNCERTAINTY = F32(0.01)  # by judgement: a start misses any sample's depth by about 10%
DAMPING = F32(1e-3)  # keeps the step of a row without data finite
MAX_STEP = F32(0.7)  # of any sample's log mean. By judgement: the linearization holds no further.
# With fewer samples than coefficients only the prior holds these, and its weight would sink further at each step.
LEAST_PRIOR_WEIGHT = 0.01  # by judgement: coefficients ten times as large as usual stay possible


@dataclass(frozen=True)
class Mixture(Rows):
    """The parameters of an explanation of each row. All are on the device."""

    coefficient_jp: Array
    noise_j: Array
    leak_j: Array
    prior_weight_j: Array  # scales the coefficients' prior precision, which gives it the tails of Student's t
    # What the other samples predict for each sample, so that none explains its own CNV away. None before any step.
    left_out_js: Array = None  # the change of its log mean
    uncertainty_js: Array = None  # that prediction's variance
    cost_j: Array = None  # in nats, of the parameters, under their priors and for their having been fitted

    @classmethod
    def start(cls, coefficient_jp: Array, noise_j: Array, leak_j: Array) -> Self:
        """Return parameters that have not yet seen the samples."""
        ones_j = array_module(noise_j).ones_like(noise_j)
        return cls(coefficient_jp=coefficient_jp, noise_j=noise_j, leak_j=leak_j, prior_weight_j=ones_j)

    def fitted(self, observed: Observed, design: Design) -> Expected:
        """Return what the parameters expect of each cell."""
        return Expected(
            mean_js=design.mean_counts(self.coefficient_jp, observed.exposure_js),
            dispersion_js=self.noise_j[:, None] * design.noise_s,
            leak_js=self.leak_j[:, None].repeat(design.n_samples, axis=1),
        )

    def predicted(self, fitted: Expected) -> Expected:
        """Return what the other samples expect of each cell, given what is fitted."""
        if self.left_out_js is None:
            mean_js = fitted.mean_js
            dispersion_js = fitted.dispersion_js + START_UNCERTAINTY
        else:
            mean_js = fitted.mean_js * array_module(self.left_out_js).exp(self.left_out_js)
            dispersion_js = fitted.dispersion_js + self.uncertainty_js
        return Expected(mean_js=mean_js, dispersion_js=dispersion_js, leak_js=fitted.leak_js)


def improve(observed: Observed, mixture: Mixture, fitted: Expected, chance_cjs: Array, design: Design) -> Mixture:
    """Take a Fisher scoring step for all parameters, given the chance of each sample's copy numbers."""
    xp = design.xp
    terms_3cjs = scoring_terms(observed, fitted, chance_cjs)
    weight_cjs, score_cjs, _ = terms_3cjs
    weight_cj, score_cj, square_cj = row_sums(terms_3cjs)

    # The leak goes first, and takes the bias along, because the two are hard to tell apart.
    copies_c1 = xp.arange(N_STATES, dtype=F32)[:, None]
    level_cj = levels(mixture.leak_j, copies_c1)
    leak_j, leak_cost_j = _step_leak(mixture.leak_j, weight_cj, score_cj, (1 - copies_c1 / 2) / level_cj)
    moved_cj = xp.log(levels(leak_j, copies_c1) / level_cj)
    # Samples without a copy say nothing about the noise, so the sums without them are kept too.
    present_weight_js = weight_cjs[1:].sum(axis=0)
    present_score_js = score_cjs[1:].sum(axis=0) - xp.einsum("cjs,cj->js", weight_cjs[1:], moved_cj[1:])
    weight_js = present_weight_js + weight_cjs[0]
    score_js = present_score_js + score_cjs[0] - weight_cjs[0] * moved_cj[0, :, None]

    step = _Step.of(observed, mixture, weight_js, score_js, design)
    shift_js = step.shift_js
    free_js = 1 - xp.minimum(weight_js * step.uncertainty_js, F32(0.99))  # one less the leverage
    uncertainty_js = step.uncertainty_js / free_js

    # The weighted squares of the residuals, less what the leak's step and the coefficients' have taken from them.
    square_j = (square_cj - moved_cj * (2 * score_cj - moved_cj * weight_cj))[1:].sum(axis=0)
    square_j -= row_sums(shift_js * (2 * present_score_js - shift_js * present_weight_js))
    counted_js = chance_cjs[1:].sum(axis=0) * observed.trains_js * free_js
    reads_j = (counted_js * fitted.mean_js) @ (1 / xp.maximum(design.noise_s, 1))
    noise_j, noise_cost_j = _step_noise(observed, mixture, xp.maximum(square_j, 0), row_sums(counted_js), reads_j)

    # The coefficients' prior is a Gaussian whose precision has a gamma-distributed weight.
    distance_j = design.prior_distance(step.coefficient_jp, observed.precision_ji)
    degrees_j = observed.degrees_j
    old_j = mixture.prior_weight_j
    prior_cost_j = old_j * distance_j - (design.n_bound + degrees_j) * xp.log(old_j) + degrees_j * (old_j - 1)
    prior_weight_j = (degrees_j + design.n_bound) / (degrees_j + distance_j + step.trace_j)
    return Mixture(
        coefficient_jp=step.coefficient_jp,
        noise_j=noise_j,
        leak_j=leak_j,
        prior_weight_j=prior_weight_j.clip(LEAST_PRIOR_WEIGHT, 1),
        left_out_js=((weight_js * shift_js - score_js) * uncertainty_js).clip(-2, 2),
        uncertainty_js=xp.minimum(uncertainty_js, F32(MAX_NOISE)),
        cost_j=(prior_cost_j + step.log_determinant_j) / 2 + leak_cost_j + noise_cost_j,
    )


def noise_cost(excess_j: Array) -> Array:
    """Return what a variance costs, in nats, given the log of its ratio to the typical one."""
    width = VARIANCE_DEGREES * VARIANCE_SPREAD**2
    return (VARIANCE_DEGREES + 1) / 2 * array_module(excess_j).log(1 + excess_j**2 / width)


@dataclass(frozen=True)
class _Step:
    """The coefficients after a step, and how sure they are."""

    coefficient_jp: Array
    shift_js: Array  # what the step adds to the log means
    uncertainty_js: Array  # the variance of those
    log_determinant_j: Array  # of the coefficients' posterior precision
    trace_j: Array  # of the prior's precision times their posterior covariance

    @classmethod
    def of(cls, observed: Observed, mixture: Mixture, weight_js: Array, score_js: Array, design: Design) -> Self:
        """Solve the regression of each row, given its cells' weights and scores."""
        xp = design.xp
        precision_ji = observed.precision_ji * mixture.prior_weight_j[:, None]
        matrix_qj = design.outer_qs @ weight_js.T
        matrix_qj += design.axis_outer_qi @ precision_ji.T
        matrix_qj[design.diagonal] += DAMPING
        pull_pj = design.axis_pi @ (mixture.coefficient_jp @ design.axis_pi * precision_ji).T
        pivot_pj = xp.empty(pull_pj.shape, F32)
        step_jp = packed.invert_and_solve(matrix_qj, design.design_sp.T @ score_js.T - pull_pj, pivot_pj).T

        shift_js = step_jp @ design.design_sp.T
        length_j1 = MAX_STEP / xp.maximum(xp.abs(shift_js * observed.trains_js).max(axis=1, keepdims=True), MAX_STEP)
        matrix_qj *= design.times_q1
        return cls(
            coefficient_jp=mixture.coefficient_jp + step_jp * length_j1,
            shift_js=shift_js * length_j1,
            uncertainty_js=xp.maximum(matrix_qj.T @ design.outer_qs, 0),
            log_determinant_j=xp.log(pivot_pj).sum(axis=0),
            trace_j=(design.axis_outer_qi.T @ matrix_qj * observed.precision_ji.T).sum(axis=0),
        )


def _step_leak(leak_j: Array, weight_cj: Array, score_cj: Array, slope_cj: Array) -> tuple[Array, Array]:
    """Return the leak after a step in which the bias is free too, and the leak's cost."""
    xp = array_module(leak_j)
    slope_cj = slope_cj - (weight_cj * slope_cj).sum(axis=0) / xp.maximum(weight_cj.sum(axis=0), 1e-9)
    information_j = (weight_cj * slope_cj**2).sum(axis=0).astype(np.float64) + 1e-6
    own_j = leak_j + (score_cj * slope_cj).sum(axis=0) / information_j

    # Both parts of the prior give their own estimate, and the better is taken.
    small_j = xp.maximum(own_j * information_j / (information_j + SMALL_LEAK**-2), 0)
    small_cost_j = (xp.log(1 + information_j * SMALL_LEAK**2) + (small_j / SMALL_LEAK) ** 2) / 2
    small_cost_j -= math.log(1 - LEAKY_SHARE)
    large_j = own_j.clip(0, MAX_LEAK)
    large_cost_j = xp.log(1 + information_j * (MAX_LEAK**2 / (2 * np.pi))) / 2 - math.log(LEAKY_SHARE)
    misfit_j = information_j * ((small_j - own_j) ** 2 - (large_j - own_j) ** 2) / 2
    is_small_j = small_cost_j + misfit_j < large_cost_j
    return xp.where(is_small_j, small_j, large_j).astype(F32), xp.where(is_small_j, small_cost_j, large_cost_j)


def _step_noise(
    observed: Observed, mixture: Mixture, square_j: Array, n_j: Array, reads_j: Array
) -> tuple[Array, Array]:
    """Return the noise after a step for the log of a typical sample's variance, and the noise's cost.

    The step is given the sum of the squared deviates, the number of samples that those are worth, and their reads.
    """
    xp = array_module(n_j)
    n_j = n_j + F32(1e-3)
    counting_j = n_j / (reads_j + F32(1e-3))
    typical_j = observed.noise_j + counting_j
    own_j = xp.log((mixture.noise_j + counting_j) / typical_j) + xp.log((square_j + F32(1e-3)) / n_j)

    width = VARIANCE_DEGREES * VARIANCE_SPREAD**2
    excess_j = own_j * n_j / (n_j + 2 * (VARIANCE_DEGREES + 1) / (width + own_j**2))
    noise_j = xp.maximum(typical_j * xp.exp(excess_j) - counting_j, LEAST_NOISE_SHARE * observed.noise_j)
    noise_j = xp.minimum(noise_j, MAX_NOISE)
    return noise_j, noise_cost(xp.log((noise_j + counting_j) / typical_j))
