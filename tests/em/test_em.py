"""Each EM update against the dense float64 reference."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from covmodel.em import packed
from covmodel.em.cells import linearize, log_means
from covmodel.em.linesearch import backtrack
from covmodel.em.local import local_targets
from covmodel.em.params import TargetParams
from covmodel.em.priors import noise_histogram, noise_trend, prior_sums, update_priors
from covmodel.em.samples import sample_gain, sample_sums, update_samples
from covmodel.em.targets import Regression, update_targets
from tests.support import reference

F32 = np.float32
seeds = pytest.mark.parametrize("seed", range(4))


def fit_targets(cells, targets, samples, priors):
    return update_targets(cells, targets, Regression(samples, priors, cells.counts_ts))


def sums_of(cells, targets, samples, priors, trains_t):
    fit = fit_targets(cells, targets, samples, priors)
    return fit, sample_sums(cells, fit, targets, samples, trains_t, Regression(samples, priors, cells.counts_ts))


@pytest.mark.parametrize("size", [1, 2, 7, 33])
def test_packed_inverse(size):
    rng = np.random.default_rng(size)
    vectors, weights = rng.normal(size=(90, size)).astype(F32), rng.random((90, 19)).astype(F32)
    matrices, right = packed.outer_products(vectors) @ weights, rng.normal(size=(size, 19)).astype(F32)
    inverse = np.linalg.inv(np.einsum("ni,nj,nt->tij", vectors.astype(float), vectors, weights))

    solution = packed.invert_and_solve(matrices, right)
    assert_allclose(packed.unpack(matrices), inverse, atol=1e-6)
    assert_allclose(solution, np.einsum("tij,jt->it", inverse, right), atol=1e-5)


@pytest.mark.parametrize("scale", [0.001, 0.1, 1.5])
def test_gain_is_the_rise_in_the_negative_binomial_likelihood(scale):
    cells, targets, samples, _ = reference.random_problem(0)
    shift = np.random.default_rng(0).normal(0, scale, cells.counts_ts.shape).astype(F32)
    around = reference.linearize(cells, targets.coefficient_tp, targets.noise_t, samples)[1:]
    wanted = reference.likelihood_gain(*around, shift.astype(float))
    assert_allclose(linearize(cells, targets, samples).gain(shift), wanted, rtol=2e-3, atol=2e-3 * scale)


@seeds
@pytest.mark.parametrize("n_factors", [0, 3])
def test_target_update(seed, n_factors):
    cells, targets, samples, priors = reference.random_problem(seed, n_factors=n_factors)
    fit, x = fit_targets(cells, targets, samples, priors), reference.design(samples)
    *_, weight, residual = reference.linearize(cells, targets.coefficient_tp, targets.noise_t, samples)
    log_mean, *_, after = reference.linearize(cells, fit.params.coefficient_tp, targets.noise_t, samples)
    for t, start in enumerate(targets.coefficient_tp):
        step, covariance = reference.target_step(weight[t], residual[t], start, samples, priors)
        assert_allclose(fit.params.coefficient_tp[t], start + step, atol=2e-5)

        uncertainty = np.einsum("sp,pq,sq->s", x, covariance, x)
        leverage = weight[t] * uncertainty * samples.seen_s
        mean = np.exp(log_mean[t]) * np.maximum(cells.copies_ts[t], 0.01) / 2
        limit = np.minimum(2.5 / np.sqrt(weight[t].clip(1e-12)), 1.5)
        left = np.clip(cells.counts_ts[t] / mean - 1, -limit, limit)
        assert_allclose(fit.expected_ts[t], np.exp(log_mean[t] - left * leverage / (1 - leverage)), rtol=1e-4)

        scale = samples.noise_s * samples.trains_s
        score = (scale * weight[t] * (weight[t] * left**2 / 0.9776 - (1 - leverage))).sum()
        information = (scale**2 * weight[t] ** 2 * (1 - leverage)).sum()
        bias = (start + step)[0]
        n_samples = information * (targets.noise_t[t] + np.exp(-bias)) ** 2
        trend = np.interp(bias, priors.trend_bias, priors.trend_noise)
        n_trend = min(6 * (1 + np.exp(-bias) / trend) ** 2, 64)
        noise = (n_samples * (targets.noise_t[t] + score / information) + n_trend * trend) / (n_samples + n_trend)
        assert fit.params.noise_t[t] == pytest.approx(max(noise, 1e-4), rel=1e-3)
        assert_allclose(
            fit.dispersion_ts[t], max(noise, 1e-4) * samples.noise_s + uncertainty / (1 - leverage), rtol=1e-3
        )
    assert np.abs(after).mean() < np.abs(residual).mean()


def test_prediction_is_that_of_a_fit_without_the_sample():
    cells, targets, samples, priors = reference.random_problem(1)
    cells.counts_ts[:, 5] = np.where(cells.counts_ts[:, 5] < 0, -1, cells.counts_ts[:, 5] * 1.08)
    without = replace(samples, **dict.fromkeys(["trains_s", "seen_s"], samples.trains_s * (np.arange(23) != 5)))

    def converged(samples):
        params = targets
        for _ in range(15):
            fit = fit_targets(cells, params, samples, priors)
            params = replace(fit.params, noise_t=targets.noise_t)
        return np.log(fit.expected_ts[:, 5]), log_means(cells, params, samples)[:, 5]

    (left_out, in_sample), (wanted, _) = converged(samples), converged(without)
    assert np.abs(left_out - wanted).mean() < 0.15 * np.abs(in_sample - wanted).mean()


def test_target_step_that_overshoots_is_cut_back():
    cells, targets, samples, priors = reference.random_problem(2)
    # A sample with an extreme factor and no reads has no say in the step, which then predicts it a great many.
    loadings = targets.coefficient_tp[:, 1]
    cells.counts_ts[:] = cells.counts_ts * np.exp(np.outer(0.15 - loadings, samples.factor_sk[:, 0])) ** (
        cells.counts_ts > 0
    )
    loadings[:], samples.factor_sk[0], samples.covariate_sb[0], cells.counts_ts[:, 0] = 0, [120, 0, 0], [-14, 0], 0
    new = fit_targets(cells, targets, samples, priors).params.coefficient_tp
    _, *around = reference.linearize(cells, targets.coefficient_tp, targets.noise_t, samples)
    worsened = 0
    for t, start in enumerate(targets.coefficient_tp.astype(float)):

        def gain(step, t=t, start=start):
            rise = reference.likelihood_gain(*(part[t] for part in around), reference.design(samples) @ step)
            return rise @ samples.trains_s - reference.loading_precisions(start, priors) @ (step * (start + step / 2))

        worsened += gain(reference.target_step(around[2][t], around[3][t], start, samples, priors)[0]) < 0
        assert gain(new[t] - start) > 0
    assert worsened > 0


def test_full_steps_cost_nothing():
    assert list(backtrack(None, np.array([2.0, 4.0]), np.array([1.0, 0.01]))) == [1, 1]


def test_line_search_interpolates_a_parabola_and_then_a_cubic():
    # Peaks at 1/4, at 1/30, and nowhere: the last only claims to rise.
    objectives = [lambda x: x - 2 * x**2, lambda x: x - 300 * x**3, lambda x: -x]
    trials = []

    def gain_at(which, lengths):
        trials.append(list(which))
        return np.array([objectives[i](length) for i, length in zip(which, lengths, strict=True)])

    lengths = backtrack(gain_at, np.ones(3), np.array([objective(1.0) for objective in objectives]))
    assert_allclose(lengths, [1 / 4, 1 / 30, 0])
    assert trials[:3] == [[0, 1, 2], [1, 2], [2]]


def reference_sample_problem(cells, fit, targets, samples, priors, trains_t, s):
    """One sample's design, prior precision, prior pull, and linearized likelihood."""
    *_, old_weight, old_residual = reference.linearize(cells, targets.coefficient_tp, targets.noise_t, samples)
    steps = zip(old_weight, old_residual, targets.coefficient_tp, strict=True)
    covariances = [reference.target_step(*step, samples, priors)[1] for step in steps]
    new = fit.params
    _, mean, dispersion, weight, residual = (
        part[:, s] for part in reference.linearize(cells, new.coefficient_tp, new.noise_t, samples)
    )
    weight = weight * trains_t
    uncertainty = np.einsum("t,tpq->pq", weight, covariances) * samples.seen_s[s]
    precision = np.diag([1e-3, 25, 1, 1, 1.0])
    precision[2:, 2:] += uncertainty[1:, 1:]
    pull = precision @ np.r_[samples.covariate_sb[s], samples.factor_sk[s]] + np.r_[0, 0, uncertainty[1:, 0]]
    return np.c_[cells.covariate_tb, new.coefficient_tp[:, 1:]], precision, pull, (mean, dispersion, weight, residual)


