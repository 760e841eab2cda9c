"""The first factors and loadings, on log counts that have two true factors."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from covmodel.pca.factors import covariance, principal_factors, standardized_contrasts
from covmodel.pca.loadings import Projection, take_dropouts

N_SAMPLES = 30
BIAS = 5
NOISE_SD = 0.1


@pytest.fixture
def truth():
    rng = np.random.default_rng(0)
    factor_sk = rng.normal(size=(N_SAMPLES, 2))
    loading_tk = rng.normal(size=(2000, 2)) * [0.2, 0.1]
    log_ts = BIAS + loading_tk @ factor_sk.T + rng.normal(0, NOISE_SD, (2000, N_SAMPLES))
    return SimpleNamespace(factor_sk=factor_sk, loading_tk=loading_tk, log_ts=log_ts.astype(np.float32))


def factors_of(values_ts):
    """Return the factors and their shares of signal, from the sums of two blocks."""

    def covariance_pass(basis_sj):
        return covariance(values_ts[:700], basis_sj) + covariance(values_ts[700:], basis_sj)

    return principal_factors(covariance_pass, np.ones(values_ts.shape[1], bool))


def test_factors_are_those_of_probabilistic_pca(truth):
    contrast_ts = standardized_contrasts(truth.log_ts, np.ones(2000, bool))

    factor_sk, share_k = factors_of(contrast_ts)

    _, singular, axes = np.linalg.svd(contrast_ts.astype(float), full_matrices=False)
    assert_allclose(np.abs(factor_sk[:, :2].T @ axes[:2].T), np.sqrt(N_SAMPLES) * np.eye(2), atol=1e-4)
    # Thirty samples get nine factors. The rows are centred, so the last eigenvalue is 0.
    eigenvalues = singular**2
    assert_allclose(share_k, 1 - eigenvalues[9:-1].mean() / eigenvalues[:9], atol=1e-6)


def test_subspace_iteration_finds_the_exact_factors(monkeypatch):
    rng = np.random.default_rng(0)
    noise_ts = rng.normal(size=(1500, 300))
    loading_tk = rng.normal(size=(1500, 8)) * 0.8 ** np.arange(8)
    values_ts = noise_ts + loading_tk @ rng.normal(size=(8, 300))
    exact_sk, exact_share_k = factors_of(values_ts)

    monkeypatch.setattr("covmodel.pca.factors.MAX_EXACT_SAMPLES", 100)
    factor_sk, share_k = factors_of(values_ts)

    assert_allclose(factor_sk[:, :8], exact_sk[:, :8], atol=0.01)
    assert_allclose(share_k[:8], exact_share_k[:8], atol=0.002)


def test_long_cnv_does_not_become_a_factor(truth):
    truth.log_ts[100:200, :9] -= 0.7

    factor_sk, _ = factors_of(standardized_contrasts(truth.log_ts, np.ones(2000, bool)))

    design_sp = np.c_[np.ones(N_SAMPLES), factor_sk[:, :2]]
    unexplained_k = np.linalg.lstsq(design_sp, truth.factor_sk)[1] / N_SAMPLES
    assert unexplained_k.max() < 0.03


def test_projection_resists_an_outlier_and_a_masked_sample(truth):
    truth.log_ts[:, 3] -= 3
    truth.log_ts[:, 4] = np.nan
    project = Projection(np.c_[np.ones(N_SAMPLES), truth.factor_sk], share_k=np.ones(2), like=truth.log_ts)

    params = project(truth.log_ts)

    assert np.std(params.coefficient_tp[:, 1:] - truth.loading_tk) < 0.035
    assert np.median(params.noise_t) + np.exp(-BIAS) == pytest.approx(NOISE_SD**2, rel=0.35)


def test_dropouts_are_masked_even_where_they_are_most_samples(truth):
    truth.log_ts[7, :20] = 0
    truth.log_ts[8, 0] += 5  # one very deep sample does not make dropouts of the others

    target, sample = take_dropouts(truth.log_ts)

    assert list(target) == [7] * 20
    assert list(sample) == list(range(20))
    assert np.isnan(truth.log_ts).sum() == 20
