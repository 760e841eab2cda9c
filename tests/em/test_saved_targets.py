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


@pytest.mark.parametrize("has_added", [False, True])
def test_update_of_a_target_matches_its_dense_form(has_added):
    cells, targets, samples, priors = reference.random_problem(0)
    rng = np.random.default_rng(0)
    nearby_tp = targets.coefficient_tp + rng.normal(0, 0.02, (N_TARGETS, 4))
    saved = SavedTargets(
        coefficient_tp=nearby_tp[:, :3].astype(np.float32),  # so one factor is new
        information_t=rng.uniform(2000, 6000, N_TARGETS).astype(np.float32),
        noise_t=rng.uniform(0.004, 0.012, N_TARGETS).astype(np.float32),
        noise_samples_t=rng.uniform(20, 60, N_TARGETS).astype(np.float32),
    )
    group_t = np.arange(N_TARGETS) % 3 - 1 if has_added else np.full(N_TARGETS, -1)
    root_gpp = rng.normal(size=(2, 3, 2))  # so that each group lacks one direction
    moment_gpp = root_gpp @ root_gpp.transpose(0, 2, 1) / 2
    saved = replace(saved, group_t=group_t if has_added else None)
    regression = Regression(samples, replace(priors, kept=KEPT, moment_gpp=moment_gpp), cells.counts_ts)
    fit = update_targets(cells, targets, regression, saved)

    design_sp = reference.design(samples)
    *_, weight_ts, residual_ts = reference.linearize(cells, targets.coefficient_tp, targets.noise_t, samples)
    for row, start_p in enumerate(targets.coefficient_tp):
        weight_s = weight_ts[row] * samples.trains_s
        prior_p = reference.loading_precisions(start_p, priors)
        moment_pp = np.eye(3) if group_t[row] < 0 else moment_gpp[group_t[row]]
        saved_precision_pp = saved.information_t[row] * np.pad(moment_pp, (0, 1))
        saved_peak_p = np.append(saved.coefficient_tp[row], 0)
        saved_score_p = prior_p * saved_peak_p + saved_precision_pp @ (saved_peak_p - start_p)
        score_p = design_sp.T @ (weight_s * residual_ts[row]) + KEPT * saved_score_p - prior_p * start_p
        curvature_pp = design_sp.T @ (weight_s[:, None] * design_sp)
        curvature_pp += KEPT * saved_precision_pp + np.diag(prior_p + 1e-3)
        assert_allclose(fit.params.coefficient_tp[row], start_p + np.linalg.solve(curvature_pp, score_p), atol=5e-5)
        information = KEPT * saved.information_t[row] + weight_s.sum()
        assert fit.information.information_t[row] == pytest.approx(information, rel=1e-4)

    n_saved_t = KEPT * saved.noise_samples_t
    n_own_t = fit.information.noise_samples_t - n_saved_t
    assert (n_own_t > 1).all()
    assert (n_own_t < 30).all()
    pooled_noise_t = (n_own_t * fit.own_noise_t + n_saved_t * saved.noise_t) / (n_own_t + n_saved_t)
    assert_allclose(fit.params.noise_t, pooled_noise_t.clip(1e-4), rtol=1e-4)