@seeds
def test_sample_update(seed):
    cells, targets, samples, priors = reference.random_problem(seed, n_targets=120)
    trains_t = (np.arange(120) % 7 > 0).astype(F32)
    fit, sums = sums_of(cells, targets, samples, priors, trains_t)
    new = update_samples(samples, sums, lambda step: sample_gain(cells, fit.params, trains_t, samples, step)).params
    for s in range(23):
        u, precision, pull, around = reference_sample_problem(cells, fit, targets, samples, priors, trains_t, s)
        _, dispersion, weight, residual = around
        curvature = weight * (1 + dispersion * weight * residual)
        step = np.linalg.solve(u.T @ (curvature[:, None] * u) + precision, u.T @ (weight * residual) - pull)
        moved = np.r_[new.covariate_sb[s] - samples.covariate_sb[s], new.factor_sk[s] - samples.factor_sk[s]]
        assert_allclose(moved, step, atol=2e-4)


def test_sample_step_that_overshoots_is_cut_back():
    cells, targets, samples, priors = reference.random_problem(0, n_targets=120)
    # Targets with an extreme covariate and no reads have no say in the step, which then predicts them a great many.
    cells.covariate_tb[:20, 1], targets.coefficient_tp[:20], cells.counts_ts[:20] = 200, [-10, 0, 0, 0], 0
    samples.covariate_sb[:, 1] = 0
    cells.counts_ts[20:] = np.exp(log_means(cells, targets, samples)[20:]) * cells.copies_ts[20:] / 2
    cells.counts_ts[20:, 1] = cells.counts_ts[20:, 1] * np.exp(0.12 * cells.covariate_tb[20:, 1])
    trains_t = np.ones(120, F32)
    fit, sums = sums_of(cells, targets, samples, priors, trains_t)
    new = update_samples(samples, sums, lambda step: sample_gain(cells, fit.params, trains_t, samples, step)).params
    full = update_samples(samples, replace(sums, reach=0), None).params
    u, precision, pull, around = reference_sample_problem(cells, fit, targets, samples, priors, trains_t, 1)

    def gain(params):
        step = np.r_[params.covariate_sb[1] - samples.covariate_sb[1], params.factor_sk[1] - samples.factor_sk[1]]
        return reference.likelihood_gain(*around, u @ step).sum() - step @ (pull + precision @ step / 2)

    assert gain(full) < 0 < gain(new)


