"""One explanation of a summed stretch: its bias, loadings, noise and leak, and each sample's copy number.

    count ~ NegativeBinomial(mean = exposure * exp(coefficients . design) * level, dispersion = noise * noise_s)
    level = leak + (1 - leak) * copies / 2

The leak is the share of the reads that come from elsewhere, such as a paralogue. A count's cube root is close to normal
(Wilson and Hilferty), so all is done on that scale. An explanation's score is its marginal likelihood: the copy numbers
are summed out, and the coefficients and the leak are integrated out by Laplace's method. So a factor that takes up a
CNV pays for the unusual loadings that it needs.
"""

import math
from dataclasses import dataclass

import numpy as np

from covmodel.core.arrays import F32, Columns
from covmodel.core.kernels import compiled, exp, log
from covmodel.em import packed
from covmodel.em.params import MAX_NOISE
from covmodel.em.targets import Regression
from covmodel.fit.common.summing import Summed
from covmodel.hmm.emissions import N_STATES

HALF_COPIES = np.arange(N_STATES, dtype=F32) / 2
# Added to counts before their cube root. By judgement: it keeps a count of 0 about as likely as it is.
ROOT_OFFSET = F32(0.2)
# The depth of a sample without a copy is at least this ratio, and varies by this much plus a share of the leak.
# By judgement, from the homozygous deletions of the benchmarks' cohorts.
LEAST_LEVEL = F32(0.01)
STRAY_DEVIATION = F32(0.012)
LEAK_DEVIATION_SHARE = F32(0.15)
# By judgement: this share of the samples has a rare event over part of the stretch, at any ratio up to the range.
OTHER_SHARE = F32(0.003)
OTHER_RANGE = F32(2.5)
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
class Mixture(Columns):
    """The parameters of an explanation of each row."""

    coefficient_jp: np.ndarray
    noise_j: np.ndarray
    leak_j: np.ndarray
    prior_weight_j: np.ndarray  # scales the coefficients' prior precision, which gives it the tails of Student's t
    # What the other samples predict for each sample, so that none explains its own CNV away.
    left_out_js: np.ndarray  # the change of its log mean
    uncertainty_js: np.ndarray  # that prediction's variance
    cost_j: np.ndarray  # in nats, of the parameters, under their priors and for their having been fitted

    @classmethod
    def start(cls, coefficient_jp: np.ndarray, noise_j: np.ndarray, leak_j: np.ndarray, n_samples: int) -> "Mixture":
        """Return parameters that have not yet seen the samples."""
        zeros_js = np.zeros((len(noise_j), n_samples), F32)
        return cls(
            coefficient_jp=coefficient_jp.astype(F32),
            noise_j=noise_j.astype(F32),
            leak_j=leak_j.astype(F32),
            prior_weight_j=np.ones(len(noise_j), F32),
            left_out_js=zeros_js,
            uncertainty_js=zeros_js + START_UNCERTAINTY,
            cost_j=np.zeros(len(noise_j)),
        )


@dataclass(frozen=True)
class Likelihoods:
    """How well each copy number explains each sample's count, on the scale of cube roots."""

    density_jcs: np.ndarray
    other_js: np.ndarray  # the density if the sample has some other event, times the chance of that
    residual_jcs: np.ndarray  # as a change of the log mean
    weight_jcs: np.ndarray  # the Fisher information about the log mean, less for an outlier
    level_jc: np.ndarray


def levels(leak_j: np.ndarray) -> np.ndarray:
    """Return the depth of each copy number, as a ratio to that of two."""
    return np.maximum(leak_j[:, None] + (1 - leak_j[:, None]) * HALF_COPIES, LEAST_LEVEL)


def mean_counts(summed: Summed, coefficient_jp: np.ndarray, regression: Regression) -> np.ndarray:
    """Return each sample's mean count at two copies."""
    return summed.exposure_js * np.exp((coefficient_jp @ regression.design_sp.T).clip(-10, 10))


