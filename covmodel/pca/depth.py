"""Read depth: each sample's median log ratio to the targets' medians, through histograms that add across blocks."""

import numpy as np

from covmodel.blocks.block import tiles
from covmodel.core.arrays import F32, Array
from covmodel.core.device import array_module, to_host
from covmodel.core.kernels import Kernel, lanes, log, rows
from covmodel.core.stats import Bins, row_quantile

RATIO_BINS = Bins(-6, 3, 360)
LEVEL_BINS = Bins(-2, 22, 480)
MIN_COUNT = 1.5
UNKNOWN = F32(np.nan)
_LEAST_LEVEL, _MASKED_PLACE = F32(np.log(MIN_COUNT)), F32(1e6)
_LOWEST_RATIO, _PER_RATIO = F32(RATIO_BINS.low), F32(1 / RATIO_BINS.width)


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


@Kernel
def _tally_ratios(ratio_ts: Array, level_t: Array, histogram_sj: Array) -> None:
    for t in range(ratio_ts.shape[0]):
        if level_t[t] > _LEAST_LEVEL:
            for s in lanes(ratio_ts.shape[1]):
                place = (ratio_ts[t, s] - level_t[t] - _LOWEST_RATIO) * _PER_RATIO
                if place < _MASKED_PLACE:
                    histogram_sj[s, np.uint32(min(max(place, F32(0)), F32(histogram_sj.shape[1] - 1)))] += 1


def depth_histograms(
    log_ts: Array, guess_s: np.ndarray, trains_s: np.ndarray, known_t: np.ndarray | None = None
) -> np.ndarray:
    """Of each sample's log ratio to the targets' medians, or to their `known_t` levels, less its `guess_s`."""
    xp = array_module(log_ts)
    histogram_sj, guess_s = xp.zeros((len(guess_s), RATIO_BINS.count), np.int32), xp.asarray(guess_s, F32)
    for tile in tiles(log_ts):
        ratio_ts = log_ts[tile] - guess_s
        if known_t is None:
            level_t = row_quantile(
                ratio_ts if trains_s.all() else ratio_ts.take(xp.asarray(np.flatnonzero(trains_s)), 1)
            )
        else:
            level_t = xp.asarray(known_t[tile], F32)
        _tally_ratios(xp.fmin(ratio_ts, _MASKED_PLACE), level_t, histogram_sj)  # kernels take no NaN
    return to_host(histogram_sj)


def level_histogram(log_ts: Array, depth_s: np.ndarray, trains_s: np.ndarray) -> np.ndarray:
    """Of the covered targets' median log counts."""
    xp = array_module(log_ts)
    level_t = row_quantile((log_ts - xp.asarray(depth_s.astype(F32))).take(xp.asarray(np.flatnonzero(trains_s)), 1))
    level_t = level_t[level_t > _LEAST_LEVEL]
    return LEVEL_BINS.histogram(level_t, xp.zeros(len(level_t), np.int64), 1)
