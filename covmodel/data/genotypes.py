"""The copy number of every sample over given intervals, so that "normal" is a statement and not a gap.

Intervals are genotyped in groups that follow the chunks of the evidence. An interval's *inner* chunks are those that
lie wholly inside it. Each is summed once for all groups, so that many long events cost no more than one.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from covmodel.core.arrays import F32, Columns, spans
from covmodel.core.kernels import compiled, log, opaque, scalar
from covmodel.data.evidence import EvidenceStore
from covmodel.data.waves import read_waves
from covmodel.hmm.emissions import MAX_RATIO, N_STATES, Evidence, log_likelihoods
from covmodel.hmm.mosaics import MIN_MOSAIC_FRACTION
from covmodel.hmm.segments import PHRED
from covmodel.hmm.waves import Waves

MIN_QUALITY = 10.0  # of a genotype; the same as that of a PASS call
MAX_QUALITY = 999.0  # so that it takes three digits in the VCF
NO_CALL = -1
# What each cell adds to an interval: its log likelihoods, then its weight and its weighted copies, then any totals.
WEIGHT = N_STATES
WEIGHTED_COPIES = N_STATES + 1
N_TERMS = N_STATES + 2
N_TOTALS = 3  # reads, expected reads at two copies, and targets, all without masked cells
# In standard deviations, with the waves. By judgement: a depth this far from normal is not called normal, although it
# would not be enough for a call among all of a sample's stretches. A single target needs one more, for its tails.
MAX_NORMAL_Z = 3.0

# These bound a task's memory, and are by judgement. An interval counts as a row, as does each target that is read.
BATCH_CELLS = 6_000_000
BATCH_ROWS = (16, 1024)  # the fewest and the most, whatever the number of samples
TILE_SAMPLES = 256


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

    @classmethod
    def open(cls, store: EvidenceStore, failed_s: np.ndarray) -> Self:
        """Return a genotyper that makes no call in the failed samples."""
        return cls(
            store=store,
            chunk_rows=store.array("counts").chunk_rows,
            tail_s=store.baseline("tail_s"),
            failed_s=failed_s,
            waves=read_waves(store),
            region_t=store.baseline("region_t"),
            ploidy_rs=store.baseline("ploidy_rs"),
        )

    def batches(self, first_j: np.ndarray, stop_j: np.ndarray) -> list[slice]:
        """Cut the intervals into groups of bounded memory. If they are sorted, most cuts fall between chunks."""
        enough_rows = int(np.clip(BATCH_CELLS // len(self.tail_s), *BATCH_ROWS))
        too_many_rows = 2 * max(enough_rows, self.chunk_rows)
        cuts = [0]
        n_rows = 0
        counted_until = 0  # rows that the group's short intervals share are read once
        previous_first = 0
        for j, (first, stop) in enumerate(zip(first_j.tolist(), stop_j.tolist(), strict=True)):
            enters_chunk = first // self.chunk_rows != previous_first // self.chunk_rows
            if n_rows >= (enough_rows if enters_chunk else too_many_rows):
                cuts.append(j)
                n_rows = 0
                counted_until = 0
            if first < previous_first:
                counted_until = 0
            if stop - first >= self.chunk_rows:
                rows_before_inner = -first % self.chunk_rows
                rows_after_inner = stop % self.chunk_rows
                n_rows += 1 + rows_before_inner + rows_after_inner
            else:
                n_rows += 1 + max(stop - max(first, counted_until), 0)
                counted_until = max(counted_until, stop)
            previous_first = first
        return [slice(low, high) for low, high in pairwise([*cuts, len(first_j)])]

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
        evidence = self.store.read(chunk * self.chunk_rows + np.arange(self.chunk_rows))
        return np.hstack([self._cell_terms(evidence, tile, N_TOTALS).sum(axis=0) for tile in self._tiles()])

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
        inner_2j = np.searchsorted(chunks, [first_chunk_j, stop_chunk_j])
        tail_2j = np.searchsorted(rows, [tail_first_j, stop_j])
        evidence = self.store.read(rows)

        length_i, length_of_j = np.unique(stop_j - first_j, return_inverse=True)
        region_j = self.region_t.take(first_j, mode="clip")
        n_intervals = len(first_j)
        n_samples = len(self.tail_s)
        n_totals = N_TOTALS if totals else 0
        cn_js = np.empty((n_intervals, n_samples), np.int8)
        quality_js = np.empty((n_intervals, n_samples), F32)
        totals_jns = np.empty((n_intervals, n_totals, n_samples), F32)
        for tile in self._tiles():
            terms_tcs = self._cell_terms(evidence, tile, n_totals)
            sums_jcs = np.zeros((n_intervals, *terms_tcs.shape[1:]), F32)
            _add_ranges(terms_tcs, *head_2j, sums_jcs)
            if inner_cs:
                chunks_ncs = np.stack([sums_cs[: N_TERMS + n_totals, tile] for sums_cs in inner_cs])
                _add_ranges(chunks_ncs, *inner_2j, sums_jcs)
                _add_ranges(terms_tcs, *tail_2j, sums_jcs)
            inflation_is = self.waves.inflation(np.arange(n_samples)[tile], length_i[:, None]).astype(F32)
            inflation_js = inflation_is[length_of_j]
            cn_js[:, tile], quality_js[:, tile] = _best_copy_numbers(sums_jcs, inflation_js)
            ploidy_js = self.ploidy_rs[region_j, tile].astype(F32)
            _doubt_normals(sums_jcs, inflation_js, ploidy_js, stop_j - first_j, cn_js[:, tile], quality_js[:, tile])
            totals_jns[:, :, tile] = sums_jcs[:, N_TERMS:]
        cn_js[:, self.failed_s] = NO_CALL
        cn_js[self.store.no_calls.forbid_genotypes(first_j, stop_j, cn_js)] = NO_CALL
        return Genotypes(cn_js=cn_js, quality_js=quality_js, totals_jns=totals_jns)

    def _inner_chunks(self, first_j: np.ndarray, stop_j: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the first inner chunk of each interval, and the chunk after its last."""
        first_chunk_j = (first_j + self.chunk_rows - 1) // self.chunk_rows
        return first_chunk_j, np.maximum(first_chunk_j, stop_j // self.chunk_rows)

    def _tiles(self) -> list[slice]:
        """Return the ranges of samples that are worked on at a time."""
        return [slice(low, low + TILE_SAMPLES) for low in range(0, len(self.tail_s), TILE_SAMPLES)]

    def _cell_terms(self, evidence: Evidence, tile: slice, n_totals: int) -> np.ndarray:
        """Return what each cell of a tile adds to an interval."""
        cells = evidence.of_samples(tile)
        logs_tcs = log_likelihoods(cells, self.tail_s[tile])
        depth_t2s = _depth_terms(cells.counts_ts, cells.expected_ts, cells.dispersion_ts, cells.leak_t)
        if not n_totals:
            return np.concatenate([logs_tcs, depth_t2s], axis=1)
        counted_ts = (cells.counts_ts >= 0).astype(F32)
        reads_ts = cells.counts_ts.astype(F32) * counted_ts
        expected_ts = cells.expected_ts * counted_ts
        return np.concatenate([logs_tcs, depth_t2s, np.stack([reads_ts, expected_ts, counted_ts], axis=1)], axis=1)


@compiled
def _depth_terms(
    counts_ts: np.ndarray, expected_ts: np.ndarray, dispersion_ts: np.ndarray, leak_t: np.ndarray
) -> np.ndarray:
    """Return each cell's weight, and that times the copies that it shows. The weight is their precision at two."""
    n_targets, n_samples = counts_ts.shape
    terms_t2s = np.empty((n_targets, 2, n_samples), F32)
    for row in range(n_targets):
        t = opaque(row)
        per_copy = (F32(1) - leak_t[t]) * F32(0.5)
        for s in range(n_samples):
            per_read = F32(1) / expected_ts[t, s]
            weight = F32(counts_ts[t, s] >= 0) * per_copy / (per_read + dispersion_ts[t, s])
            terms_t2s[t, 0, s] = weight * per_copy
            terms_t2s[t, 1, s] = weight * (min(F32(counts_ts[t, s]) * per_read, MAX_RATIO) - leak_t[t])
    return terms_t2s


@compiled
def _add_ranges(terms_tcs: np.ndarray, low_j: np.ndarray, high_j: np.ndarray, sums_jcs: np.ndarray) -> None:
    """Add to each interval's sums the terms in its range of rows."""
    for j in range(len(low_j)):
        sums_n = sums_jcs[j].reshape(-1)
        for t in range(low_j[j], high_j[j]):
            terms_n = terms_tcs[t].reshape(-1)
            for i in range(len(sums_n)):
                sums_n[i] += terms_n[i]


@scalar
def _rough_exp(x: Any) -> Any:
    """Return exp(min(x, 0)) to within 0.0004, at a third of the cost of `exp`.

    It is a short series for the eighth root, squared three times.
    """
    y = min(max(x, F32(-40)), F32(0)) * F32(-1 / 8)
    root = F32(1) / (F32(1) + y * (F32(1) + y * (F32(1 / 2) + y * F32(1 / 6))))
    root *= root
    root *= root
    return root * root


@compiled
def _best_copy_numbers(sums_jcs: np.ndarray, inflation_js: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the likeliest copy number of each interval and sample, or NO_CALL, and the quality of that choice."""
    n_intervals, _, n_samples = sums_jcs.shape
    cn_js = np.empty((n_intervals, n_samples), np.int32)
    quality_js = np.empty((n_intervals, n_samples), F32)
    for row in range(n_intervals):
        j = opaque(row)
        for s in range(n_samples):
            cn = F32(0)
            worth = F32(1) / inflation_js[j, s]
            best = sums_jcs[j, 0, s] * worth
            second = F32(-1e30)
            for c in range(1, N_STATES):
                likelihood = sums_jcs[j, c, s] * worth
                cn = F32(c) if likelihood > best else cn
                second = max(second, min(best, likelihood))
                best = max(best, likelihood)
            # The likelihoods of all but the best, in units of the second best. The best adds 1, which is taken off.
            others = F32(-1)
            for c in range(N_STATES):
                others += _rough_exp(sums_jcs[j, c, s] * worth - second)
            quality = F32(PHRED) * (best - second + log(F32(1) / others + _rough_exp(second - best)))
            quality_js[j, s] = min(quality, F32(MAX_QUALITY))
            cn_js[j, s] = np.int32(cn if quality >= F32(MIN_QUALITY) else F32(NO_CALL))
    return cn_js, quality_js


@compiled
def _doubt_normals(
    sums_jcs: np.ndarray,
    inflation_js: np.ndarray,
    ploidy_js: np.ndarray,
    length_j: np.ndarray,
    cn_js: np.ndarray,
    quality_js: np.ndarray,
) -> None:
    """Take back, in place, each normal genotype whose depth is plainly off by as much as a mosaic's would be."""
    for j in range(len(length_j)):
        limit = F32(MAX_NORMAL_Z + 1 / max(length_j[j], 1)) ** 2
        for s in range(cn_js.shape[1]):
            ploidy = ploidy_js[j, s]
            weight = sums_jcs[j, WEIGHT, s]
            score = abs(sums_jcs[j, WEIGHTED_COPIES, s] - weight * ploidy)
            # The variance is taken to grow with the ploidy, as counting noise does.
            is_off = score * score > limit * inflation_js[j, s] * weight * ploidy * F32(0.5)
            if is_off and score > F32(MIN_MOSAIC_FRACTION) * weight and cn_js[j, s] == ploidy:
                cn_js[j, s] = NO_CALL
                quality_js[j, s] = 0
