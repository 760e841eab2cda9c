"""Read depth: each sample's median log ratio to the targets' levels, through histograms that add across blocks."""

import numpy as np

from covmodel.blocks.block import tiles
from covmodel.core.arrays import F32, Array
from covmodel.core.device import array_module, to_host
from covmodel.core.kernels import Kernel, lanes, log, rows, tally
from covmodel.core.stats import Bins, row_quantile

# By judgement: ratios from 1/400 to 20 times the guess, in steps of 2.5%.
RATIO_BINS = Bins(-6, 3, 360)
# By judgement: levels from 0.1 reads to beyond any count, in steps of 5%.
LEVEL_BINS = Bins(-2, 22, 480)
# A target is covered if its level is above this. By judgement: that is one read, with the half that `log_counts` adds.
MIN_COVERED_LEVEL = F32(np.log(1.5))

_NAN = F32(np.nan)
# Kernels may assume that they read no NaN, so this stands for a masked cell. It is beyond any log ratio and any bin.
_MASKED = F32(1e6)
_LOWEST_RATIO = F32(RATIO_BINS.low)
_BINS_PER_RATIO = F32(1 / RATIO_BINS.width)


def log_counts(counts_ts: Array, ploidy_rs: Array | None = None, region_t: Array | None = None) -> Array:
    """Return log((count + 1/2) * 2 / ploidy), or NaN where masked. Without a ploidy, every cell is diploid."""
    xp = array_module(counts_ts)
    if ploidy_rs is None:
        ploidy_rs = np.full((1, counts_ts.shape[1]), 2)
        region_t = np.zeros(len(counts_ts), np.int64)
    log_ts = xp.empty(counts_ts.shape, F32)
    _fill_log_counts(counts_ts, xp.asarray(ploidy_rs, F32), xp.asarray(region_t), log_ts)
    return log_ts


def depth_histograms(
    log_ts: Array, guess_s: np.ndarray, trains_s: np.ndarray, known_t: np.ndarray | None = None
) -> np.ndarray:
    """Return each sample's histogram over RATIO_BINS, whose median corrects its guessed log depth.

    It counts log_ts - guess_s - level_t at the covered targets. The level is `known_t` if that is given, and else the
    training samples' median of log_ts - guess_s.
    """
    xp = array_module(log_ts)
    histogram_sj = xp.zeros((len(guess_s), RATIO_BINS.count), np.int32)
    guess_s = xp.asarray(guess_s, F32)
    for tile in tiles(log_ts):
        scaled_ts = log_ts[tile] - guess_s
        level_t = _levels(scaled_ts, trains_s) if known_t is None else xp.asarray(known_t[tile], F32)
        _tally_ratios(xp.fmin(scaled_ts, _MASKED), level_t, histogram_sj)
    return to_host(histogram_sj)


def level_histogram(log_ts: Array, depth_s: np.ndarray, trains_s: np.ndarray) -> np.ndarray:
    """Return a histogram over LEVEL_BINS, with one row, of the covered targets' levels at these log depths."""
    xp = array_module(log_ts)
    level_t = _levels(log_ts - xp.asarray(depth_s.astype(F32)), trains_s)
    covered_n = level_t[level_t > MIN_COVERED_LEVEL]
    return LEVEL_BINS.histogram(covered_n, xp.zeros(len(covered_n), np.int64), 1)


def _levels(scaled_ts: Array, trains_s: np.ndarray) -> Array:
    """Return each target's median over the training samples."""
    if trains_s.all():
        return row_quantile(scaled_ts)
    training = array_module(scaled_ts).asarray(np.flatnonzero(trains_s))
    return row_quantile(scaled_ts.take(training, axis=1))


@Kernel
def _fill_log_counts(counts_ts: Array, ploidy_rs: Array, region_t: Array, log_ts: Array) -> None:
    """Fill `log_ts`, for `log_counts`."""
    for t in rows(counts_ts.shape[0]):
        ploidy_s = ploidy_rs[region_t[t]]
        for s in lanes(counts_ts.shape[1]):
            count = max(F32(counts_ts[t, s]), F32(0))
            at_two_copies = (F32(2) * count + F32(1)) / max(ploidy_s[s], F32(1))
            log_ts[t, s] = log(at_two_copies) if counts_ts[t, s] >= 0 else _NAN


@Kernel
def _tally_ratios(scaled_ts: Array, level_t: Array, histogram_sj: Array) -> None:
    """Add to the histograms, for `depth_histograms`."""
    last_bin = F32(histogram_sj.shape[1] - 1)
    for t in rows(scaled_ts.shape[0]):
        if level_t[t] > MIN_COVERED_LEVEL:
            for s in lanes(scaled_ts.shape[1]):
                place = (scaled_ts[t, s] - level_t[t] - _LOWEST_RATIO) * _BINS_PER_RATIO
                if place < _MASKED:
                    tally(histogram_sj, (s, np.uint32(min(max(place, F32(0)), last_bin))), 1)
