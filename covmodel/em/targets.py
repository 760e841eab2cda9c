"""The update of each target's bias, loadings and noise, given the samples and the copy numbers.

Each target is a negative binomial regression of its own, and all share the design matrix `design_sp`.
covmodel.em.cells defines a cell's weight and score.
"""

from dataclasses import dataclass

import numpy as np

from covmodel.core.arrays import F32, Array, Columns
from covmodel.core.device import array_module, to_host
from covmodel.em.cells import Linearized, linearize
from covmodel.em.linesearch import backtrack, is_sufficient, prior_loss
from covmodel.em.params import MAX_NOISE, MIN_NOISE, Cells, SavedTargets, TargetParams
from covmodel.em.predictions import Predictions, leave_one_out, predictive_dispersion
from covmodel.em.regression import Regression, Skew

# The degrees of freedom of the loadings' Student-t prior. By judgement: a few targets are far more biased than most.
LOADING_DEGREES = 8
# How many samples the trend is worth in a target's noise. By judgement: it leads in a cohort of a few samples, and
# yields to the target's own residuals in a large one.
MIN_TREND_SAMPLES = 6
MAX_TREND_SAMPLES = 64


@dataclass(frozen=True)
class TargetInformation(Columns):
    """What a saved model needs, besides the parameters, to go on from a fit. See `SavedTargets`."""

    information_t: Array
    noise_samples_t: Array


@dataclass(frozen=True)
class TargetFit:
    """The targets' new parameters, how sure they are, and what they predict for each cell."""

    params: TargetParams
    covariance_qt: Array  # of the coefficients' posterior, packed
    loading_weight_t: Array  # scales the prior precision of the target's loadings
    own_noise_t: Array  # before it was drawn towards the trend
    noise_vote_t: Array  # the same, raised so that it is as often too high as too low; the trend is their median
    expected_ts: Array  # the leave-one-out count at two copies
    dispersion_ts: Array  # with the uncertainty of that expectation
    noise_score_ts: Array  # see `Predictions`
    noise_information_ts: Array
    information: TargetInformation


@dataclass(frozen=True)
class _Prior:
    """The log prior of each target's coefficients, as a Gaussian around their current values."""

    precision_pt: Array  # its diagonal; it has no other entries, but for `skew`
    pull_pt: Array  # minus its gradient
    loading_weight_t: Array
    saved_information_t: Array | float  # what is kept of a saved model's, or 0
    skew: Skew | None = None


@dataclass(frozen=True)
class _Step:
    """A step of each target's coefficients."""

    step_pt: Array
    shift_ts: Array  # what the step adds to the cells' log means
    slope_t: Array  # see covmodel.em.linesearch
    covariance_qt: Array
    information_t: Array


@dataclass(frozen=True)
class _Noise:
    """Each target's new noise."""

    own_t: Array  # from its residuals alone
    vote_t: Array  # for the trend
    pooled_t: Array  # with the trend or a saved model
    n_samples_t: Array  # how many samples the pooled noise is worth


def update_targets(
    cells: Cells, targets: TargetParams, regression: Regression, saved: SavedTargets | None = None
) -> TargetFit:
    """Take one step for each target's coefficients, predict each cell from the others, and take one for the noise.

    The coefficients climb this objective, in which `saved` is part of the prior:

        sum over s of trains_s * (log likelihood of the clipped count_ts) + log prior(coefficient_tp)
    """
    xp = array_module(cells.counts_ts)
    samples = regression.samples
    around = linearize(cells, targets, samples)

    prior = _coefficient_prior(targets, regression, saved)
    step = _scoring_step(around, prior, regression)
    _shorten_steps(step, around, prior, samples.trains_s)
    coefficient_tp = targets.coefficient_tp + step.step_pt.T

    log_mean_ts = xp.add(around.log_mean_ts, step.shift_ts, out=step.shift_ts)
    uncertainty_ts = regression.quadratic_forms(step.covariance_qt)
    predictions = leave_one_out(cells, around.weight_ts, samples.seen_s, log_mean_ts, uncertainty_ts)

    noise = _update_noise(targets.noise_t, coefficient_tp[:, 0], predictions, regression, saved)
    params = TargetParams(coefficient_tp=coefficient_tp, noise_t=noise.pooled_t)
    return TargetFit(
        params=params,
        covariance_qt=step.covariance_qt,
        loading_weight_t=prior.loading_weight_t,
        own_noise_t=noise.own_t,
        noise_vote_t=noise.vote_t,
        expected_ts=predictions.expected_ts,
        dispersion_ts=predictive_dispersion(predictions.uncertainty_ts, params, samples, step.information_t),
        noise_score_ts=predictions.noise_score_ts,
        noise_information_ts=predictions.noise_information_ts,
        information=TargetInformation(information_t=step.information_t, noise_samples_t=noise.n_samples_t),
    )


