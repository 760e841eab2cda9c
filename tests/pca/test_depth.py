"""Read depth from histograms, against NumPy's medians."""

import numpy as np
from numpy.testing import assert_allclose

from covmodel.pca.depth import RATIO_BINS, depth_histograms, log_counts


def test_log_counts_are_scaled_to_two_copies_and_nan_where_masked():
    counts_ts = np.array([[0, 10, -1], [10, 10, 10]], np.int32)
    ploidy_rs = np.array([[2, 2, 2], [1, 2, 4]])

    log_ts = log_counts(counts_ts, ploidy_rs, region_t=np.array([0, 1]))

    assert_allclose(np.exp(log_ts), [[0.5, 10.5, np.nan], [21, 10.5, 5.25]], rtol=1e-5)


def test_depth_is_the_median_log_ratio_in_any_blocks():
    rng = np.random.default_rng(0)
    counts_ts = rng.poisson(rng.lognormal(5, 1, (900, 1)) * rng.lognormal(0, 0.5, 12) + 5).astype(np.int32)
    counts_ts[:200, 0] //= 2
    log_ts = log_counts(counts_ts)
    guess_s = np.log(counts_ts.mean(axis=0) / counts_ts.mean())

    blocks = np.split(log_ts, [1, 333])
    histogram_sj = sum(depth_histograms(block_ts, guess_s, np.ones(12, bool)) for block_ts in blocks)

    scaled_ts = log_ts - guess_s
    ratio_ts = scaled_ts - np.median(scaled_ts, axis=1, keepdims=True)
    assert_allclose(RATIO_BINS.median(histogram_sj), np.median(ratio_ts, axis=0), atol=0.004)
