"""The update of the samples against the dense reference."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose

from covmodel.em.cells import log_means
from covmodel.em.curvatures import CurvatureTerms
from covmodel.em.samples import newton_steps, sample_gain, update_samples
from tests.support import reference
from tests.support.em_steps import fit_targets, full_sample_steps, sums_of

F32 = np.float32


class SampleRegression(NamedTuple):
    """One sample's regression on the fitted targets, in dense float64."""

    design_tu: np.ndarray
    penalty_uu: np.ndarray
    pull_u: np.ndarray
    around: reference.Around

    def newton_step(self):
        """Return the full step."""
        weight_t = self.around.weight
        score_t = weight_t * self.around.residual
        curvature_t = weight_t * (1 + self.around.dispersion * score_t)
        hessian_uu = self.design_tu.T @ (curvature_t[:, None] * self.design_tu) + self.penalty_uu
        return np.linalg.solve(hessian_uu, self.design_tu.T @ score_t - self.pull_u)

    def gain(self, step_u):
        """Return the rise in the objective after a step."""
        prior_loss = step_u @ (self.pull_u + self.penalty_uu @ step_u / 2)
        return reference.likelihood_gain(self.around, self.design_tu @ step_u).sum() - prior_loss


def unknowns(samples):
    return np.c_[samples.covariate_sb, samples.factor_sk]


def sample_regressions(problem, fit, trains_t):
    """Return every sample's regression. Its unknowns are two covariate weights and three factors."""
    cells, targets, samples, priors = problem
    before = reference.linearize(cells, targets.coefficient_tp, targets.noise_t, samples)
    covariances = []
    for t, start_p in enumerate(targets.coefficient_tp):
        _, covariance_pp = reference.target_step(before.at(t), start_p, samples, priors)
        covariances.append(covariance_pp)

    after = reference.linearize(cells, fit.params.coefficient_tp, fit.params.noise_t, samples)
    after = after._replace(weight=after.weight * trains_t[:, None])
    design_tu = np.c_[cells.covariate_tb, fit.params.coefficient_tp[:, 1:]]
    regressions = []
    for s, unknown_u in enumerate(unknowns(samples)):
        around = after.at(np.s_[:, s])
        uncertainty_pp = np.einsum("t,tpq->pq", around.weight, covariances) * samples.seen_s[s]
        penalty_uu = np.diag([1e-3, 25, 1, 1, 1])
        penalty_uu[2:, 2:] += uncertainty_pp[1:, 1:]
        pull_u = penalty_uu @ unknown_u + np.r_[0, 0, uncertainty_pp[1:, 0]]
        regressions.append(SampleRegression(design_tu=design_tu, penalty_uu=penalty_uu, pull_u=pull_u, around=around))
    return regressions


def steps_taken(problem, fit, trains_t):
    """Return how far an update, with its line search, moves each sample's unknowns."""
    likelihood_gain = partial(sample_gain, problem.cells, fit.params, trains_t, problem.samples)
    sums = sums_of(problem, fit, trains_t)
    curvatures = sums.curvatures.summed() if isinstance(sums.curvatures, CurvatureTerms) else sums.curvatures
    steps = newton_steps(problem.samples, curvatures, sums.score_us)
    moved = update_samples(problem.samples, sums, steps, likelihood_gain)
    return unknowns(moved.params) - unknowns(problem.samples)


@pytest.mark.parametrize("is_wide", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_update_is_a_newton_step(seed, is_wide, monkeypatch):
    if is_wide:
        monkeypatch.setattr("covmodel.blocks.block.GROUP_SAMPLES", 4)
        monkeypatch.setattr("covmodel.em.samples.SAMPLES_AT_ONCE", 3)
    problem = reference.random_problem(seed, n_targets=120)
    trains_t = (np.arange(120) % 7 > 0).astype(F32)
    fit = fit_targets(problem)

    step_su = steps_taken(problem, fit, trains_t)

    wanted_su = [regression.newton_step() for regression in sample_regressions(problem, fit, trains_t)]
    assert_allclose(step_su, wanted_su, atol=2e-4)


def test_step_that_overshoots_is_cut_back():
    problem = reference.random_problem(0, n_targets=120)
    cells, targets, samples, _ = problem
    sample = 1
    # Targets with an extreme covariate and no reads have no say in the step, which then predicts them a great many.
    cells.covariate_tb[:20, 1] = 200
    targets.coefficient_tp[:20] = [-10, 0, 0, 0]
    cells.counts_ts[:20] = 0
    # At the other targets, one sample's weight of that covariate is truly 0.12, and starts at 0.
    samples.covariate_sb[:, 1] = 0
    cells.counts_ts[20:] = np.exp(log_means(cells, targets, samples)[20:]) * cells.copies_ts[20:] / 2
    cells.counts_ts[20:, sample] = cells.counts_ts[20:, sample] * np.exp(0.12 * cells.covariate_tb[20:, 1])
    trains_t = np.ones(120, F32)
    fit = fit_targets(problem)

    step_u = steps_taken(problem, fit, trains_t)[sample]

    regression = sample_regressions(problem, fit, trains_t)[sample]
    assert regression.gain(regression.newton_step()) < 0 < regression.gain(step_u)


def test_sums_of_blocks_add_up():
    problem = reference.random_problem(3)
    whole = sums_of(problem, fit_targets(problem))

    parts = []
    for rows in [slice(0, 1), slice(1, 12), slice(12, 37)]:
        block = problem._replace(cells=problem.cells[rows], targets=problem.targets[rows])
        parts.append(sums_of(block, fit_targets(block)))
    total = parts[0] + parts[1] + parts[2]

    wanted = vars(whole) | vars(whole.neighbours) | vars(whole.curvatures)
    for name, values in (vars(total) | vars(total.neighbours) | vars(total.curvatures)).items():
        if name not in ("neighbours", "curvatures"):
            assert_allclose(values, wanted[name], rtol=1e-3, atol=1e-2, err_msg=name)


def test_updates_recover_the_noise_of_samples():
    problem = reference.random_problem(0, n_targets=1500, n_samples=40, offset=0)
    cells, targets, samples, _ = problem
    rng = np.random.default_rng(1)
    true_noise_s = np.geomspace(0.4, 2.5, 40)
    targets.noise_t[:] = 0.01
    dispersion_ts = np.outer(targets.noise_t, true_noise_s)
    mean_ts = np.exp(log_means(cells, targets, samples)) * cells.copies_ts / 2
    cells.counts_ts[:] = rng.poisson(mean_ts * rng.gamma(1 / dispersion_ts, dispersion_ts))

    for _ in range(8):
        moved = full_sample_steps(problem.samples, sums_of(problem, fit_targets(problem)))
        problem = problem._replace(samples=replace(samples, noise_s=moved.params.noise_s))

    ratio_s = problem.samples.noise_s[3:] / true_noise_s[3:]
    assert_allclose(ratio_s, 1, atol=0.3)
    assert ratio_s.mean() == pytest.approx(1, abs=0.05)
