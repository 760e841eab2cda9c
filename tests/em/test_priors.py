"""The change of the factors' basis, their relevance, and the trend of the noise."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from covmodel.em import packed
from covmodel.em.cells import log_means
from covmodel.em.priors import noise_histogram, noise_trend, prior_sums, update_priors
from tests.support import reference
from tests.support.em_steps import fit_targets, full_sample_steps, sums_of

N_TARGETS = 120


@pytest.fixture(scope="module", params=range(4))
def sweep(request):
    """A problem, and the result of each step of one sweep."""
    problem = reference.random_problem(request.param, n_targets=N_TARGETS)
    fit = fit_targets(problem)
    moved = full_sample_steps(problem.samples, sums_of(problem, fit))
    rebase = update_priors(moved, problem.samples, problem.priors, prior_sums(fit, np.ones(N_TARGETS, np.float32)))
    targets = fit.params.rebased(rebase.change_pp, rebase.noise_scale)
    return SimpleNamespace(problem=problem, fit=fit, moved=moved, rebase=rebase, targets=targets)


def test_new_basis_keeps_the_predictions(sweep):
    cells = sweep.problem.cells
    old_targets = sweep.fit.params

    wanted_ts = log_means(cells, old_targets, sweep.moved.params)
    assert_allclose(log_means(cells, sweep.targets, sweep.rebase.samples), wanted_ts, atol=1e-5)
    wanted_ts = log_means(cells, old_targets, sweep.problem.samples)
    assert_allclose(log_means(cells, sweep.targets, sweep.rebase.earlier), wanted_ts, atol=1e-5)
    wanted_ts = np.outer(old_targets.noise_t, sweep.moved.params.noise_s)
    assert_allclose(np.outer(sweep.targets.noise_t, sweep.rebase.samples.noise_s), wanted_ts, rtol=1e-5)


def test_new_factors_are_centred_and_white(sweep):
    samples = sweep.rebase.samples
    factor_sk = samples.factor_sk[samples.trains_s > 0]
    inverse_kk = np.linalg.inv(sweep.rebase.change_pp[1:, 1:])
    covariance_kk = inverse_kk @ sweep.moved.covariance_kk @ inverse_kk.T

    assert_allclose(factor_sk.mean(axis=0), 0, atol=1e-6)
    assert_allclose(factor_sk.T @ factor_sk / len(factor_sk) + covariance_kk, np.eye(3), atol=1e-5)


def test_new_loadings_are_on_their_principal_axes_and_follow_mackays_rule(sweep):
    turn_kk = sweep.rebase.change_pp[1:, 1:]
    loading_tk = sweep.targets.coefficient_tp[:, 1:]
    weight_t = sweep.fit.loading_weight_t / N_TARGETS
    covariance_tkk = packed.unpack(sweep.fit.covariance_qt)[:, 1:, 1:]
    signal_kk = np.einsum("t,tj,tk->jk", weight_t, loading_tk, loading_tk)
    uncertainty_kk = turn_kk.T @ np.einsum("t,tjk->jk", weight_t, covariance_tkk) @ turn_kk

    moment_kk = signal_kk + uncertainty_kk
    falling_k = np.sort(np.diag(moment_kk))[::-1]
    assert_allclose(moment_kk, np.diag(falling_k), atol=1e-7)

    old_variance_kk = turn_kk.T @ np.diag(1 / sweep.problem.priors.precision_k) @ turn_kk
    determined_k = 1 - np.diag(uncertainty_kk) / np.diag(old_variance_kk)
    assert_allclose(sweep.rebase.priors.precision_k, determined_k / np.diag(signal_kk), rtol=1e-4)


def test_noise_trend_follows_the_median():
    def median_noise(bias):
        return 0.02 * np.exp(-(bias - 3) / 2)

    rng = np.random.default_rng(0)
    bias_t = rng.uniform(3, 7, 20_000)
    noise_t = median_noise(bias_t) * rng.lognormal(0, 0.7, 20_000)
    histogram = noise_histogram(bias_t[:77], noise_t[:77]) + noise_histogram(bias_t[77:], noise_t[77:])

    trend_bias, trend_noise = noise_trend(histogram)

    assert_allclose(trend_noise, median_noise(trend_bias), rtol=0.06)