def likelihoods(
    summed: Summed, mixture: Mixture, regression: Regression, tail_s: np.ndarray, *, leaves_out: bool
) -> Likelihoods:
    """Return the likelihoods at the fitted means, or if `leaves_out` at those that the other samples predict."""
    mean_js = mean_counts(summed, mixture.coefficient_jp, regression)
    dispersion_js = mixture.noise_j[:, None] * regression.samples.noise_s
    if leaves_out:
        mean_js *= np.exp(mixture.left_out_js)
        dispersion_js += mixture.uncertainty_js
    level_jc = levels(mixture.leak_j)
    stray_j = STRAY_DEVIATION + LEAK_DEVIATION_SHARE * mixture.leak_j
    root_js = np.cbrt(summed.counts_js.clip(0) + ROOT_OFFSET)
    density_jcs, residual_jcs, weight_jcs = np.empty((3, len(level_jc), N_STATES, len(tail_s)), F32)
    _fill_likelihoods(root_js, mean_js, dispersion_js, level_jc, stray_j, tail_s, density_jcs, residual_jcs, weight_jcs)
    return Likelihoods(
        density_jcs=density_jcs,
        other_js=OTHER_SHARE * 3 * root_js**2 / np.maximum(OTHER_RANGE * summed.exposure_js + 5, summed.counts_js),
        residual_jcs=residual_jcs,
        weight_jcs=weight_jcs,
        level_jc=level_jc,
    )


@compiled
def _fill_likelihoods(
    root_js: np.ndarray,
    mean_js: np.ndarray,
    dispersion_js: np.ndarray,
    level_jc: np.ndarray,
    stray_j: np.ndarray,
    tail_s: np.ndarray,
    density_jcs: np.ndarray,
    residual_jcs: np.ndarray,
    weight_jcs: np.ndarray,
) -> None:
    """Fill the last three arrays, for `likelihoods`."""
    for j in range(len(root_js)):
        root_s = root_js[j]
        mean_s = mean_js[j]
        dispersion_s = dispersion_js[j]
        for c in range(N_STATES):
            level = level_jc[j, c]
            spread = (stray_j[j] / level) ** 2 if c == 0 else F32(0)
            density_s = density_jcs[j, c]
            residual_s = residual_jcs[j, c]
            weight_s = weight_jcs[j, c]
            for s in range(len(tail_s)):
                mean = mean_s[s] * level
                precision = F32(1) / (mean + (dispersion_s[s] + spread) * mean * mean + ROOT_OFFSET)
                root = exp(log(mean + ROOT_OFFSET) * F32(1 / 3))
                reads_per_root = F32(3) * root * root
                error = (root_s[s] - root) * reads_per_root
                residual_s[s] = error / mean
                weight_s[s] = precision
                density_s[s] = reads_per_root * math.sqrt(precision * F32(1 / (2 * np.pi)))
            for s in range(len(tail_s)):
                mean = mean_s[s] * level
                information = weight_s[s] * mean * mean
                misfit = F32(1) + information * residual_s[s] * residual_s[s] / tail_s[s]
                weight_s[s] = information * (F32(1) + F32(1) / tail_s[s]) / misfit
                density_s[s] *= exp(max(log(misfit) * (tail_s[s] + F32(1)) * F32(-0.5), F32(-50)))