def _coefficient_prior(targets: TargetParams, regression: Regression, saved: SavedTargets | None) -> _Prior:
    """Return the prior of each target's coefficients.

    The bias has a flat prior. The K loadings have a multivariate Student-t, which EM treats as a Gaussian whose
    precision is scaled by a weight. That weight is held to at most 1, so the tails only ever loosen the prior.

        distance = sum over k of precision_k * loading_k^2
        loading_weight = (LOADING_DEGREES + K) / (LOADING_DEGREES + max(distance, K))
        precision = (0, loading_weight * precision_k)
        pull = precision * coefficient

    A saved model adds the likelihood of its samples, to the power `kept`. That is the Gaussian with the saved
    information which, together with the prior above, peaks at the saved coefficients:

        pull += kept * (information * (coefficient - saved coefficient) - precision * saved coefficient)
        precision += kept * information

    At an added target, `information` there is multiplied by the moment of its group.
    """
    xp = array_module(targets.coefficient_tp)
    coefficient_pt = targets.coefficient_tp.T
    loading_tk = targets.coefficient_tp[:, 1:]
    n_targets, n_factors = loading_tk.shape
    distance_t = loading_tk**2 @ regression.precision_k
    loading_weight_t = (LOADING_DEGREES + n_factors) / (LOADING_DEGREES + xp.maximum(distance_t, n_factors))
    precision_pt = xp.concatenate([xp.zeros((1, n_targets), F32), regression.precision_k[:, None] * loading_weight_t])
    pull_pt = precision_pt * coefficient_pt

    held_t = 0
    skew = None
    if saved is not None:
        kept = F32(regression.priors.kept)
        held_t = kept * saved.information_t
        old = slice(saved.coefficient_tp.shape[1])  # an update may have added factors
        pull_pt[old] += held_t * coefficient_pt[old] - (held_t + kept * precision_pt[old]) * saved.coefficient_tp.T
        precision_pt[old] += held_t
        if saved.group_t is not None:
            skew = _skew_of_added(saved.group_t, held_t, regression.priors.moment_gpp)
            pull_pt[old, skew.rows] += skew.times(coefficient_pt[old] - saved.coefficient_tp.T)
    return _Prior(
        precision_pt=precision_pt,
        pull_pt=pull_pt,
        loading_weight_t=loading_weight_t,
        saved_information_t=held_t,
        skew=skew,
    )


def _skew_of_added(group_t: Array, held_t: Array, moment_gpp: np.ndarray) -> Skew:
    """Return by how much the saved precision of the added targets differs from `held_t` times the identity."""
    xp = array_module(held_t)
    rows = xp.flatnonzero(group_t >= 0)
    difference_gpp = xp.asarray((moment_gpp - np.eye(moment_gpp.shape[1])).astype(F32))
    return Skew(rows=rows, matrix_npp=difference_gpp[group_t[rows]] * held_t[rows, None, None])


def _scoring_step(around: Linearized, prior: _Prior, regression: Regression) -> _Step:
    """Return each target's full Fisher scoring step.

    With sums over the training samples, and x_s for a sample's row of `design_sp`:

        score = sum(score_ts * x_s) - pull
        covariance = inverse(sum(weight_ts * x_s x_s') + diag(precision))
        step = covariance score
    """
    score_pt = regression.training_design_ps @ around.score_ts.T - prior.pull_pt
    solved = regression.solve(around.weight_ts, prior.precision_pt, score_pt, prior.skew)
    return _Step(
        step_pt=solved.step_pt,
        shift_ts=solved.step_pt.T @ regression.design_sp.T,
        slope_t=(score_pt * solved.step_pt).sum(axis=0),
        covariance_qt=solved.covariance_qt,
        information_t=solved.information_t + prior.saved_information_t,
    )


