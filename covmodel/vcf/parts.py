"""The task that writes one part of the cohort's VCF. It genotypes some adjacent records, and compresses their lines.

Axis j is records, and n is PASS calls. A cohort has few distinct columns and uses each very often, so a line is
built as a row of positions in a list of words, which Arrow turns into text.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from covmodel.core.arrays import spans
from covmodel.core.files import whole_file
from covmodel.data.genotypes import NO_CALL, Genotyper, Genotypes
from covmodel.data.no_call_lookup import reasons_of_intervals
from covmodel.io import bgzf
from covmodel.vcf import text

# A sample whose PASS call covers this share of another record's targets is not reference there. By judgement.
MIN_COVERED_SHARE = 0.1
TEXT_GENOTYPES = 100_000  # are turned into text at a time; about a megabyte, which stays in the CPU's cache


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
    carriers_j: np.ndarray
    known_frequency_j: np.ndarray | None  # from a saved model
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
    """Some adjacent records, the text that the driver has made for them, and the file to write them to."""

    records: slice
    fixed_columns: list[text.FixedColumns]
    carrier_columns: list[str]
    path: Path


def chunk_sums(arrays: RecordArrays, chunk: int) -> np.ndarray:
    """Return the sums over one chunk of the evidence, which all records that span the chunk share."""
    return arrays.genotyper.chunk_sums(chunk)


def write_part(arrays: RecordArrays, part: Part, *inner_sums: np.ndarray) -> np.ndarray:
    """Write a part's lines, and return for each of its records how many samples could be called at its site."""
    genotyped = arrays.to_genotype(part.records)
    first_j = arrays.first_j[genotyped]
    stop_j = arrays.stop_j[genotyped]
    genotypes = arrays.genotyper.genotype(first_j, stop_j, *inner_sums, totals=False)

    callable_j = _count_callable(arrays, part.records, genotyped, genotypes)
    if arrays.known_frequency_j is None:
        frequency_j = arrays.carriers_j[part.records] / callable_j
    else:
        frequency_j = arrays.known_frequency_j[part.records]

    words, word_js = _lay_out_lines(arrays, part, genotypes[: len(callable_j)], frequency_j)
    n_lines = max(1, TEXT_GENOTYPES // word_js.shape[1])
    with whole_file(part.path) as file:
        for low in range(0, len(word_js), n_lines):
            bgzf.write_blocks(file, _join(words, word_js[low : low + n_lines].ravel()))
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


def _lay_out_lines(
    arrays: RecordArrays, part: Part, genotypes: Genotypes, frequency_j: np.ndarray
) -> tuple[pa.Array, np.ndarray]:
    """Return the words, and each line as positions in them: its fixed columns, each sample's column, and its end."""
    frequencies = frequency_j.round(4).tolist()
    fixed = [columns.with_frequency(value) for columns, value in zip(part.fixed_columns, frequencies, strict=True)]
    own_words = pa.array([*part.carrier_columns, *fixed, "\n"], pa.large_string())
    words = pa.concat_arrays([_noncarrier_words(), own_words])
    first_carrier_word = len(_noncarrier_words())
    first_fixed_word = first_carrier_word + len(part.carrier_columns)

    n_lines, n_samples = genotypes.cn_js.shape
    line_j = np.arange(n_lines)
    word_js = np.empty((n_lines, 1 + n_samples + 1), np.int32)
    word_js[:, 0] = first_fixed_word + line_j
    word_js[:, 1:-1] = _noncarrier_positions(arrays, part.records, genotypes)
    line_n, sample_n = arrays.carriers(line_j, part.records.start + line_j)
    word_js[line_n, 1 + sample_n] = np.arange(first_carrier_word, first_fixed_word)
    word_js[:, -1] = len(words) - 1
    return words, word_js


def _noncarrier_positions(arrays: RecordArrays, records: slice, genotypes: Genotypes) -> np.ndarray:
    """Return, for each of some records and each sample, the word that it has unless it carries the record."""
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


@cache
def _noncarrier_words() -> pa.Array:
    return pa.array(text.noncarrier_columns(), pa.large_string())


def _join(words: pa.Array, positions: np.ndarray) -> pa.Buffer:
    """Return the words at some positions, end to end, which is how Arrow stores an array of text."""
    _, offsets, letters = words.take(positions).buffers()
    n_bytes = np.frombuffer(offsets, np.int64)[len(positions)]
    return letters.slice(0, n_bytes)
