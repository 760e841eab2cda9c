"""The rough regression against the exact one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from covmodel.em.regression import Regression, RoughRegression
from covmodel.em.targets import update_targets
from tests.support import reference


def both(problem):
    return [kind(problem.samples, problem.priors, problem.cells.counts_ts) for kind in (Regression, RoughRegression)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n_factors", [0, 3])
def test_it_is_exact_where_weights_follow_the_samples_noise(seed, n_factors):
    problem = reference.random_problem(seed, n_factors=n_factors)
    rng = np.random.default_rng(seed)
    weight_ts = (rng.uniform(1, 300, (5, 1)) / problem.samples.noise_s).astype(np.float32)
    precision_pt = (np.r_[0, problem.priors.precision_k][:, None] * rng.uniform(0.2, 1, 5)).astype(np.float32)
    score_pt = rng.normal(size=precision_pt.shape).astype(np.float32)
    exact, rough = both(problem)

    wanted = exact.solve(weight_ts, precision_pt, score_pt)
    found = rough.solve(weight_ts, precision_pt, score_pt)

    assert_allclose(found.step_pt, wanted.step_pt, rtol=1e-3, atol=1e-6)
    assert_allclose(found.information_t, wanted.information_t, rtol=1e-5)
    assert_allclose(rough.quadratic_forms(found.covariance_qt), exact.quadratic_forms(wanted.covariance_qt), rtol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_its_steps_lead_to_the_same_coefficients_whatever_the_weights(seed):
    problem = reference.random_problem(seed, n_factors=3)
    ends = []
    for regression in both(problem):
        targets = problem.targets
        for _ in range(60):
            coefficient_tp = update_targets(problem.cells, targets, regression).params.coefficient_tp
            targets = type(targets)(coefficient_tp=coefficient_tp, noise_t=targets.noise_t)
        ends.append(targets.coefficient_tp)
    assert np.abs(ends[0] - problem.targets.coefficient_tp).max() > 0.02
    assert_allclose(ends[1], ends[0], atol=2e-3)
