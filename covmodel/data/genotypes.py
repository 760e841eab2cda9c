"""The copy number of every sample over given intervals, so that "normal" is a statement and not a gap.

Intervals go in batches that follow the chunks of the evidence. A chunk that lies wholly inside an interval is summed
once for all batches, so that many long events cost no more than one.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from covmodel.core.arrays import F32, Columns, spans
from covmodel.core.kernels import compiled, log, opaque, scalar
from covmodel.data.evidence import EvidenceStore
from covmodel.hmm.emissions import N_STATES, Evidence, log_likelihoods
from covmodel.hmm.segments import PHRED

MIN_QUALITY = 10.0
MAX_QUALITY = 999.0
NO_CALL = -1
BATCH_ROWS, BATCH_CELLS = (16, 1024), 6_000_000  # an interval counts as a row, as does each target that is read
TILE_SAMPLES = 256
N_TOTALS = 3  # reads, expected reads at two copies, and targets, all without masked cells


@dataclass(frozen=True)
class Genotypes(Columns):
    cn_js: np.ndarray
    quality_js: np.ndarray
    totals_jns: np.ndarray  # N_TOTALS of them if they were asked for, or else none


@dataclass(frozen=True)
class Genotyper:
    store: EvidenceStore
    chunk_rows: int
    tail_s: np.ndarray
    failed_s: np.ndarray

    @classmethod
    def open(cls, store: EvidenceStore, failed_s: np.ndarray) -> Self:
        return cls(store, store.array("counts").chunk_rows, store.baseline("tail_s"), failed_s)

    def batches(self, first_j: np.ndarray, stop_j: np.ndarray) -> list[slice]:
        """Runs of intervals of bounded memory. If they are sorted, cuts fall between chunks wherever they can."""
        enough = int(np.clip(BATCH_CELLS // len(self.tail_s), *BATCH_ROWS))
        size, cuts, rows, before, reach = self.chunk_rows, [0], 0, 0, 0
        for j, (first, stop) in enumerate(zip(first_j.tolist(), stop_j.tolist(), strict=True)):
            if rows >= (enough if first // size != before // size else 2 * max(enough, size)):
                cuts.append(j)
                rows = reach = 0
            if first < before:
                reach = 0
            if stop - first >= size:
                rows += 1 + -first % size + stop % size
            else:
                rows, reach = rows + 1 + max(stop - max(first, reach), 0), max(reach, stop)
            before = first
        return [slice(low, high) for low, high in pairwise([*cuts, len(first_j)])]

    def inner_sums(
        self, batches: list[tuple[np.ndarray, np.ndarray]], start: Callable[[int], Any]
    ) -> Iterator[list[Any]]:
        """For each batch's first and stop rows, what `genotype` needs. `start` is `chunk_sums`, or submits it."""
        known: dict[int, Any] = {}
        for first_j, stop_j in batches:
            chunks = np.unique(spans(*self._inner(first_j, stop_j))).tolist()
            behind = first_j.min(initial=np.iinfo(first_j.dtype).max) // self.chunk_rows
            known = {chunk: sums for chunk, sums in known.items() if chunk >= behind}
            known |= {chunk: start(chunk) for chunk in chunks if chunk not in known}
            yield [known[chunk] for chunk in chunks]

    def chunk_sums(self, chunk: int) -> np.ndarray:
        evidence = self.store.read(chunk * self.chunk_rows + np.arange(self.chunk_rows))
        return np.hstack([self._cells(evidence, tile, N_TOTALS).sum(axis=0) for tile in self._tiles()])

    def genotype(self, first_j: np.ndarray, stop_j: np.ndarray, *inner_cs: np.ndarray, totals: bool) -> Genotypes:
        """All copy numbers are equally likely beforehand. Under the HMM's prior, no evidence would read as normal."""
        low_j, high_j = self._inner(first_j, stop_j)
        is_long = high_j > low_j
        head_j, tail_j = (np.where(is_long, chunk_j * self.chunk_rows, stop_j) for chunk_j in (low_j, high_j))
        rows = np.unique(spans(np.r_[first_j, tail_j], np.r_[head_j, stop_j]))
        ends = [np.searchsorted(rows, row_j) for row_j in (first_j, head_j, tail_j, stop_j)]
        middle = np.searchsorted(np.unique(spans(low_j, high_j)), [low_j, high_j])
        evidence, n_totals = self.store.read(rows), N_TOTALS * totals

        shape = len(first_j), len(self.tail_s)
        found = Genotypes(np.empty(shape, np.int8), np.empty(shape, F32), np.empty((shape[0], n_totals, shape[1]), F32))
        for tile in self._tiles():
            cells_tcs = self._cells(evidence, tile, n_totals)
            sums_jcs = np.zeros((len(first_j), *cells_tcs.shape[1:]), F32)
            _add_ranges(cells_tcs, ends[0], ends[1], sums_jcs)
            if inner_cs:
                chunks_ncs = np.stack([sums_cs[: N_STATES + n_totals, tile] for sums_cs in inner_cs])
                _add_ranges(chunks_ncs, middle[0], middle[1], sums_jcs)
                _add_ranges(cells_tcs, ends[2], ends[3], sums_jcs)
            found.cn_js[:, tile], found.quality_js[:, tile] = _decide(sums_jcs)
            found.totals_jns[:, :, tile] = sums_jcs[:, N_STATES:]
        found.cn_js[:, self.failed_s] = NO_CALL
        return found

    def _inner(self, first_j: np.ndarray, stop_j: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        low_j = -(-first_j // self.chunk_rows)
        return low_j, np.maximum(low_j, stop_j // self.chunk_rows)

    def _tiles(self) -> list[slice]:
        return [slice(low, low + TILE_SAMPLES) for low in range(0, len(self.tail_s), TILE_SAMPLES)]

    def _cells(self, evidence: Evidence, tile: slice, n_totals: int) -> np.ndarray:
        evidence = evidence.apply(lambda values_ts: np.ascontiguousarray(values_ts[:, tile]))
        logs_tcs = log_likelihoods(evidence, self.tail_s[tile])
        if not n_totals:
            return logs_tcs
        counted_ts = (evidence.counts_ts >= 0).astype(F32)
        plain = evidence.counts_ts.astype(F32) * counted_ts, evidence.expected_ts * counted_ts, counted_ts
        return np.concatenate([logs_tcs, np.stack(plain, axis=1)], axis=1)


@compiled
def _add_ranges(cells_tcs: np.ndarray, low_j: np.ndarray, high_j: np.ndarray, sums_jcs: np.ndarray) -> None:
    for j in range(len(low_j)):
        total = sums_jcs[j].reshape(-1)
        for t in range(low_j[j], high_j[j]):
            cell = cells_tcs[t].reshape(-1)
            for index in range(len(total)):
                total[index] += cell[index]


@scalar
def _rough_exp(x: Any) -> Any:
    """Of a difference from a larger log likelihood, to within 0.0004, at a third of the cost of `exp`."""
    y = min(max(x, F32(-40)), F32(0)) * F32(-1 / 8)
    root = F32(1) / (F32(1) + y * (F32(1) + y * (F32(1 / 2) + y * F32(1 / 6))))
    root *= root
    root *= root
    return root * root


@compiled
def _decide(sums_jcs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    n_intervals, _, n_samples = sums_jcs.shape
    cn_js, quality_js = np.empty((n_intervals, n_samples), np.int32), np.empty((n_intervals, n_samples), F32)
    for row in range(n_intervals):
        j = opaque(row)
        for s in range(n_samples):
            best, second, cn, others = sums_jcs[j, 0, s], F32(-1e30), F32(0), F32(-1)
            for c in range(1, N_STATES):
                likelihood = sums_jcs[j, c, s]
                cn = F32(c) if likelihood > best else cn
                best, second = max(best, likelihood), max(second, min(best, likelihood))
            for c in range(N_STATES):
                others += _rough_exp(sums_jcs[j, c, s] - second)  # the best adds 1
            quality = F32(PHRED) * (best - second + log(F32(1) / others + _rough_exp(second - best)))
            quality_js[j, s] = min(quality, F32(MAX_QUALITY))
            cn_js[j, s] = np.int32(cn if quality >= F32(MIN_QUALITY) else F32(NO_CALL))
    return cn_js, quality_js
