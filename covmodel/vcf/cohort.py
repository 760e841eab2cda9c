"""The cohort's VCF. One pass on the workers genotypes every record, counts who could be called, and compresses."""

import math
import shutil
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from covmodel.blocks.pool import Pool
from covmodel.core.arrays import spans
from covmodel.core.files import whole_file
from covmodel.data.evidence import EvidenceStore
from covmodel.data.genotypes import NO_CALL, Genotyper, Genotypes
from covmodel.io import bgzf
from covmodel.vcf import text
from covmodel.vcf.records import contig_lengths, find_records
from covmodel.vcf.spelling import Vocabulary

MIN_OVERLAP = 0.1  # of a record's targets. A sample with a PASS call over that many is not reference there.
TEXT_GENOTYPES = 100_000  # at a time


@dataclass(frozen=True)
class _Cohort:
    """What all tasks share. Axis j is the records, and n the PASS calls."""

    genotyper: Genotyper
    ploidy_rs: np.ndarray
    region_j: np.ndarray
    first_j: np.ndarray
    stop_j: np.ndarray
    founder_j: np.ndarray
    low_j: np.ndarray
    high_j: np.ndarray
    carriers_j: np.ndarray
    sample_n: np.ndarray
    known_j: np.ndarray | None

    def genotyped(self, batch: slice) -> np.ndarray:
        """A batch's records, then the founders of their sites that lie in other batches."""
        own = np.arange(batch.start, batch.stop)
        return np.r_[own, np.setdiff1d(self.founder_j[batch], own)]

    def samples_of(self, line: np.ndarray, record: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From pairs of a line and a record to pairs of that line and each carrier of the record."""
        low, high = self.low_j[record], self.high_j[record]
        return np.repeat(line, high - low), self.sample_n[spans(low, high)]


def write_vcf(
    pool: Pool,
    store: EvidenceStore,
    path: Path,
    *,
    calls: pd.DataFrame,
    sites: pd.DataFrame,
    samples: pd.DataFrame,
    targets: pd.DataFrame,
    genome: str | None,
    known_j: np.ndarray | None = None,
) -> np.ndarray:
    """Write the file and its index. Gives, for each site, the samples that have a genotype or a call there.

    `known_j` are the sites' frequencies, if they are not those among these samples.
    """
    lengths = contig_lengths(targets, genome)
    records, calls = find_records(calls, sites, targets, lengths)
    genotyper = Genotyper.open(store, samples["failed"].to_numpy())
    cohort = _Cohort(
        genotyper,
        store.baseline("ploidy_rs"),
        store.baseline("region_t")[records["first"].to_numpy()],
        **{f"{name}_j": records[name].to_numpy() for name in ("first", "stop", "founder", "low", "high", "carriers")},
        sample_n=pd.Index(samples["sample"]).get_indexer(pd.Index(calls["sample"])),
        known_j=None if known_j is None else known_j[pd.Index(sites["site"]).get_indexer(pd.Index(records["site"]))],
    )
    batches = genotyper.batches(cohort.first_j, cohort.stop_j) if len(records) else []
    extents = [(cohort.first_j[j], cohort.stop_j[j]) for j in map(cohort.genotyped, batches)]
    shared, fixed, carried = pool.share(cohort), list(text.fixed_columns(records)), text.call_columns(calls)
    inner_sums = genotyper.inner_sums(extents, partial(pool.submit, _chunk_sums, shared))
    parts = {}
    for batch, inner in zip(batches, inner_sums, strict=True):
        part = path.with_suffix(f".{batch.start}")
        words = _Words(fixed[batch], carried[cohort.low_j[batch.start] : cohort.high_j[batch.stop - 1]])
        parts[part] = pool.submit(_write_part, shared, batch, words, part, *inner)

    offsets, counts = [], [np.empty(0, np.int64)]
    with open(path, "wb") as file:
        bgzf.write_blocks(file, text.header(samples["sample"].tolist(), lengths, genome))
        for part, (offset_j, callable_j) in zip(parts, pool.gather(parts.values()), strict=True):
            offsets.append(offset_j + (file.tell() << bgzf.OFFSET_BITS))
            counts.append(callable_j)
            with open(part, "rb") as source:
                shutil.copyfileobj(source, file)
            part.unlink()
        offsets.append([file.tell() << bgzf.OFFSET_BITS])
        file.write(bgzf.END_OF_FILE)
    index_records(path, records, np.concatenate(offsets))
    return np.concatenate(counts)[pd.Index(records["id"]).get_indexer(pd.Index(sites["site"]))]


def index_records(path: Path, records: pd.DataFrame, offsets: np.ndarray) -> None:
    contig_j = np.array([text.contig_name(name) for name in records["contig"].tolist()], object)
    bgzf.write_index(path, contig_j, records["pos"].to_numpy(), records["end"].to_numpy(), offsets)


@dataclass(frozen=True)
class _Words:
    fixed: list[tuple[str, str]]
    calls: list[str]


def _chunk_sums(cohort: _Cohort, chunk: int) -> np.ndarray:
    return cohort.genotyper.chunk_sums(chunk)


def _write_part(
    cohort: _Cohort, batch: slice, words: _Words, path: Path, *inner_cs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Gives each record's virtual offset in the part, and the callable samples of its site."""
    genotyped, n_lines = cohort.genotyped(batch), len(words.fixed)
    found = cohort.genotyper.genotype(cohort.first_j[genotyped], cohort.stop_j[genotyped], *inner_cs, totals=False)
    callable_j = _count_callable(cohort, genotyped, found)[pd.Index(genotyped).get_indexer(cohort.founder_j[batch])]
    frequency_j = cohort.carriers_j[batch] / callable_j if cohort.known_j is None else cohort.known_j[batch]
    frequencies = frequency_j.round(4).tolist()
    fixed = [
        f"{before}{frequency:g}{after}" for (before, after), frequency in zip(words.fixed, frequencies, strict=True)
    ]

    # A line is a row of numbers that stand for words: those of `other_columns`, then the calls, then the fixed columns.
    word_js, n_others = _other_words(cohort, batch, found[:n_lines]).astype(np.int32), math.prod(text.OTHER_SHAPE)
    word_js[cohort.samples_of(np.arange(n_lines), genotyped[:n_lines])] = n_others + np.arange(len(words.calls))
    fixed_j = n_others + len(words.calls) + np.arange(n_lines)
    vocabulary = _other_columns() + Vocabulary.of([*words.calls, *fixed])

    offsets, step = [], max(1, TEXT_GENOTYPES // word_js.shape[1])
    with whole_file(path) as file:
        for low in range(0, n_lines, step):
            spelt = vocabulary.spell(fixed_j[low : low + step], word_js[low : low + step])
            offsets.append(bgzf.write_blocks(file, *spelt))
    return np.concatenate(offsets), callable_j


def _count_callable(cohort: _Cohort, genotyped: np.ndarray, found: Genotypes) -> np.ndarray:
    """Meant for those of the records that are founders. Carriers of any extent in the site count."""
    callable_js = found.cn_js != NO_CALL
    members = np.flatnonzero(np.isin(cohort.founder_j, genotyped))
    callable_js[cohort.samples_of(pd.Index(genotyped).get_indexer(cohort.founder_j[members]), members)] = True
    return np.array([np.count_nonzero(callable_s) for callable_s in callable_js])


def _other_words(cohort: _Cohort, batch: slice, found: Genotypes) -> np.ndarray:
    """For each line and sample, its place in `other_columns`."""
    _, n_ploidies, n_copies, n_qualities = text.OTHER_SHAPE
    first, stop = cohort.first_j[batch, None], cohort.stop_j[batch, None]
    near = np.flatnonzero((cohort.first_j < stop.max()) & (cohort.stop_j > first.min()))
    overlap = np.minimum(stop, cohort.stop_j[near]) - np.maximum(first, cohort.first_j[near])
    line, other = np.nonzero(overlap >= MIN_OVERLAP * (stop - first))
    baseline_js = cohort.ploidy_rs[cohort.region_j[batch]].astype(np.int8)
    carried = cohort.samples_of(line, near[other])
    baseline_js[carried] += text.OVERLAPPED * n_ploidies  # once, however often a pair is listed
    baseline_js[:, cohort.genotyper.failed_s] += text.FAILED * n_ploidies  # these have no PASS calls
    word_js = found.quality_js.astype(np.int16).clip(max=n_qualities - 1)
    word_js += (baseline_js * np.int16(n_copies) + found.cn_js - NO_CALL) * n_qualities
    return word_js


@cache
def _other_columns() -> Vocabulary:
    return Vocabulary.of(text.other_columns())