def test_sums_of_blocks_add_up():
    cells, targets, samples, priors = reference.random_problem(3)
    whole = sums_of(cells, targets, samples, priors, np.ones(37, F32))[1]
    parts = [slice(0, 1), slice(1, 12), slice(12, 37)]
    first, *rest = (sums_of(cells[p], targets[p], samples, priors, np.ones(37, F32)[p])[1] for p in parts)
    for name, total in vars(sum(rest, first)).items():
        assert_allclose(total, getattr(whole, name), rtol=1e-3, atol=1e-2, err_msg=name)


def test_sweeps_recover_the_noise_of_samples():
    cells, targets, samples, priors = reference.random_problem(0, n_targets=1500, n_samples=40, offset=0)
    rng, wanted = np.random.default_rng(1), np.geomspace(0.4, 2.5, 40)
    shape = 1 / np.outer(np.full(1500, 0.01), wanted)
    mean = np.exp(log_means(cells, targets, samples)) * cells.copies_ts / 2
    cells.counts_ts[:] = rng.poisson(mean * rng.gamma(shape, 1 / shape))
    targets, trains_t = replace(targets, noise_t=np.full(1500, 0.01, F32)), np.ones(1500, F32)
    for _ in range(8):
        sums = sums_of(cells, targets, samples, priors, trains_t)[1]
        samples = replace(samples, noise_s=update_samples(samples, replace(sums, reach=0), None).params.noise_s)
    assert_allclose(samples.noise_s[3:], wanted[3:], rtol=0.3)
    assert np.mean(samples.noise_s[3:] / wanted[3:]) == pytest.approx(1, abs=0.05)


