"""Read depth: each sample's median log ratio to the targets' medians, through histograms that add across blocks."""

import numpy as np

from covmodel.arrays import F32, Array
from covmodel.blocks.device import array_module
from covmodel.stats import Bins, row_quantile

RATIO_BINS = Bins(-6, 3, 360)
LEVEL_BINS = Bins(-2, 22, 480)
MIN_COUNT = 1.5


def log_counts(counts_ts: Array, ploidy_ts: Array | int = 2) -> Array:
    """Scaled to two copies, and NaN where masked."""
    xp = array_module(counts_ts)
    scaled_ts = (xp.maximum(counts_ts, 0).astype(F32) + F32(0.5)) * (2 / xp.maximum(ploidy_ts, 1).astype(F32))
    return xp.where(counts_ts >= 0, xp.log(scaled_ts), F32(np.nan))


def depth_histograms(log_ts: Array, guess_s: np.ndarray, teaches_s: np.ndarray) -> np.ndarray:
    """Of each sample's log ratio to the targets' medians, after taking off its `guess_s`."""
    xp = array_module(log_ts)
    ratio_ts = log_ts - xp.asarray(guess_s.astype(F32))
    level_t = row_quantile(ratio_ts[:, xp.asarray(teaches_s)])
    ratio_ts = (ratio_ts - level_t[:, None])[level_t > np.log(MIN_COUNT)]
    seen = xp.nonzero(~xp.isnan(ratio_ts))
    return RATIO_BINS.histogram(ratio_ts[seen], seen[1], len(guess_s))


def level_histogram(log_ts: Array, depth_s: np.ndarray, teaches_s: np.ndarray) -> np.ndarray:
    """Of the covered targets' median log counts."""
    xp = array_module(log_ts)
    level_t = row_quantile((log_ts - xp.asarray(depth_s.astype(F32)))[:, xp.asarray(teaches_s)])
    level_t = level_t[level_t > np.log(MIN_COUNT)]
    return LEVEL_BINS.histogram(level_t, xp.zeros(len(level_t), np.int64), 1)
