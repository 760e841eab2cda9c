"""Finds aneuploidies and mosaics on the workers, a band of whole regions at a time."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from covmodel import layout
from covmodel.arrays import F32, changes, runs
from covmodel.blocks.block import cut
from covmodel.blocks.pool import Future
from covmodel.blockset import BlockSet
from covmodel.calling.ploidy import MOSAIC_BASES, MOSAIC_TARGETS, BroadEvents, Windows, WindowSums, find_broad_events
from covmodel.state import Shared
from covmodel.stats import Bins
from covmodel.survey import Survey

BAND_WINDOWS = 400  # enough to tell how wavy a sample is
SAMPLES_AT_ONCE = 256
LEVEL_BINS = Bins(-1, 1, 100)
MIN_LEVEL_WINDOWS, MIN_DEPTH_SHIFT = 20, 0.04


class BroadSearch:
    def __init__(self, survey: Survey, window_t: np.ndarray) -> None:
        self._survey, self._window_t = survey, window_t
        self._whole_r = survey.places.whole_chromosomes(survey.region_t, survey.status_t == 0)
        first_w, stop_w = runs(changes(window_t))
        self._windows = Windows(first_w, stop_w, survey.region_t[first_w])

    def with_events(self, shared: Shared, blocks: BlockSet, sums: list[Future]) -> Shared:
        """`sums` are the blocks' window sums."""
        pool, normal_rs, survey = blocks.pool, shared.normal_ploidy_rs, self._survey
        low_j, high_j = self._window_t[np.array([rows[[0, -1]] for rows in blocks.rows]).T]
        windows = pool.share(self._windows)
        bands = [
            (low, high, *(sums[j] for j in np.flatnonzero((high_j >= low) & (low_j <= high))))
            for low, high in self._bands(np.unique(self._window_t[np.concatenate(blocks.rows)]))
        ]
        # An event over much of a panel drags the fitted depth along, and would leave all the rest looking mosaic.
        histogram_sj = pool.reduce(pool.submit(_levels, *band, windows=windows) for band in bands)
        shift_s = LEVEL_BINS.median(histogram_sj) * (histogram_sj.sum(axis=1) >= MIN_LEVEL_WINDOWS)
        shift_s = (shift_s * (np.abs(shift_s) > MIN_DEPTH_SHIFT)).astype(F32)
        covariate_sb = shared.samples.covariate_sb.copy()
        covariate_sb[:, 0] += shift_s

        facts = {"scale_s": np.exp(shift_s), "ploidy_rs": normal_rs, "whole_r": self._whole_r}
        sent = {name: pool.share(value) for name, value in facts.items()}
        broad = BroadEvents.join(pool.gather(pool.submit(_search, *band, windows=windows, **sent) for band in bands))
        bases = survey.places.end_t[broad.stop - 1] - survey.places.start_t[broad.first]
        is_large = (bases >= MOSAIC_BASES) | (broad.stop - broad.first >= MOSAIC_TARGETS)
        broad = broad[is_large | (survey.region_t[broad.first] == layout.Y)]
        aneuploid, ploidy_rs = broad[~broad.is_mosaic], normal_rs.copy()
        ploidy_rs[survey.region_t[aneuploid.first], aneuploid.sample] = aneuploid.copies
        return replace(
            shared, samples=replace(shared.samples, covariate_sb=covariate_sb), broad=broad, ploidy_rs=ploidy_rs
        )

    def _bands(self, window_w: np.ndarray) -> list[tuple[int, int]]:
        """The first and the last window of each."""
        starts = [0]
        for start in np.flatnonzero(changes(self._survey.places.contig_t[self._windows.first_w[window_w]])):
            if min(start - starts[-1], len(window_w) - start) >= BAND_WINDOWS:
                starts.append(int(start))
        return list(zip(window_w[starts], window_w[np.r_[starts[1:], 0].astype(int) - 1], strict=True))


def _by_samples(low: int, high: int, parts: tuple[WindowSums, ...]) -> Iterator[tuple[np.ndarray, WindowSums]]:
    for samples in cut(np.arange(parts[0].sums_w2s.shape[2]), SAMPLES_AT_ONCE):
        own = slice(samples[0], samples[-1] + 1)
        sums = WindowSums.merge([replace(part, sums_w2s=part.sums_w2s[:, :, own]) for part in parts])
        yield samples, sums[(sums.window_w >= low) & (sums.window_w <= high)]


def _levels(low: int, high: int, *parts: WindowSums, windows: Windows) -> np.ndarray:
    """For each sample, a histogram of the log ratios of its autosomal windows."""
    histograms = []
    for samples, sums in _by_samples(low, high, parts):
        weight_ws, weighted_ws = sums.sums_w2s[windows.region_w[sums.window_w] >= layout.FIRST_AUTOSOME].swapaxes(0, 1)
        log_ws = np.log((weighted_ws + F32(1e-6)) / (weight_ws + F32(1e-6)))
        histograms.append(LEVEL_BINS.histogram(log_ws, np.arange(len(samples)), len(samples), weight_ws > 0))
    return np.concatenate(histograms).astype(np.int32)


def _search(
    low: int,
    high: int,
    *parts: WindowSums,
    windows: Windows,
    scale_s: np.ndarray,
    ploidy_rs: np.ndarray,
    whole_r: np.ndarray,
) -> BroadEvents:
    found = []
    for samples, sums in _by_samples(low, high, parts):
        sums.sums_w2s[:, 1] /= scale_s[samples]
        found.append(find_broad_events(sums, samples, windows, ploidy_rs, whole_r))
    return BroadEvents.join(found)
