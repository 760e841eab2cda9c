"""Read depth: each sample's median log ratio to the targets' medians, through histograms that add across blocks."""

import numpy as np

from covmodel.arrays import F32, Array
from covmodel.blocks.device import array_module
from covmodel.blocks.kernels import Kernel, lanes, log, rows
from covmodel.stats import Bins, row_quantile

RATIO_BINS = Bins(-6, 3, 360)
LEVEL_BINS = Bins(-2, 22, 480)
MIN_COUNT = 1.5
UNKNOWN = F32(np.nan)


@Kernel
def _log_counts(counts_ts: Array, ploidy_rs: Array, region_t: Array, log_ts: Array) -> None:
    for t in rows(counts_ts.shape[0]):
        ploidy_s = ploidy_rs[region_t[t]]
        for s in lanes(counts_ts.shape[1]):
            scaled = (F32(2) * max(F32(counts_ts[t, s]), F32(0)) + F32(1)) / max(ploidy_s[s], F32(1))
            log_ts[t, s] = log(scaled) if counts_ts[t, s] >= 0 else UNKNOWN


def log_counts(counts_ts: Array, ploidy_rs: Array | None = None, region_t: Array | None = None) -> Array:
    """Scaled to two copies, and NaN where masked."""
    xp = array_module(counts_ts)
    if ploidy_rs is None:
        ploidy_rs, region_t = np.full((1, counts_ts.shape[1]), 2), np.zeros(len(counts_ts), np.int64)
    log_ts = xp.empty(counts_ts.shape, F32)
    _log_counts(counts_ts, xp.asarray(ploidy_rs, F32), xp.asarray(region_t), log_ts)
    return log_ts


def depth_histograms(log_ts: Array, guess_s: np.ndarray, teaches_s: np.ndarray) -> np.ndarray:
    """Of each sample's log ratio to the targets' medians, after taking off its `guess_s`."""
    xp = array_module(log_ts)
    ratio_ts = log_ts - xp.asarray(guess_s.astype(F32))
    level_t = row_quantile(ratio_ts[:, xp.asarray(teaches_s)])
    ratio_ts = (ratio_ts - level_t[:, None])[level_t > np.log(MIN_COUNT)]
    sample_s = xp.arange(len(guess_s))
    return RATIO_BINS.histogram(xp.nan_to_num(ratio_ts), sample_s, len(guess_s), ~xp.isnan(ratio_ts)).astype(np.int32)


def level_histogram(log_ts: Array, depth_s: np.ndarray, teaches_s: np.ndarray) -> np.ndarray:
    """Of the covered targets' median log counts."""
    xp = array_module(log_ts)
    level_t = row_quantile((log_ts - xp.asarray(depth_s.astype(F32)))[:, xp.asarray(teaches_s)])
    level_t = level_t[level_t > np.log(MIN_COUNT)]
    return LEVEL_BINS.histogram(level_t, xp.zeros(len(level_t), np.int64), 1)
