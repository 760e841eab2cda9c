"""Runs the search of each sample's windows. A block has some windows of all samples, and a search needs the reverse."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from covmodel.blocks.block import GROUP_SAMPLES, cut
from covmodel.blocks.pool import Future, Pool
from covmodel.core.arrays import changes
from covmodel.core.device import to_host
from covmodel.data.no_calls import NoCalls, Reason
from covmodel.em.params import SampleParams
from covmodel.fit.block_state import BlockState, SharedParams
from covmodel.fit.blockset import BlockSet, States
from covmodel.hmm.broad import Givens, Searched, search_windows
from covmodel.hmm.windows import Windows, WindowSums
from covmodel.survey.survey import Survey

# The blocks' sums are merged in bands of adjacent blocks. Each band is cut into groups of samples, and a group's task
# takes some of its samples at a time. By judgement: few bands make few tasks, and these sizes bound a task's memory.
MIN_BANDS = 8
BAND_CELLS = 16_000_000  # windows x samples
# A group may be smaller, to keep more threads busy. By judgement: these limits keep that worth its tasks.
MAX_SMALL_GROUPS = 16
MIN_GROUP_CELLS = 400_000
SAMPLES_AT_ONCE = 128
# Tuned: a sample with more leverage than this may have a factor to itself.
MAX_LEVERAGE = 0.35
ALL_COLUMNS = 1_000_000  # more than any design has


class BroadSearch:
    """Finds each sample's depth, waves and long events from the copy ratios that the blocks have summed by window."""

    def __init__(self, survey: Survey, window_t: np.ndarray) -> None:
        self._survey = survey
        self._window_t = window_t
        self._whole_r = survey.places.whole_chromosomes(survey.region_t, survey.status_t == 0)
        self._windows = Windows.of(window_t, survey.region_t, survey.places)

    def with_events(self, shared: SharedParams, blocks: BlockSet, sums: Sequence[Future]) -> SharedParams:
        """Return the shared parameters with all that the blocks' window `sums` show."""
        givens = Givens(
            windows=self._windows,
            whole_r=self._whole_r,
            ploidy_rs=shared.normal_ploidy_rs,
            n_trusted_s=_trusted_columns(shared.samples),
        )
        n_windows = int(changes(self._window_t[blocks.rows]).sum())
        found = Searched.join(blocks.pool.gather(_submit_searches(blocks.pool, sums, n_windows, givens)))

        aneuploidies = found.broad[~found.broad.is_mosaic]
        ploidy_rs = shared.normal_ploidy_rs.copy()
        ploidy_rs[self._survey.region_t[aneuploidies.first], aneuploidies.sample] = aneuploidies.copies
        return replace(
            _with_depths(shared, found.log_depth_s),
            broad=found.broad,
            shifts=found.shifts,
            waves=found.waves,
            ploidy_rs=ploidy_rs,
            no_calls=shared.no_calls.replacing(Reason.UNCLEAR_DEPTH, self._everywhere(found.is_unclear_s)),
        )

    def _everywhere(self, is_unclear_s: np.ndarray) -> NoCalls:
        """Return the no-calls of the samples whose depth is unclear."""
        sample = np.flatnonzero(is_unclear_s)
        stop = np.full(len(sample), len(self._survey.region_t))
        return NoCalls.of(Reason.UNCLEAR_DEPTH, sample=sample, first=np.zeros_like(stop), stop=stop)


def without_refitted_shifts(shared: SharedParams, blocks: BlockSet, before: States, after: States) -> SharedParams:
    """Return the parameters without the shifts whose targets have mostly been fitted anew between two states.

    Those were measured against a baseline that no longer holds, and would pull the targets back to it.
    """
    places = shared.shifts.places
    if not len(places.first):
        return shared
    pool = blocks.pool
    refitted = blocks.rows[np.concatenate(pool.gather(pool.derive_each(_is_refitted, before, after)))]
    n_refitted = np.searchsorted(refitted, places.stop) - np.searchsorted(refitted, places.first)
    return replace(shared, shifts=shared.shifts[2 * n_refitted < places.stop - places.first])


