"""Histograms and quantiles against NumPy and SciPy."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

from covmodel.core.stats import MAD_TO_SD, Bins, row_quantile

quick = settings(max_examples=40, deadline=None, derandomize=True)
seeds = st.integers(0, 10**6)
BINS = Bins(low=-2, high=3, count=50)


def test_mad_scales_to_the_standard_deviation_of_a_normal():
    assert MAD_TO_SD * norm.ppf(0.75) == pytest.approx(1, abs=1e-5)


def test_histogram_matches_numpy_and_keeps_values_beyond_its_ends():
    rng = np.random.default_rng(0)
    values = rng.normal(0, 2, 1000)
    groups = rng.integers(2, size=1000)
    weights = rng.random(1000)

    histogram = BINS.histogram(values, groups, n_groups=3, weights=weights)

    for group in range(3):
        own = groups == group
        wanted, edges = np.histogram(values[own].clip(-2, 3), bins=50, range=(-2, 3), weights=weights[own])
        assert_allclose(histogram[group], wanted)
    assert_allclose(BINS.centres, (edges[:-1] + edges[1:]) / 2)


def test_histogram_of_nothing_is_empty():
    assert_array_equal(BINS.histogram(np.zeros(0), np.zeros(0, np.int64), n_groups=2), np.zeros((2, 50)))


def test_median_of_a_histogram_is_far_finer_than_a_bin():
    values_gn = np.random.default_rng(0).normal([[-0.51], [0.04], [1.29]], 0.7, (3, 20_000))
    histogram = BINS.histogram(values_gn, np.arange(3)[:, None], n_groups=3)
    assert_allclose(BINS.median(histogram), np.median(values_gn, axis=1), atol=BINS.width / 20)


@quick
@given(seed=seeds, width=st.integers(1, 70), quantile=st.floats(0, 1), digits=st.sampled_from([0, 1, 9]))
def test_row_quantile_skips_nan_as_numpy_does(seed, width, quantile, digits):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(9, width)).round(digits)  # few digits give ties
    values[rng.random((9, width)) < 0.4] = np.nan
    with warnings.catch_warnings(action="ignore"):  # NumPy warns of a row that is all NaN
        wanted = np.nan_to_num(np.nanquantile(values, quantile, axis=1))

    assert_allclose(row_quantile(values, quantile), wanted, atol=1e-6)


def test_row_quantile_leaves_its_input_alone_and_bears_infinities():
    values = np.array([[3, 1, 2, 0], [np.inf, 1, np.inf, np.inf]], np.float32)
    original = values.copy()

    assert_array_equal(row_quantile(values), [1.5, np.inf])
    assert_array_equal(values, original)


def test_row_quantile_of_no_columns_is_zero():
    assert_array_equal(row_quantile(np.zeros((3, 0))), [0, 0, 0])
