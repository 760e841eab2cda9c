"""The copy number of every sample over given intervals, so that "normal" is a statement and not a gap.

Intervals are genotyped in groups that follow the chunks of the evidence. An interval's *inner* chunks are those that
lie wholly inside it. Each is summed once for all groups, so that many long events cost no more than one.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from covmodel.core.arrays import F32, Array, Columns, changes, spans
from covmodel.core.device import array_module, resolve_device, to_device, to_host
from covmodel.data.evidence import EvidenceStore
from covmodel.data.genotype_kernels import N_TERMS, N_TOTALS, NO_CALL, choose_copy_numbers, fill_terms, sum_ranges
from covmodel.data.waves import read_waves
from covmodel.hmm.waves import Waves

# These bound a task's memory, and are by judgement. An interval counts as a row, as does each target that is read.
BATCH_CELLS = 6_000_000
BATCH_ROWS = (16, 1024)  # the fewest and the most, whatever the number of samples
GPU_TILES = 8  # of the evidence, side by side. By judgement: enough samples to occupy a GPU.


@dataclass(frozen=True)
class Genotypes(Columns):
    """The genotypes of some intervals in all samples."""

    cn_js: np.ndarray  # or NO_CALL
    quality_js: np.ndarray
    totals_jns: np.ndarray  # N_TOTALS of them if they were asked for, or else none


@dataclass(frozen=True)
class Genotyper:
    """Genotypes ranges of rows from stored evidence.

    Cut the intervals with `batches`, get what the groups share from `inner_sums`, and give each to `genotype`.
    """

    store: EvidenceStore
    chunk_rows: int
    tail_s: np.ndarray
    failed_s: np.ndarray
    waves: Waves
    region_t: np.ndarray
    ploidy_rs: np.ndarray
    device: str
    columns: np.ndarray | None

    @classmethod
    def open(
        cls, store: EvidenceStore, failed_s: np.ndarray, device: str = "cpu", columns: np.ndarray | None = None
    ) -> Self:
        """Return a genotyper that makes no call in the failed samples.

        With `columns`, it need genotype only those samples. Any others may then get NO_CALL.
        """
        return cls(
            store=store,
            chunk_rows=store.array("counts").chunk_rows,
            tail_s=store.baseline("tail_s"),
            failed_s=failed_s,
            waves=read_waves(store),
            region_t=store.baseline("region_t"),
            ploidy_rs=store.baseline("ploidy_rs"),
            device=device,
            columns=columns,
        )

    def genotype_all(
        self, first_j: np.ndarray, stop_j: np.ndarray, *, totals: bool
    ) -> Iterator[tuple[slice, Genotypes]]:
        """Yield each group of intervals with its genotypes, working on this thread."""
        groups = self.batches(first_j, stop_j)
        inner_sums = self.inner_sums([(first_j[group], stop_j[group]) for group in groups], self.chunk_sums)
        for group, inner in zip(groups, inner_sums, strict=True):
            yield group, self.genotype(first_j[group], stop_j[group], *inner, totals=totals)

    def batches(self, first_j: np.ndarray, stop_j: np.ndarray) -> list[slice]:
        """Cut the intervals into groups of bounded memory. If they are sorted, most cuts fall between chunks."""
        enough_rows = int(np.clip(BATCH_CELLS // len(self.tail_s), *BATCH_ROWS))
        too_many_rows = 2 * max(enough_rows, self.chunk_rows)
        n_intervals = len(first_j)
        rows_before_j = np.r_[0, np.cumsum(1 + self._new_rows(first_j, stop_j))]
        enters_chunk = np.r_[np.flatnonzero(changes(first_j // self.chunk_rows)), n_intervals]
        cuts = [0]
        while cuts[-1] < n_intervals:
            limits = rows_before_j[cuts[-1]] + np.array([enough_rows, too_many_rows])
            enough, too_many = np.searchsorted(rows_before_j, limits).clip(0, n_intervals)
            cuts.append(int(min(enters_chunk[np.searchsorted(enters_chunk, enough)], too_many)))
        return [slice(low, high) for low, high in pairwise(cuts)] or [slice(0, 0)]

    def _new_rows(self, first_j: np.ndarray, stop_j: np.ndarray) -> np.ndarray:
        """Return how many rows each interval needs read. Those that it shares with the ones before it do not count."""
        first_chunk_j, stop_chunk_j = self._inner_chunks(first_j, stop_j)
        is_short_j = stop_j - first_j < self.chunk_rows
        # Each run of sorted intervals is set beyond the one before it, so that they share no rows.
        offset_j = np.cumsum(first_j < np.roll(first_j, 1)) * np.int64(len(self.region_t))
        read_until_j = np.maximum.accumulate(np.r_[0, offset_j + stop_j * is_short_j])[:-1] - offset_j
        long_rows_j = stop_j - first_j - (stop_chunk_j - first_chunk_j) * self.chunk_rows
        return np.where(is_short_j, stop_j - np.maximum(first_j, read_until_j), long_rows_j).clip(0)

    def inner_sums(
        self, batches: list[tuple[np.ndarray, np.ndarray]], start: Callable[[int], Any]
    ) -> Iterator[list[Any]]:
        """Yield the sums of each group's inner chunks, given the groups' first and stop rows.

        `start` is `chunk_sums`, or a function that submits it and returns a future.
        """
        known: dict[int, Any] = {}
        for first_j, stop_j in batches:
            # Sorted intervals never return to an earlier chunk, so those are forgotten.
            first_chunk = first_j.min(initial=np.iinfo(first_j.dtype).max) // self.chunk_rows
            known = {chunk: sums for chunk, sums in known.items() if chunk >= first_chunk}
            chunks = np.unique(spans(*self._inner_chunks(first_j, stop_j))).tolist()
            for chunk in chunks:
                if chunk not in known:
                    known[chunk] = start(chunk)
            yield [known[chunk] for chunk in chunks]

    def chunk_sums(self, chunk: int) -> np.ndarray:
        """Return each sample's log likelihoods and totals, summed over one chunk."""
        rows = chunk * self.chunk_rows + np.arange(self.chunk_rows)
        whole_21i = to_device(np.array([[[0]], [[self.chunk_rows]]]), self.device)
        sums_cs = np.zeros((N_TERMS + N_TOTALS, len(self.tail_s)), F32)
        for tile in self._tiles():
            sums_cs[:, tile] = to_host(_sums(self._terms(rows, (), tile, N_TOTALS), whole_21i))[0]
        return sums_cs

    def genotype(self, first_j: np.ndarray, stop_j: np.ndarray, *inner_cs: np.ndarray, totals: bool) -> Genotypes:
        """Return the genotypes of one group of intervals, given what `inner_sums` yields for it.

        All copy numbers are equally likely beforehand. Under the HMM's prior, a lack of evidence would read as normal.
        The log likelihoods are divided by the inflation that the sample's waves have at the interval's length.
        """
        # An interval is a head, its inner chunks and a tail. One without inner chunks is all head.
        first_chunk_j, stop_chunk_j = self._inner_chunks(first_j, stop_j)
        has_inner_j = stop_chunk_j > first_chunk_j
        head_stop_j = np.where(has_inner_j, first_chunk_j * self.chunk_rows, stop_j)
        tail_first_j = np.where(has_inner_j, stop_chunk_j * self.chunk_rows, stop_j)
        rows = np.unique(spans(np.r_[first_j, tail_first_j], np.r_[head_stop_j, stop_j]))
        chunks = np.unique(spans(first_chunk_j, stop_chunk_j))
        head_2j = np.searchsorted(rows, [first_j, head_stop_j])
        inner_2j = np.searchsorted(chunks, [first_chunk_j, stop_chunk_j]) + len(rows)
        tail_2j = np.searchsorted(rows, [tail_first_j, stop_j])
        ranges_2ji = to_device(np.stack([head_2j, inner_2j, tail_2j], axis=2), self.device)

        shape = (len(first_j), len(self.tail_s))
        n_totals = N_TOTALS if totals else 0
        cn_js = np.full(shape, NO_CALL, np.int8)
        quality_js = np.zeros(shape, F32)
        totals_jns = np.zeros((shape[0], n_totals, shape[1]), F32)
        for tile in self._tiles():
            sums_jcs = _sums(self._terms(rows, inner_cs, tile, n_totals), ranges_2ji)
            cn_js[:, tile], quality_js[:, tile] = self._choose(sums_jcs, first_j, stop_j, tile)
            totals_jns[:, :, tile] = to_host(sums_jcs[:, N_TERMS:].copy())
        cn_js[:, self.failed_s] = NO_CALL
        cn_js[self.store.no_calls.forbid_genotypes(first_j, stop_j, cn_js)] = NO_CALL
        return Genotypes(cn_js=cn_js, quality_js=quality_js, totals_jns=totals_jns)

    def _inner_chunks(self, first_j: np.ndarray, stop_j: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the first inner chunk of each interval, and the chunk after its last."""
        first_chunk_j = (first_j + self.chunk_rows - 1) // self.chunk_rows
        return first_chunk_j, np.maximum(first_chunk_j, stop_j // self.chunk_rows)

    def _tiles(self) -> list[slice]:
        """Return the ranges of samples that are worked on at a time. Those without a wanted sample are left out."""
        n_samples = len(self.tail_s)
        width = self.store.array("counts").tile_samples * (GPU_TILES if resolve_device(self.device) == "gpu" else 1)
        columns = np.arange(0, n_samples, width) if self.columns is None else self.columns
        return [slice(first, min(first + width, n_samples)) for first in np.unique(columns // width * width).tolist()]

    def _terms(self, rows: np.ndarray, inner_cs: tuple[np.ndarray, ...], tile: slice, n_totals: int) -> Array:
        """Return, for a tile of samples, the terms of each of some rows, and then those of each of some chunks."""
        cells = self.store.read(rows, np.arange(tile.start, tile.stop), self.device)
        xp = array_module(cells.counts_ts)
        n_terms = N_TERMS + n_totals
        terms_tcs = xp.empty((len(rows) + len(inner_cs), n_terms, tile.stop - tile.start), F32)
        tail_s = xp.asarray(self.tail_s[tile])
        fill_terms(cells.counts_ts, cells.expected_ts, cells.dispersion_ts, cells.leak_t, tail_s, terms_tcs)
        if inner_cs:
            terms_tcs[len(rows) :] = xp.asarray(np.stack([sums_cs[:n_terms, tile] for sums_cs in inner_cs]))
        return terms_tcs

    def _choose(
        self, sums_jcs: Array, first_j: np.ndarray, stop_j: np.ndarray, tile: slice
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the copy numbers and their qualities in a tile of samples."""
        xp = array_module(sums_jcs)
        length_j = (stop_j - first_j).astype(np.int64)
        length_i, length_of_j = np.unique(length_j, return_inverse=True)
        inflation_is = self.waves.inflation(np.arange(tile.start, tile.stop), length_i[:, None])
        quality_js = xp.empty((len(first_j), tile.stop - tile.start), F32)
        cn_js = xp.empty(quality_js.shape, np.int32)  # a narrower type would keep the loops from vectorizing well
        choose_copy_numbers(
            quality_js,
            cn_js,
            sums_jcs,
            xp.asarray(length_j),
            xp.asarray(np.ascontiguousarray(inflation_is, F32)),
            xp.asarray(length_of_j),
            xp.asarray(np.ascontiguousarray(self.ploidy_rs[:, tile], F32)),
            xp.asarray(self.region_t.take(first_j, mode="clip").astype(np.int64)),
        )
        return to_host(cn_js.astype(np.int8)), to_host(quality_js)


def _sums(terms_tcs: Array, ranges_2ji: Array) -> Array:
    """Return each interval's sums of the terms, given the first and the stop rows of its ranges."""
    n_rows, n_terms, n_samples = terms_tcs.shape
    low_ji = ranges_2ji[0]
    high_ji = ranges_2ji[1]
    sums_jn = array_module(terms_tcs).empty((len(low_ji), n_terms * n_samples), F32)
    sum_ranges(sums_jn, terms_tcs.reshape(n_rows, n_terms * n_samples), low_ji, high_ji)
    return sums_jn.reshape(len(low_ji), n_terms, n_samples)
