"""The task that genotypes one part of the cohort's VCF, which is some adjacent records.

Axis j is records, and n is PASS calls. A cohort has few distinct columns and uses each very often, so a genotype is
kept as the position of its column in `text.noncarrier_columns`. These wait in a file until the lines are written.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from covmodel.core.arrays import spans
from covmodel.core.files import whole_file
from covmodel.data.genotypes import NO_CALL, Genotyper, Genotypes
from covmodel.data.no_call_lookup import reasons_of_intervals
from covmodel.vcf import text

# A sample whose PASS call covers this share of another record's targets is not reference there. By judgement.
MIN_COVERED_SHARE = 0.1


@dataclass(frozen=True)
class RecordArrays:
    """What all parts share. Most arrays are the columns of the same names that `find_records` gives."""

    genotyper: Genotyper
    ploidy_rs: np.ndarray
    region_j: np.ndarray
    first_j: np.ndarray
    stop_j: np.ndarray
    founder_j: np.ndarray
    low_j: np.ndarray
    high_j: np.ndarray
    sample_n: np.ndarray

    def to_genotype(self, records: slice) -> np.ndarray:
        """Return a part's own records, followed by those founders of their sites that lie in other parts."""
        own = np.arange(records.start, records.stop)
        return np.r_[own, np.setdiff1d(self.founder_j[records], own)]

    def carriers(self, line: np.ndarray, record: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Turn pairs of a line and a record into pairs of that line and each sample that carries the record."""
        low = self.low_j[record]
        high = self.high_j[record]
        return np.repeat(line, high - low), self.sample_n[spans(low, high)]


@dataclass(frozen=True)
class Part:
    """Some adjacent records, and the file that holds their genotypes."""

    records: slice
    genotypes_file: Path


def chunk_sums(arrays: RecordArrays, chunk: int) -> np.ndarray:
    """Return the sums over one chunk of the evidence, which all records that span the chunk share."""
    return arrays.genotyper.chunk_sums(chunk)


def genotype_part(arrays: RecordArrays, part: Part, *inner_sums: np.ndarray) -> np.ndarray:
    """Save a part's genotypes, and return for each of its records how many samples could be called at its site."""
    genotyped = arrays.to_genotype(part.records)
    first_j = arrays.first_j[genotyped]
    stop_j = arrays.stop_j[genotyped]
    genotypes = arrays.genotyper.genotype(first_j, stop_j, *inner_sums, totals=False)

    callable_j = _count_callable(arrays, part.records, genotyped, genotypes)
    with whole_file(part.genotypes_file) as file:
        np.save(file, _noncarrier_positions(arrays, part.records, genotypes[: len(callable_j)]))
    return callable_j


def _count_callable(arrays: RecordArrays, records: slice, genotyped: np.ndarray, genotypes: Genotypes) -> np.ndarray:
    """Count, for each record, the samples that have a genotype at its founder or a call anywhere in its site."""
    order = np.argsort(genotyped)

    def founder_lines(some_records: slice | np.ndarray) -> np.ndarray:
        return order[np.searchsorted(genotyped, arrays.founder_j[some_records], sorter=order)]

    is_callable_js = genotypes.cn_js != NO_CALL
    members = np.flatnonzero(np.isin(arrays.founder_j, genotyped))
    is_callable_js[arrays.carriers(founder_lines(members), members)] = True
    # NumPy counts a whole row faster than it counts along an axis.
    callable_j = np.array([np.count_nonzero(is_callable_s) for is_callable_s in is_callable_js])
    return callable_j[founder_lines(records)]


def _noncarrier_positions(arrays: RecordArrays, records: slice, genotypes: Genotypes) -> np.ndarray:
    """Return, for each of some records and each sample, the position of its column unless it carries the record."""
    circumstance_js = _circumstances(arrays, records)
    ploidy_js = arrays.ploidy_rs.astype(np.int8)[arrays.region_j[records]]
    position_js = text.noncarrier_positions(
        circumstance_js=circumstance_js, ploidy_js=ploidy_js, cn_js=genotypes.cn_js, quality_js=genotypes.quality_js
    )
    no_calls = arrays.genotyper.store.no_calls
    samples = np.arange(position_js.shape[1])
    reason_js = reasons_of_intervals(no_calls, arrays.first_j[records], arrays.stop_j[records], samples)
    cells = np.nonzero((reason_js > 0) & (genotypes.cn_js == NO_CALL) & (circumstance_js == text.PLAIN))
    position_js[cells] = text.no_call_positions(reason_js[cells], ploidy_js[cells])
    return position_js


def _circumstances(arrays: RecordArrays, records: slice) -> np.ndarray:
    """Return, for each of some records and each sample, whether it is PLAIN, OVERLAPPED or FAILED."""
    first_j1 = arrays.first_j[records, None]
    stop_j1 = arrays.stop_j[records, None]
    nearby = np.flatnonzero((arrays.first_j < stop_j1.max()) & (arrays.stop_j > first_j1.min()))
    n_shared_targets = np.minimum(stop_j1, arrays.stop_j[nearby]) - np.maximum(first_j1, arrays.first_j[nearby])
    line, covering = np.nonzero(n_shared_targets >= MIN_COVERED_SHARE * (stop_j1 - first_j1))

    failed_s = arrays.genotyper.failed_s
    circumstance_js = np.full((len(first_j1), len(failed_s)), text.PLAIN, np.int8)
    circumstance_js[arrays.carriers(line, nearby[covering])] = text.OVERLAPPED
    circumstance_js[:, failed_s] = text.FAILED
    return circumstance_js
