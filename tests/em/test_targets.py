"""The update of the targets, and their leave-one-out predictions, against the dense reference."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from covmodel.em.cells import log_means
from tests.support import reference
from tests.support.em_steps import fit_targets


def pooled_noise(problem, t, bias, weight_s, residual_s, leverage_s):
    """Return a target's noise after a Fisher scoring step and an average with the trend."""
    old_noise = problem.targets.noise_t[t]
    scale_s = problem.samples.noise_s * problem.samples.trains_s
    score = (scale_s * weight_s * (weight_s * residual_s**2 / 0.9776 - (1 - leverage_s))).sum()
    information = (scale_s**2 * weight_s**2 * (1 - leverage_s)).sum()
    own = old_noise + score / information
    n_own = information * (old_noise + np.exp(-bias)) ** 2
    trend = np.interp(bias, problem.priors.trend_bias, problem.priors.trend_noise)
    n_trend = min(6 * (1 + np.exp(-bias) / trend) ** 2, 64)
    return max(np.average([own, trend], weights=[n_own, n_trend]), 1e-4)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("n_factors", [0, 3])
def test_update_matches_the_reference(seed, n_factors):
    problem = reference.random_problem(seed, n_factors=n_factors)
    cells, targets, samples, priors = problem
    design_sp = reference.design(samples)

    fit = fit_targets(problem)

    before = reference.linearize(cells, targets.coefficient_tp, targets.noise_t, samples)
    after = reference.linearize(cells, fit.params.coefficient_tp, targets.noise_t, samples)
    assert np.abs(after.residual).mean() < np.abs(before.residual).mean()
    for t, start_p in enumerate(targets.coefficient_tp):
        step_p, covariance_pp = reference.target_step(before.at(t), start_p, samples, priors)
        assert_allclose(fit.params.coefficient_tp[t], start_p + step_p, atol=2e-5)

        weight_s = before.weight[t]
        uncertainty_s = np.einsum("sp,pq,sq->s", design_sp, covariance_pp, design_sp)
        leverage_s = weight_s * uncertainty_s * samples.seen_s
        residual_s = reference.clipped_residual(cells.counts_ts[t], after.mean[t], 1 / weight_s.clip(1e-12))
        expected_s = np.exp(after.log_mean[t] - residual_s * leverage_s / (1 - leverage_s))
        assert_allclose(fit.expected_ts[t], expected_s, rtol=1e-4)

        noise = pooled_noise(problem, t, start_p[0] + step_p[0], weight_s, residual_s, leverage_s)
        assert fit.params.noise_t[t] == pytest.approx(noise, rel=1e-3)
        n_seen = weight_s @ samples.trains_s * (noise + np.exp(-start_p[0] - step_p[0]))
        misfit_s = max(1 / n_seen - 1 / 40, 0) * (samples.factor_sk @ (start_p + step_p)[1:]) ** 2
        dispersion_s = noise * samples.noise_s + uncertainty_s / (1 - leverage_s) + misfit_s
        assert_allclose(fit.dispersion_ts[t], samples.widening_s * dispersion_s, rtol=1e-3)


def converged_fit(problem):
    """Return the fit after many updates of the coefficients, with the noise held as it is."""
    for _ in range(15):
        fit = fit_targets(problem)
        problem = problem._replace(targets=replace(problem.targets, coefficient_tp=fit.params.coefficient_tp))
    return fit


def test_prediction_is_that_of_a_fit_without_the_sample():
    problem = reference.random_problem(1)
    sample = 5
    counts_t = problem.cells.counts_ts[:, sample]
    counts_t[:] = np.where(counts_t < 0, -1, counts_t * 1.08)
    others_s = problem.samples.trains_s.copy()
    others_s[sample] = 0
    without = problem._replace(samples=replace(problem.samples, trains_s=others_s, seen_s=others_s))
    wanted_t = np.log(converged_fit(without).expected_ts[:, sample])

    fit = converged_fit(problem)

    predicted_t = np.log(fit.expected_ts[:, sample])
    fitted_t = log_means(problem.cells, fit.params, problem.samples)[:, sample]
    assert np.abs(predicted_t - wanted_t).mean() < 0.15 * np.abs(fitted_t - wanted_t).mean()


def objective_gain(problem, around, start_p, step_p):
    """Return the rise in one target's log likelihood and log prior."""
    gain_s = reference.likelihood_gain(around, reference.design(problem.samples) @ step_p)
    prior_loss = reference.loading_precisions(start_p, problem.priors) @ (step_p * (start_p + step_p / 2))
    return gain_s @ problem.samples.trains_s - prior_loss


def test_step_that_overshoots_is_cut_back():
    problem = reference.random_problem(2)
    cells, targets, samples, priors = problem
    # Every target's first loading is truly 0.15, and starts at 0.
    change_ts = np.exp(np.outer(0.15 - targets.coefficient_tp[:, 1], samples.factor_sk[:, 0]))
    cells.counts_ts[:] = np.where(cells.counts_ts > 0, cells.counts_ts * change_ts, cells.counts_ts)
    targets.coefficient_tp[:, 1] = 0
    # A sample with an extreme factor and no reads has no say in the step, which then predicts it a great many.
    samples.factor_sk[0] = [120, 0, 0]
    samples.covariate_sb[0] = [-14, 0]
    cells.counts_ts[:, 0] = 0

    new_tp = fit_targets(problem).params.coefficient_tp

    around = reference.linearize(cells, targets.coefficient_tp, targets.noise_t, samples)
    full_gains = []
    for t, start_p in enumerate(targets.coefficient_tp.astype(float)):
        full_step_p, _ = reference.target_step(around.at(t), start_p, samples, priors)
        full_gains.append(objective_gain(problem, around.at(t), start_p, full_step_p))
        assert objective_gain(problem, around.at(t), start_p, new_tp[t] - start_p) > 0
    assert min(full_gains) < 0