def _shorten_steps(step: _Step, around: Linearized, prior: _Prior, trains_s: Array) -> None:
    """Cut back, in place, the steps that gain too little.

    A cheap lower bound on the gain passes nearly every full step, so the line search sees only the few others.
    """
    xp = array_module(step.shift_ts)
    linear_t = (prior.pull_pt * step.step_pt).sum(axis=0)
    square_t = (prior.precision_pt * step.step_pt**2).sum(axis=0)
    if prior.skew:
        pulled_pn = prior.skew.times(step.step_pt)
        square_t[prior.skew.rows] += (pulled_pn * step.step_pt[: len(pulled_pn), prior.skew.rows]).sum(axis=0)
    least_gain_t = step.slope_t - around.most_shortfall(step.shift_ts) @ trains_s - square_t / 2
    doubted = xp.flatnonzero(~is_sufficient(least_gain_t, step.slope_t))
    if not len(doubted):
        return

    # Axis d lists the doubted targets.
    linear_d = to_host(linear_t[doubted])
    square_d = to_host(square_t[doubted])

    def gain_at(which: np.ndarray, length: np.ndarray) -> np.ndarray:
        tried = doubted[xp.asarray(which)]
        shift_ts = step.shift_ts[tried] * xp.asarray(length.astype(F32))[:, None]
        likelihood_gain = to_host(around[tried].gain(shift_ts) @ trains_s)
        return likelihood_gain - prior_loss(length, linear_d[which], square_d[which])

    full_gain_d = gain_at(np.arange(len(doubted)), np.ones(len(doubted)))
    length_d = xp.asarray(backtrack(gain_at, to_host(step.slope_t[doubted]), full_gain_d).astype(F32))
    step.step_pt[:, doubted] *= length_d
    step.shift_ts[doubted] *= length_d[:, None]


def _update_noise(
    noise_t: Array, bias_t: Array, predictions: Predictions, regression: Regression, saved: SavedTargets | None
) -> _Noise:
    """Take a Fisher scoring step for each target's noise, then average it with the trend as a conjugate prior would.

    A cell's dispersion is noise_t * noise_s, so with sums over the training samples:

        information = sum(noise_information_ts * noise_s^2)
        own = noise_t + sum(noise_score_ts * noise_s) / information

    A typical cell has the variance noise_t + counting, where counting = exp(-bias), and gives the information
    1 / variance^2. So `own` is worth information * variance^2 samples. Targets differ in their noise and not in
    their counting noise, so the trend is surer where that dominates. It is worth

        min(MIN_TREND_SAMPLES * (1 + counting / typical noise)^2, MAX_TREND_SAMPLES)

    A saved model's noise takes the place of the trend, which it already includes.

    The trend is a median, and a variance from n samples is more often too low than too high. So the target's vote
    divides it by the median of chi^2 / n, which is (1 - 2 / (9 n))^3 (Wilson and Hilferty).
    """
    xp = array_module(noise_t)
    samples = regression.samples
    priors = regression.priors
    scale_s = samples.noise_s * samples.trains_s
    information_t = predictions.noise_information_ts @ (scale_s * samples.noise_s)
    own_t = noise_t + predictions.noise_score_ts @ scale_s / xp.maximum(information_t, 1e-9)
    counting_t = xp.exp(-bias_t.clip(0, None))
    n_own_t = information_t * (noise_t + counting_t) ** 2

    if saved is None:
        before_t = priors.typical_noise(bias_t)
        n_before_t = xp.minimum(MIN_TREND_SAMPLES * (1 + counting_t / before_t) ** 2, MAX_TREND_SAMPLES)
    else:
        before_t = saved.noise_t
        n_before_t = xp.maximum(F32(priors.kept) * saved.noise_samples_t, 1)
    pooled_t, n_samples_t = pool_noise(own_t, n_own_t, before_t, n_before_t)
    median_share_t = (1 - F32(2 / 9) / xp.maximum(n_own_t, 1)) ** 3
    vote_t = (own_t + counting_t) / median_share_t - counting_t
    return _Noise(own_t=own_t, vote_t=vote_t, pooled_t=pooled_t, n_samples_t=n_samples_t)


def pool_noise(own_t: Array, n_own_t: Array, before_t: Array, n_before_t: Array) -> tuple[Array, Array]:
    """Return the mean of two estimates of the noise, weighed by how many samples each is worth, and their total."""
    total_t = n_own_t + n_before_t
    pooled_t = (n_own_t * own_t + n_before_t * before_t) / total_t
    return pooled_t.clip(MIN_NOISE, MAX_NOISE), total_t
