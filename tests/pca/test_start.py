"""Mergeable summaries and the PCA start against plain NumPy."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from covmodel.core.kernels import exp, log
from covmodel.core.stats import Moments, row_quantile
from covmodel.pca.depth import RATIO_BINS, depth_histograms, log_counts
from covmodel.pca.factors import covariance, principal_factors, standardized_contrasts
from covmodel.pca.loadings import Projection

F32 = np.float32
quick = settings(max_examples=40, deadline=None, derandomize=True)


@quick
@given(st.integers(0, 10**6), st.sets(st.integers(1, 49), max_size=6), st.sampled_from([0, 1e8]))
def test_moments_merge(seed, cuts, offset):
    rng = np.random.default_rng(seed)
    present = rng.random((50, 4)) < 0.7
    values = np.where(present, offset + rng.integers(9, size=(50, 4)), -1).astype(np.int32)
    first, *rest = (Moments.of(values[rows], rows >= 0) for rows in np.split(np.arange(50), sorted(cuts)))
    total, masked = sum(rest, first), np.ma.array(values, mask=~present)
    assert_allclose(total.mean, masked.mean(axis=0), atol=1e-7)
    assert_allclose(total.variance, masked.var(axis=0, ddof=1), rtol=1e-6)


@quick
@given(st.integers(0, 10**6), st.integers(1, 70), st.floats(0, 1), st.sampled_from([0, 1, 9]))
def test_row_quantile(seed, width, quantile, digits):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((9, width)) < 0.4, np.nan, rng.normal(size=(9, width)).round(digits))
    with warnings.catch_warnings(action="ignore"):
        wanted = np.nan_to_num(np.nanquantile(values, quantile, axis=1))
    assert_allclose(row_quantile(values, quantile), wanted, atol=1e-6)


def test_vectorized_exp_and_log():
    powers = np.linspace(-79, 79, 2001, dtype=F32)
    assert_allclose([exp(x) for x in powers], np.exp(powers.astype(float)), rtol=3e-7)
    values = np.r_[np.exp(powers), 1 + powers / F32(1e4)]
    assert_allclose([log(x) for x in values], np.log(values.astype(float)), rtol=5e-7)


def test_depth_is_the_median_log_ratio_in_any_blocks():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(5, 1, (900, 1)) * rng.lognormal(0, 0.5, 12) + 5).astype(np.int32)
    counts[:200, 0] //= 2
    logs, guess = log_counts(counts), np.log(counts.mean(axis=0) / counts.mean())
    histogram = sum(depth_histograms(part, guess, np.ones(12, bool)) for part in np.split(logs, [1, 333]))
    ratios = logs - guess
    assert_allclose(
        RATIO_BINS.median(histogram), np.median(ratios - np.median(ratios, 1, keepdims=True), 0), atol=0.004
    )


@pytest.fixture
def low_rank():
    rng = np.random.default_rng(0)
    factors, loadings = rng.normal(size=(30, 2)), rng.normal(size=(2000, 2)) * [0.2, 0.1]
    return factors, loadings, (5 + loadings @ factors.T + rng.normal(0, 0.1, (2000, 30))).astype(F32)


def factors_of(values):
    blocks = np.split(values, [700])
    return principal_factors(
        lambda basis: covariance(blocks[0], basis) + covariance(blocks[1], basis), np.ones(values.shape[1], bool)
    )


def test_subspace_iteration_finds_the_exact_factors(monkeypatch):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(1500, 300)) + rng.normal(size=(1500, 8)) * 0.8 ** np.arange(8) @ rng.normal(size=(8, 300))
    exact, exact_share = factors_of(values)
    monkeypatch.setattr("covmodel.pca.factors.MAX_EXACT_SAMPLES", 100)
    found, share = factors_of(values)
    assert_allclose(found[:, :8], exact[:, :8], atol=0.01)
    assert_allclose(share[:8], exact_share[:8], atol=0.002)


def test_factors_are_those_of_probabilistic_pca(low_rank):
    values = standardized_contrasts(low_rank[2])
    factors, share = factors_of(values)
    _, singular, axes = np.linalg.svd(values.astype(float), full_matrices=False)
    assert_allclose(np.abs(factors[:, :2].T @ axes[:2].T), np.sqrt(30) * np.eye(2), atol=1e-4)
    assert_allclose(share, 1 - (singular[9:29] ** 2).mean() / singular[:9] ** 2, atol=1e-6)


def test_long_cnv_does_not_become_a_factor(low_rank):
    factors, _, logs = low_rank
    carriers = np.arange(30) < 9
    logs[100:200, carriers] -= 0.7
    found = factors_of(standardized_contrasts(logs))[0][:, :2]
    assert np.linalg.lstsq(np.c_[np.ones(30), found], factors)[1].max() < 0.03 * 30


def test_projection_resists_outliers(low_rank):
    factors, loadings, logs = low_rank
    logs[:, 3], logs[:, 4] = logs[:, 3] - 3, np.nan
    params = Projection(np.c_[np.ones(30), factors], np.ones(2), logs)(logs)
    assert np.std(params.coefficient_tp[:, 1:] - loadings) < 0.035
    assert np.median(params.noise_t) + np.exp(-5) == pytest.approx(0.01, rel=0.35)
