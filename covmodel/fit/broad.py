"""The search for aneuploidies and mosaics. Each task takes a band: some whole contigs' windows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from covmodel.blocks.block import cut
from covmodel.blocks.pool import Future
from covmodel.core.arrays import F32, changes, stretches
from covmodel.core.stats import Bins
from covmodel.fit.block_state import SharedParams
from covmodel.fit.blockset import BlockSet
from covmodel.genome import regions
from covmodel.hmm.broad import MIN_MOSAIC_BASES, MIN_MOSAIC_TARGETS, BroadEvents, Windows, WindowSums, find_broad_events
from covmodel.survey.survey import Survey

MIN_BAND_WINDOWS = 400  # by judgement: enough to tell how wavy a sample is
SAMPLES_AT_ONCE = 256  # bounds a task's memory, and changes no result
LEVEL_BINS = Bins(-1, 1, 100)  # of log ratios: from below one copy to above five
MIN_LEVEL_WINDOWS = 20  # by judgement: the median of fewer is no surer than the fitted depth
MIN_DEPTH_SHIFT = 0.04  # two of LEVEL_BINS; a smaller shift is left to EM


class BroadSearch:
    """Finds a cohort's broad events from the copy ratios that the blocks have summed by window."""

    def __init__(self, survey: Survey, window_t: np.ndarray) -> None:
        self._survey = survey
        self._window_t = window_t
        self._whole_r = survey.places.whole_chromosomes(survey.region_t, survey.status_t == 0)
        first_w, stop_w = stretches(changes(window_t))
        self._windows = Windows(first_w=first_w, stop_w=stop_w, region_w=survey.region_t[first_w])

    def with_events(self, shared: SharedParams, blocks: BlockSet, sums: Sequence[Future]) -> SharedParams:
        """Return the shared parameters with the events that the blocks' window `sums` show, and depths to match."""
        pool = blocks.pool
        windows = pool.share(self._windows)
        bands = self._bands(blocks, sums)

        # An event over much of a panel drags the fitted depth along, and would leave all the rest looking mosaic.
        # So each sample's depth is first reset to its median autosomal window.
        histogram_sj = pool.reduce(pool.submit(_levels, *band, windows=windows) for band in bands)
        shift_s = LEVEL_BINS.median(histogram_sj) * (histogram_sj.sum(axis=1) >= MIN_LEVEL_WINDOWS)
        shift_s = (shift_s * (np.abs(shift_s) > MIN_DEPTH_SHIFT)).astype(F32)
        covariate_sb = shared.samples.covariate_sb.copy()
        covariate_sb[:, 0] += shift_s

        sent = {
            "scale_s": pool.share(np.exp(shift_s)),
            "ploidy_rs": pool.share(shared.normal_ploidy_rs),
            "whole_r": pool.share(self._whole_r),
        }
        found = pool.gather(pool.submit(_search, *band, windows=windows, **sent) for band in bands)
        broad = self._large_enough(BroadEvents.join(found))

        aneuploidies = broad[~broad.is_mosaic]
        ploidy_rs = shared.normal_ploidy_rs.copy()
        ploidy_rs[self._survey.region_t[aneuploidies.first], aneuploidies.sample] = aneuploidies.copies
        return replace(shared.with_samples(covariate_sb=covariate_sb), broad=broad, ploidy_rs=ploidy_rs)

    def _large_enough(self, broad: BroadEvents) -> BroadEvents:
        """Return the events that are too large to be bias, and those on Y, which has few targets in any assay."""
        places = self._survey.places
        bases = places.end_t[broad.stop - 1] - places.start_t[broad.first]
        is_large = (bases >= MIN_MOSAIC_BASES) | (broad.stop - broad.first >= MIN_MOSAIC_TARGETS)
        return broad[is_large | (self._survey.region_t[broad.first] == regions.Y)]

    def _bands(self, blocks: BlockSet, sums: Sequence[Future]) -> list[tuple[Future, ...]]:
        """Return for each band its first window, its last window, and the sums of each block that reaches into it."""
        window_w = np.unique(self._window_t[blocks.rows])
        contig_w = self._survey.places.contig_t[self._windows.first_w[window_w]]
        starts = [0]
        for start in np.flatnonzero(changes(contig_w)):
            if min(start - starts[-1], len(window_w) - start) >= MIN_BAND_WINDOWS:
                starts.append(int(start))

        block_first = self._window_t[[rows[0] for rows in blocks.block_rows]]
        block_last = self._window_t[[rows[-1] for rows in blocks.block_rows]]
        bands = []
        for band_w in np.split(window_w, starts[1:]):
            reaching = np.flatnonzero((block_last >= band_w[0]) & (block_first <= band_w[-1]))
            bands.append((band_w[0], band_w[-1], *(sums[j] for j in reaching.tolist())))
        return bands


def _by_samples(first: int, last: int, parts: tuple[WindowSums, ...]) -> Iterator[tuple[np.ndarray, WindowSums]]:
    """Yield some samples at a time, with their sums over a band's windows."""
    n_samples = parts[0].sums_w2s.shape[2]
    for samples in cut(np.arange(n_samples), SAMPLES_AT_ONCE):
        own = slice(samples[0], samples[-1] + 1)
        sums = WindowSums.merge([replace(part, sums_w2s=part.sums_w2s[:, :, own]) for part in parts])
        yield samples, sums[(sums.window_w >= first) & (sums.window_w <= last)]


def _levels(first: int, last: int, *parts: WindowSums, windows: Windows) -> np.ndarray:
    """Return, for each sample, a histogram of the log ratios of a band's autosomal windows."""
    histograms = []
    for samples, sums in _by_samples(first, last, parts):
        is_autosomal_w = windows.region_w[sums.window_w] >= regions.FIRST_AUTOSOME
        weight_ws, weighted_ws = sums.sums_w2s[is_autosomal_w].swapaxes(0, 1)
        log_ws = np.log((weighted_ws + F32(1e-6)) / (weight_ws + F32(1e-6)))
        histograms.append(LEVEL_BINS.histogram(log_ws, np.arange(len(samples)), len(samples), weight_ws > 0))
    return np.concatenate(histograms).astype(np.int32)


def _search(
    first: int,
    last: int,
    *parts: WindowSums,
    windows: Windows,
    scale_s: np.ndarray,
    ploidy_rs: np.ndarray,
    whole_r: np.ndarray,
) -> BroadEvents:
    """Return the events in a band, after each sample's ratios have been divided by its scale."""
    found = []
    for samples, sums in _by_samples(first, last, parts):
        sums.sums_w2s[:, 1] /= scale_s[samples]
        found.append(find_broad_events(sums, samples, windows, ploidy_rs, whole_r))
    return BroadEvents.join(found)
