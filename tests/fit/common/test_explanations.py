"""The scores of explanations, against the dense marginal likelihood, and the search among them."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from covmodel.core.arrays import F32
from covmodel.core.device import to_device, to_host
from covmodel.em.params import SampleParams
from covmodel.fit.common import explanations
from covmodel.fit.common.copy_priors import CopyPriors
from covmodel.fit.common.design import Design
from covmodel.fit.common.explanations import Explainer
from covmodel.fit.common.likelihoods import Expected, Observed, densities, scoring_terms
from covmodel.fit.common.mixture import LEAST_PRIOR_WEIGHT, Mixture, improve, noise_cost
from covmodel.fit.common.summing import Summed
from covmodel.hmm.transitions import START_RATES
from tests.support.strict_cupy import pretend_gpu

N_SAMPLES = 40
LOADING_DEVIATIONS = np.array([0.3, 0.1, 0.05])
NOISE = 0.002
DEPTH = 2000


class Stretch:
    """One summed stretch, with a Gaussian prior for its loadings and almost Gaussian noise."""

    def __init__(self, seed, copies_s, leak=0.0, device="cpu"):
        rng = np.random.default_rng(seed)
        self.factor_sk = rng.normal(size=(N_SAMPLES, 3))
        log_mean_s = self.factor_sk @ rng.normal(0, LOADING_DEVIATIONS) + rng.normal(0, np.sqrt(NOISE), N_SAMPLES)
        level_s = np.maximum(leak + (1 - leak) * copies_s / 2, 0.005)
        self.counts_s = rng.poisson(DEPTH * np.exp(log_mean_s) * level_s)

        ones_s = np.ones(N_SAMPLES, F32)
        samples = SampleParams(
            covariate_sb=np.zeros((N_SAMPLES, 0), F32),
            factor_sk=self.factor_sk.astype(F32),
            noise_s=ones_s,
            widening_s=ones_s,
            trains_s=ones_s,
            seen_s=ones_s,
        )
        self.design = Design(samples, 500 * ones_s, np.eye(4, 3, -1), to_device(ones_s, device))
        self.explainer = Explainer(self.design, CopyPriors(self.design, START_RATES, 2), np.inf)
        plain_p = np.linalg.lstsq(samples.design_sp, np.log(np.maximum(self.counts_s / DEPTH, 0.25)))[0]
        self.summed = Summed(
            counts_js=self.counts_s[None].astype(F32),
            trains_js=ones_s[None],
            exposure_js=DEPTH * ones_s[None],
            copies_js=2 * ones_s[None],
            ploidy_js=2 * ones_s[None],
            coefficient_jp=plain_p[None].astype(F32),
            precision_ji=LOADING_DEVIATIONS[None] ** -2,
            degrees_j=np.full(1, 1e4, F32),
            noise_j=np.full(1, NOISE, F32),
            depth_offset_j=np.zeros(1),
            n_targets_j=np.full(1, 5),
        ).apply(lambda column: to_device(column.astype(F32), device))

    def score(self, copies_s):
        """Return the fitted noise and the score, if the samples have these copy numbers."""
        chance_jcs = (copies_s == np.arange(6)[:, None])[None].astype(F32)
        mixture, score_j = self.explainer.given_copies(self.summed, chance_jcs, np.zeros(1, F32))
        return mixture.noise_j[0], score_j[0]

    def dense_score(self, copies_s, noise):
        """Return the log density of the log counts, with the bias and the loadings integrated out."""
        covariance_ss = (self.factor_sk * LOADING_DEVIATIONS**2) @ self.factor_sk.T
        covariance_ss += 100 + np.diag(noise + 1 / self.counts_s)
        density = multivariate_normal(cov=covariance_ss).logpdf(np.log(self.counts_s / DEPTH / (copies_s / 2)))
        counting = 1 / self.counts_s.mean()
        return density - noise_cost(np.log((noise + counting) / (NOISE + counting)))


def hardy_weinberg(seed, loss):
    return 2 - np.random.default_rng(seed).binomial(2, loss, N_SAMPLES)


@pytest.mark.parametrize("seed", range(4))
def test_scores_differ_as_the_dense_marginal_likelihoods_do(seed):
    true_s = np.where(np.arange(N_SAMPLES) < 12, 3, 2)
    stretch = Stretch(seed, true_s)
    normal_s = np.full(N_SAMPLES, 2)
    true_noise, true_score = stretch.score(true_s)
    normal_noise, normal_score = stretch.score(normal_s)
    dense_gap = stretch.dense_score(true_s, true_noise) - stretch.dense_score(normal_s, normal_noise)
    assert dense_gap > 30
    # The dense form has no leak to pay for, and its noise is normal in logs and not in cube roots.
    assert true_score - normal_score == pytest.approx(dense_gap, abs=3)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("loss", "leak"), [(0.1, 0), (0.4, 0), (0.65, 0), (0.4, 0.15)])
def test_the_best_explanation_has_the_true_copies_and_leak(seed, loss, leak):
    copies_s = hardy_weinberg(seed, loss)
    stretch = Stretch(seed, copies_s, leak)
    found = stretch.explainer.best(stretch.summed)
    assert found.copies_js[0].tolist() == copies_s.tolist()
    assert found.loss_j[0] == pytest.approx(1 - copies_s.mean() / 2, abs=0.01)
    assert found.leak_j[0] == pytest.approx(leak, abs=0.05)


@pytest.mark.parametrize("seed", range(4))
def test_a_normal_stretch_has_no_site_and_no_close_rival(seed):
    stretch = Stretch(seed, np.full(N_SAMPLES, 2))
    found = stretch.explainer.best(stretch.summed)
    assert not found.is_common_j[0]
    assert (found.copies_js == 2).all()
    assert found.gap_js.min() > 10


def test_loadings_stay_bounded_with_fewer_samples_than_coefficients():
    stretch = Stretch(0, np.full(N_SAMPLES, 2))
    trains_js = (np.arange(N_SAMPLES) < 2)[None].astype(F32)
    summed = replace(stretch.summed, trains_js=trains_js, degrees_j=np.ones(1, F32))
    observed = Observed.of(summed, stretch.design)
    chance_cjs = np.zeros((6, 1, N_SAMPLES), F32)
    chance_cjs[2] = 1
    far = Mixture.start(np.array([[0, 3, 3, 3]], F32), summed.noise_j, np.zeros(1, F32))

    improved = improve(observed, far, far.fitted(observed, stretch.design), chance_cjs, stretch.design)

    assert improved.prior_weight_j[0] >= F32(LEAST_PRIOR_WEIGHT)
    assert np.isfinite(improved.cost_j).all()


def test_densities_and_scoring_terms_follow_their_formulas():
    rng = np.random.default_rng(0)
    stretch = Stretch(0, hardy_weinberg(0, 0.4))
    observed = Observed.of(stretch.summed, stretch.design)
    at_two_s = stretch.counts_s * rng.uniform(0.8, 1.2, N_SAMPLES) + np.geomspace(0.01, 1e4, N_SAMPLES)
    leak_s = rng.uniform(0, 0.3, N_SAMPLES)
    mean_js, dispersion_js, leak_js = np.array([[at_two_s], [np.full(N_SAMPLES, 0.05)], [leak_s]], F32)
    expected = Expected(mean_js=mean_js, dispersion_js=dispersion_js, leak_js=leak_js)

    mean_cs = at_two_s * np.maximum(leak_s + (1 - leak_s) * np.arange(6)[:, None] / 2, 0.01)
    variance_cs = mean_cs + 0.05 * mean_cs**2 + 0.2
    variance_cs[0] += ((0.012 + 0.15 * leak_s) * at_two_s) ** 2
    slope_cs = 3 * np.cbrt(mean_cs + 0.2) ** 2
    error_cs = (np.cbrt(stretch.counts_s + 0.2) - np.cbrt(mean_cs + 0.2)) * slope_cs
    misfit_cs = 1 + error_cs**2 / variance_cs / 500
    density_cs = slope_cs / np.sqrt(2 * np.pi * variance_cs) * misfit_cs**-250.5
    np.testing.assert_allclose(densities(observed, expected)[:, 0], density_cs, rtol=0.01, atol=1e-15)

    weight_cs = mean_cs**2 / variance_cs * 1.002 / misfit_cs
    terms_3cjs = scoring_terms(observed, expected, np.ones((6, 1, N_SAMPLES), F32))
    for power in range(3):
        term_cs = weight_cs * (error_cs / mean_cs) ** power
        np.testing.assert_allclose(terms_3cjs[power, :, 0], term_cs, rtol=1e-3, atol=3e-3)


def test_explanations_are_the_same_in_any_tiles_and_on_a_gpu(monkeypatch):
    def explain(device):
        stretch = Stretch(1, hardy_weinberg(1, 0.3), device=device)
        halved = replace(stretch.summed, counts_js=stretch.summed.counts_js / 200)
        return stretch.explainer.best(Summed.join([stretch.summed, halved, stretch.summed])).apply(to_host)

    whole = explain("cpu")
    pretend_gpu(monkeypatch, 2**30)
    on_gpu = explain("gpu")
    monkeypatch.setattr(explanations, "TILE_CELLS", 1)
    monkeypatch.setattr(explanations, "BATCH_CELLS", 2 * 13 * N_SAMPLES)
    for found in (on_gpu, explain("cpu")):
        for name, column in vars(whole).items():
            np.testing.assert_allclose(getattr(found, name), column, rtol=1e-3, atol=0.01)