def improve(
    summed: Summed,
    mixture: Mixture,
    fitted: Likelihoods,
    chance_jcs: np.ndarray,
    regression: Regression,
    *,
    is_last: bool,
) -> Mixture:
    """Take a Fisher scoring step for all parameters, given the chance of each sample's copy numbers."""
    trains_js = summed.trains_js
    weight_jcs = fitted.weight_jcs * chance_jcs
    weight_js = np.einsum("jcs->js", weight_jcs) * trains_js

    # The leak goes first, and takes the bias along, because the two are hard to tell apart.
    weight_jc = np.einsum("jcs,js->jc", weight_jcs, trains_js)
    score_jc = np.einsum("jcs,jcs,js->jc", weight_jcs, fitted.residual_jcs, trains_js)
    leak_j, leak_cost_j = _step_leak(mixture.leak_j, weight_jc, score_jc, (1 - HALF_COPIES) / fitted.level_jc)
    residual_jcs = fitted.residual_jcs - np.log(levels(leak_j) / fitted.level_jc)[:, :, None]
    score_js = np.einsum("jcs,jcs->js", weight_jcs, residual_jcs) * trains_js

    precision_qj = summed.precision_jq.T * mixture.prior_weight_j
    matrix_qj = regression.training_outer_qs @ weight_js.T + precision_qj
    matrix_qj[regression.diagonal] += DAMPING
    # Only the last step's cost is used, and this is the dearest part of it.
    log_determinant_j = np.linalg.slogdet(packed.unpack(matrix_qj))[1] if is_last else np.nan
    pull_pj = np.matvec(summed.precision_jpp, mixture.coefficient_jp).T * mixture.prior_weight_j
    step_jp = packed.invert_and_solve(matrix_qj, regression.training_design_ps @ score_js.T - pull_pj).T
    shift_js = step_jp @ regression.design_sp.T
    length_j1 = MAX_STEP / np.maximum(np.abs(shift_js * trains_js).max(axis=1, keepdims=True), MAX_STEP)
    shift_js *= length_j1
    coefficient_jp = mixture.coefficient_jp + step_jp * length_j1

    uncertainty_js = (matrix_qj.T @ regression.quadratic_qs).clip(0)
    free_js = 1 - np.minimum(weight_js * uncertainty_js, F32(0.99))  # one less the leverage
    residual_jcs -= shift_js[:, None]
    square_js = np.einsum("jcs,jcs,jcs->js", weight_jcs[:, 1:], residual_jcs[:, 1:], residual_jcs[:, 1:]) * trains_js
    counted_js = np.einsum("jcs->js", chance_jcs[:, 1:]) * trains_js * free_js
    noise_j, noise_cost_j = _step_noise(summed, mixture, square_js, counted_js, regression)

    # The coefficients' prior is a Gaussian whose precision has a gamma-distributed weight.
    distance_j = prior_distance(summed, coefficient_jp)
    product_qj = summed.precision_jq.T * matrix_qj
    trace_j = 2 * product_qj.sum(axis=0) - product_qj[regression.diagonal].sum(axis=0)
    n_bound_j = (summed.precision_jq[:, regression.diagonal] > 0).sum(axis=1)
    degrees_j = summed.degrees_j
    old_j = mixture.prior_weight_j
    prior_cost_j = old_j * distance_j - (n_bound_j + degrees_j) * np.log(old_j) + degrees_j * (old_j - 1)
    prior_weight_j = (degrees_j + n_bound_j) / (degrees_j + distance_j + trace_j)
    return Mixture(
        coefficient_jp=coefficient_jp,
        noise_j=noise_j,
        leak_j=leak_j,
        prior_weight_j=prior_weight_j.clip(LEAST_PRIOR_WEIGHT, 1).astype(F32),
        left_out_js=(-(score_js - weight_js * shift_js) * uncertainty_js / free_js).clip(-2, 2),
        uncertainty_js=np.minimum(uncertainty_js / free_js, F32(MAX_NOISE)),
        cost_j=(prior_cost_j + log_determinant_j) / 2 + leak_cost_j + noise_cost_j,
    )