def _is_refitted(before: BlockState, after: BlockState) -> np.ndarray:
    return (to_host(before.params.coefficient_tp) != to_host(after.params.coefficient_tp)).any(axis=1)


def _with_depths(shared: SharedParams, log_depth_s: np.ndarray) -> SharedParams:
    """Return the parameters with some depths changed.

    The windows were summed before the samples' last step. A sample whose depth was wrong goes back to there.
    """
    is_moved_s1 = log_depth_s[:, None] != 0
    earlier_sb = shared.earlier.covariate_sb.copy()
    earlier_sb[:, 0] += log_depth_s
    samples = replace(
        shared.samples,
        covariate_sb=np.where(is_moved_s1, earlier_sb, shared.samples.covariate_sb),
        factor_sk=np.where(is_moved_s1, shared.earlier.factor_sk, shared.samples.factor_sk),
    )
    return replace(shared, samples=samples, earlier=replace(shared.earlier, covariate_sb=earlier_sb))


def _trusted_columns(samples: SampleParams) -> np.ndarray:
    """Return for each sample how many of its covariates and factors are known to stand for biases.

    The factors are not, if the sample has had much of the say in their loadings. One of them may then be its own event.
    They are white, so that say is the sample's sum of squares over the number of training samples.
    """
    leverage_s = samples.seen_s * (samples.factor_sk**2).sum(axis=1) / max(samples.trains_s.sum(), 1)
    may_own_s = (leverage_s > MAX_LEVERAGE) & samples.trains_s.any()
    return np.where(may_own_s, samples.covariate_sb.shape[1], ALL_COLUMNS)


def _submit_searches(pool: Pool, sums: Sequence[Future], n_windows: int, givens: Givens) -> list[Future]:
    """Submit the search of each group of samples, and the tasks that bring it its columns of the blocks' sums."""
    n_samples = len(givens.n_trusted_s)
    n_cells = n_windows * n_samples
    groups = _sample_groups(pool, n_samples, n_cells)
    parts: list[list[Future]] = [[] for _ in groups]
    for band in _bands(pool, sums, n_cells):
        for samples, own_parts in zip(groups, parts, strict=True):
            own_parts.append(pool.submit(_of_samples, band, samples) if len(groups) > 1 else band)
    sent = pool.share(givens)
    return [
        pool.submit_at(home, _search, samples, *own_parts, givens=sent)
        for samples, own_parts, home in zip(groups, parts, pool.spread(len(groups)), strict=True)
    ]


def _bands(pool: Pool, sums: Sequence[Future], n_cells: int) -> Iterator[Future]:
    """Yield the blocks' sums, merged in bands. The cohort's shape alone decides the bands, and so the rounding."""
    size = math.ceil(len(sums) / max(MIN_BANDS, n_cells / BAND_CELLS))
    if size == 1:
        return iter(sums)
    return (pool.submit(_merged, *sums[first : first + size]) for first in range(0, len(sums), size))


def _sample_groups(pool: Pool, n_samples: int, n_cells: int) -> list[np.ndarray]:
    """Return a group of samples for each thread, within bounds. Those that are searched at once stay the same."""
    n_groups = max(1, min(len(pool.thread_homes()), MAX_SMALL_GROUPS, n_cells // MIN_GROUP_CELLS))
    size = math.ceil(n_samples / n_groups / SAMPLES_AT_ONCE) * SAMPLES_AT_ONCE
    return cut(np.arange(n_samples), min(size, GROUP_SAMPLES))


def _merged(*parts: WindowSums) -> WindowSums:
    return WindowSums.merge(parts)


def _of_samples(sums: WindowSums, samples: np.ndarray) -> WindowSums:
    return replace(sums, sums_w2s=sums.sums_w2s[:, :, samples[0] : samples[-1] + 1].copy())


def _search(samples: np.ndarray, *parts: WindowSums, givens: Givens) -> Searched:
    """Search a group of samples, given their sums in each band."""
    found = []
    for some in cut(np.arange(len(samples)), SAMPLES_AT_ONCE):
        sums = WindowSums.merge([_of_samples(part, some) for part in parts])
        found.append(search_windows(sums, samples[some], givens))
    return Searched.join(found)
