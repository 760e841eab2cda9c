"""The task that genotypes one part of the cohort's VCF, which is some adjacent records.

Axis j is records, and n is PASS calls. A cohort has few distinct columns and uses each very often, so a genotype is
kept as the position of its column in `text.noncarrier_columns`. These wait in a file until the lines are written.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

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
    person_s: np.ndarray

    @cached_property
    def carried(self) -> np.ndarray:
        """The records that have a carrier. In one batch of a merged result, most have none."""
        return np.flatnonzero(self.high_j > self.low_j)

    def to_genotype(self, records: slice) -> np.ndarray:
        """Return a part's own records, followed by those founders of their sites that lie in other parts."""
        founders = self.founder_j[records]
        elsewhere = founders[(founders < records.start) | (founders >= records.stop)]
        return np.concatenate([np.arange(records.start, records.stop), np.unique(elsewhere)])

    def carriers(self, line: np.ndarray, record: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Turn pairs of a line and a record into pairs of that line and each sample that carries the record."""
        low = self.low_j[record]
        high = self.high_j[record]
        return np.repeat(line, high - low), self.sample_n[spans(low, high)]


class Part(Protocol):
    """Some adjacent records that have been genotyped."""

    @property
    def records(self) -> slice:
        """Their positions among all records."""

    def read(self) -> np.ndarray:
        """Return what `noncarrier_positions` gave for them, in all samples."""


@dataclass(frozen=True)
class SavedPart:
    """The `Part` of a run, whose genotypes lie in one file."""

    records: slice
    genotypes_file: Path

    def read(self) -> np.ndarray:
        """Return the saved genotypes."""
        return np.load(self.genotypes_file)


def chunk_sums(arrays: RecordArrays, chunk: int) -> np.ndarray:
    """Return the sums over one chunk of the evidence, which all records that span the chunk share."""
    return arrays.genotyper.chunk_sums(chunk)


def genotype_part(arrays: RecordArrays, part: SavedPart, *inner_sums: np.ndarray) -> np.ndarray:
    """Save a part's genotypes, and return for each of its records how many samples could be called at its site."""
    genotyped = arrays.to_genotype(part.records)
    first_j = arrays.first_j[genotyped]
    stop_j = arrays.stop_j[genotyped]
    genotypes = arrays.genotyper.genotype(first_j, stop_j, *inner_sums, totals=False)

    callable_j = _count_callable(arrays, part.records, genotyped, genotypes)
    with whole_file(part.genotypes_file) as file:
        np.save(file, noncarrier_positions(arrays, part.records, genotypes[: len(callable_j)]))
    return callable_j


def _count_callable(arrays: RecordArrays, records: slice, genotyped: np.ndarray, genotypes: Genotypes) -> np.ndarray:
    """Count, for each record, the people who have a genotype at its founder or a call anywhere in its site."""
    order = np.argsort(genotyped)

    def founder_lines(some_records: slice | np.ndarray) -> np.ndarray:
        return order[np.searchsorted(genotyped, arrays.founder_j[some_records], sorter=order)]

    is_callable_js = genotypes.cn_js != NO_CALL
    members = np.flatnonzero(np.isin(arrays.founder_j, genotyped))
    is_callable_js[arrays.carriers(founder_lines(members), members)] = True
    for repeat in np.flatnonzero(arrays.person_s != np.arange(len(arrays.person_s))):
        is_callable_js[:, arrays.person_s[repeat]] |= is_callable_js[:, repeat]
        is_callable_js[:, repeat] = False
    # NumPy counts bits much faster than it adds booleans along an axis.
    callable_j = np.bitwise_count(np.packbits(is_callable_js, axis=1)).sum(axis=1, dtype=np.int64)
    return callable_j[founder_lines(records)]


def noncarrier_positions(arrays: RecordArrays, records: slice | np.ndarray, genotypes: Genotypes) -> np.ndarray:
    """Return, for each of some records and each sample, the position of its column unless it carries the record."""
    failed_s = arrays.genotyper.failed_s
    region_j = arrays.region_j[records]
    position_js = text.genotype_offsets(genotypes.cn_js, genotypes.quality_js)
    # Few cells are in a no-call or overlapped, so those are set apart. A failure counts first, and then an overlap.
    line, sample = _overlapped_cells(arrays, records)
    line = line[~failed_s[sample]]
    sample = sample[~failed_s[sample]]
    ploidy_n = arrays.ploidy_rs[region_j[line], sample]
    overlapped_n = text.first_positions(text.OVERLAPPED, ploidy_n) + position_js[line, sample]

    position_js += text.first_positions(np.where(failed_s, text.FAILED, text.PLAIN), arrays.ploidy_rs)[region_j]
    _mark_no_calls(arrays, records, genotypes.cn_js, position_js)
    position_js[line, sample] = overlapped_n
    return position_js


def _mark_no_calls(
    arrays: RecordArrays, records: slice | np.ndarray, cn_js: np.ndarray, position_js: np.ndarray
) -> None:
    """Give each missing genotype that lies in a no-call the column of its reason, unless its sample failed."""
    first_j = arrays.first_j[records]
    stop_j = arrays.stop_j[records]
    no_calls = arrays.genotyper.store.no_calls
    near = no_calls[(no_calls.first < stop_j.max()) & (no_calls.stop > first_j.min())]
    reason_js = reasons_of_intervals(near, first_j, stop_j, np.arange(cn_js.shape[1]))
    touched = np.flatnonzero(reason_js.any(axis=1))
    row, sample = np.nonzero((reason_js[touched] > 0) & (cn_js[touched] == NO_CALL) & ~arrays.genotyper.failed_s)
    line = touched[row]
    ploidy_n = arrays.ploidy_rs[arrays.region_j[records][line], sample]
    position_js[line, sample] = text.no_call_positions(reason_js[line, sample], ploidy_n)


def _overlapped_cells(arrays: RecordArrays, records: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs of a line and a sample that has a PASS call over enough of that line's targets."""
    first_j = arrays.first_j[records]
    stop_j = arrays.stop_j[records]
    carried = arrays.carried
    nearby = carried[(arrays.first_j[carried] < stop_j.max()) & (arrays.stop_j[carried] > first_j.min())]
    line, other = _touching_pairs(first_j, stop_j, arrays.first_j[nearby], arrays.stop_j[nearby])
    other = nearby[other]
    n_shared_targets = np.minimum(stop_j[line], arrays.stop_j[other]) - np.maximum(first_j[line], arrays.first_j[other])
    covers = n_shared_targets >= MIN_COVERED_SHARE * (stop_j - first_j)[line]
    return arrays.carriers(line[covers], other[covers])


def _touching_pairs(
    first_j: np.ndarray, stop_j: np.ndarray, first_i: np.ndarray, stop_i: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs of j and i whose ranges share a row."""
    touches_ji = (first_j[:, None] < stop_i) & (stop_j[:, None] > first_i)
    return np.divmod(np.flatnonzero(touches_ji), len(first_i))