def fit_to_copies(
    summed: Summed, chance_jcs: np.ndarray, leak_j: np.ndarray, regression: Regression, tail_s: np.ndarray, rounds: int
) -> Mixture:
    """Return each row's parameters, given the chances of its samples' copy numbers."""
    level_js = np.einsum("jcs,jc->js", chance_jcs, levels(leak_j))
    trains_js = summed.trains_js
    predicted_j = (summed.exposure_js * level_js * trains_js).sum(axis=1)
    coefficient_jp = np.zeros_like(summed.coefficient_jp)
    coefficient_jp[:, 0] = np.log(((summed.counts_js * trains_js).sum(axis=1) + 1) / (predicted_j + 1))
    # A wide noise lets the loadings move far in the first round.
    mixture = Mixture.start(coefficient_jp, summed.noise_j + F32(0.05), leak_j, len(tail_s))
    for number in range(rounds):
        fitted = likelihoods(summed, mixture, regression, tail_s, leaves_out=False)
        mixture = improve(summed, mixture, fitted, chance_jcs, regression, is_last=number == rounds - 1)
    return mixture


def prior_distance(summed: Summed, coefficient_jp: np.ndarray) -> np.ndarray:
    """Return the squared Mahalanobis distance of coefficients from the centre of their prior."""
    return np.vecdot(coefficient_jp, np.matvec(summed.precision_jpp, coefficient_jp))


def noise_cost(excess_j: np.ndarray) -> np.ndarray:
    """Return what a variance costs, in nats, given the log of its ratio to the typical one."""
    return (VARIANCE_DEGREES + 1) / 2 * np.log1p(excess_j**2 / (VARIANCE_DEGREES * VARIANCE_SPREAD**2))


def _step_leak(
    leak_j: np.ndarray, weight_jc: np.ndarray, score_jc: np.ndarray, slope_jc: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the leak after a step in which the bias is free too, and the leak's cost."""
    mean_slope_j = (weight_jc * slope_jc).sum(axis=1) / weight_jc.sum(axis=1).clip(1e-9)
    slope_jc = slope_jc - mean_slope_j[:, None]
    information_j = (weight_jc * slope_jc**2).sum(axis=1).astype(np.float64) + 1e-6
    own_j = leak_j + (score_jc * slope_jc).sum(axis=1) / information_j

    # Both parts of the prior give their own estimate, and the better is taken.
    small_j = (own_j * information_j / (information_j + SMALL_LEAK**-2)).clip(0)
    small_cost_j = (np.log1p(information_j * SMALL_LEAK**2) + (small_j / SMALL_LEAK) ** 2) / 2 - np.log(1 - LEAKY_SHARE)
    large_j = own_j.clip(0, MAX_LEAK)
    large_cost_j = np.log1p(information_j * MAX_LEAK**2 / (2 * np.pi)) / 2 - np.log(LEAKY_SHARE)
    misfit_j = information_j * ((small_j - own_j) ** 2 - (large_j - own_j) ** 2) / 2
    is_small_j = small_cost_j + misfit_j < large_cost_j
    return np.where(is_small_j, small_j, large_j).astype(F32), np.where(is_small_j, small_cost_j, large_cost_j)


def _step_noise(
    summed: Summed, mixture: Mixture, square_js: np.ndarray, counted_js: np.ndarray, regression: Regression
) -> tuple[np.ndarray, np.ndarray]:
    """Return the noise after a step for the log of a typical sample's variance, and the noise's cost."""
    mean_js = mean_counts(summed, mixture.coefficient_jp, regression)
    n_j = counted_js.sum(axis=1) + F32(1e-3)
    counting_j = n_j / ((counted_js * mean_js / regression.samples.noise_s.clip(1)).sum(axis=1) + F32(1e-3))
    typical_j = summed.noise_j + counting_j
    excess_j = np.log((mixture.noise_j + counting_j) / typical_j)
    own_j = excess_j + np.log((square_js.sum(axis=1) + F32(1e-3)) / n_j)

    width = VARIANCE_DEGREES * VARIANCE_SPREAD**2
    excess_j = own_j * n_j / (n_j + 2 * (VARIANCE_DEGREES + 1) / (width + own_j**2))
    noise_j = (typical_j * np.exp(excess_j) - counting_j).clip(LEAST_NOISE_SHARE * summed.noise_j, MAX_NOISE)
    excess_j = np.log((noise_j + counting_j) / typical_j)
    return noise_j.astype(F32), noise_cost(excess_j)