@seeds
def test_new_basis_keeps_the_predictions_and_ard_matches_its_dense_form(seed):
    cells, targets, samples, priors = reference.random_problem(seed, n_targets=120)
    trains_t, training = np.ones(120, F32), samples.trains_s > 0
    fit, sums = sums_of(cells, targets, samples, priors, trains_t)
    moved = update_samples(samples, replace(sums, reach=0), None)
    rebase = update_priors(moved, samples, priors, prior_sums(fit, trains_t))
    params = fit.params.rebased(rebase.change_pp, rebase.noise_scale)
    assert_allclose(log_means(cells, params, rebase.samples), log_means(cells, fit.params, moved.params), atol=1e-5)
    assert_allclose(log_means(cells, params, rebase.earlier), log_means(cells, fit.params, samples), atol=1e-5)
    assert_allclose(
        np.outer(params.noise_t, rebase.samples.noise_s), np.outer(fit.params.noise_t, moved.params.noise_s), rtol=1e-5
    )

    turn, factors = rebase.change_pp[1:, 1:], rebase.samples.factor_sk[training]
    unturn = np.linalg.inv(turn)
    assert_allclose(factors.mean(axis=0), 0, atol=1e-6)
    assert_allclose(factors.T @ factors / len(factors) + unturn @ moved.covariance_kk @ unturn.T, np.eye(3), atol=1e-5)
    loadings, weight = params.coefficient_tp[:, 1:], fit.loading_weight_t
    signal = np.einsum("t,tj,tk->jk", weight, loadings, loadings) / 120
    doubt = turn.T @ np.einsum("t,tjk->jk", weight, packed.unpack(fit.covariance_qt)[:, 1:, 1:]) @ turn / 120
    assert_allclose(signal + doubt, np.diag(np.sort(np.diag(signal + doubt))[::-1]), atol=1e-7)
    determined = 1 - np.diag(doubt) / np.diag(turn.T @ np.diag(1 / priors.precision_k) @ turn)
    assert_allclose(rebase.priors.precision_k, determined / np.diag(signal), rtol=1e-4)


def test_noise_trend_follows_the_median():
    rng = np.random.default_rng(0)
    bias = rng.uniform(3, 7, 20_000)
    noise = 0.02 * np.exp(-(bias - 3) / 2) * rng.lognormal(0, 0.7, 20_000)
    knots, trend = noise_trend(noise_histogram(bias[:77], noise[:77]) + noise_histogram(bias[77:], noise[77:]))
    assert_allclose(trend, 0.02 * np.exp(-(knots - 3) / 2), rtol=0.06)


@pytest.mark.parametrize(("shape", "wanted"), [(np.ones(23), range(100, 123)), (np.resize([0.4, 1, 2], 23), [])])
def test_factor_that_moves_one_run_alike_is_local(shape, wanted):
    coefficients = np.random.default_rng(0).normal([5, 0, 0], [0.3, 0.1, 0.005], (900, 3))
    coefficients[100:123, 2] += 0.3 * shape
    local = local_targets(TargetParams(coefficients, np.full(900, 0.003)), np.ones(900, bool))
    assert list(np.flatnonzero(local)) == list(wanted)
