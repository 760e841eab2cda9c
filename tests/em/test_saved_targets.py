"""The update of targets that a saved model already knows, against the same equations in dense float64."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from covmodel.em.params import SavedTargets
from covmodel.em.regression import Regression
from covmodel.em.targets import update_targets
from tests.support import reference

N_TARGETS = 37  # of the reference's problem
KEPT = 0.8  # the share of the model's knowledge that is not forgotten


def test_update_of_a_target_matches_its_dense_form():
    cells, targets, samples, priors = reference.random_problem(0)
    rng = np.random.default_rng(0)
    nearby_tp = targets.coefficient_tp + rng.normal(0, 0.02, (N_TARGETS, 4))
    saved = SavedTargets(
        coefficient_tp=nearby_tp[:, :3].astype(np.float32),  # so one factor is new
        information_t=rng.uniform(2000, 6000, N_TARGETS).astype(np.float32),
        noise_t=rng.uniform(0.004, 0.012, N_TARGETS).astype(np.float32),
        noise_samples_t=rng.uniform(20, 60, N_TARGETS).astype(np.float32),
    )
    regression = Regression(samples, replace(priors, kept=KEPT), cells.counts_ts)
    fit = update_targets(cells, targets, regression, saved)

    design_sp = reference.design(samples)
    *_, weight_ts, residual_ts = reference.linearize(cells, targets.coefficient_tp, targets.noise_t, samples)
    for row, start_p in enumerate(targets.coefficient_tp):
        weight_s = weight_ts[row] * samples.trains_s
        prior_p = reference.loading_precisions(start_p, priors)
        saved_precision_p = saved.information_t[row] * np.array([1, 1, 1, 0])
        saved_peak_p = np.append(saved.coefficient_tp[row], 0)
        saved_score_p = (saved_precision_p + prior_p) * saved_peak_p - saved_precision_p * start_p
        score_p = design_sp.T @ (weight_s * residual_ts[row]) + KEPT * saved_score_p - prior_p * start_p
        curvature_pp = design_sp.T @ (weight_s[:, None] * design_sp)
        curvature_pp += np.diag(KEPT * saved_precision_p + prior_p + 1e-3)
        assert_allclose(fit.params.coefficient_tp[row], start_p + np.linalg.solve(curvature_pp, score_p), atol=5e-5)
        information = KEPT * saved.information_t[row] + weight_s.sum()
        assert fit.information.information_t[row] == pytest.approx(information, rel=1e-4)

    n_saved_t = KEPT * saved.noise_samples_t
    n_own_t = fit.information.noise_samples_t - n_saved_t
    assert (n_own_t > 1).all()
    assert (n_own_t < 30).all()
    pooled_noise_t = (n_own_t * fit.own_noise_t + n_saved_t * saved.noise_t) / (n_own_t + n_saved_t)
    assert_allclose(fit.params.noise_t, pooled_noise_t.clip(1e-4), rtol=1e-4)
