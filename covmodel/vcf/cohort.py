"""The cohort's VCF, which the workers make in two rounds, a part at a time.

The first round genotypes every sample at every record, and so counts the samples that can be called at each site.
The sites' frequencies follow from those counts, and the calls' inheritance from the frequencies. The second round
writes the lines, which show both. The driver then joins the parts and indexes the whole.
"""

import shutil
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from covmodel.blocks.pool import Pool
from covmodel.core.log import get_logger
from covmodel.data.evidence import EvidenceStore
from covmodel.data.findings import Findings
from covmodel.data.genotypes import Genotyper
from covmodel.io import bgzf
from covmodel.vcf import text
from covmodel.vcf.contigs import ContigLengths, contig_lengths, declared_contigs
from covmodel.vcf.header import header_bytes
from covmodel.vcf.lines import Lines, write_lines
from covmodel.vcf.parts import Part, RecordArrays, chunk_sums, genotype_part
from covmodel.vcf.records import find_records, last_position

logger = get_logger(__name__)


@dataclass(frozen=True)
class GenotypedRecords:
    """What the first round leaves. Axis n is the PASS calls, in the order of their records."""

    records: pd.DataFrame  # as `find_records` gives them
    call_n: np.ndarray  # the position in the table of all calls
    record_n: np.ndarray
    sample_n: np.ndarray
    parts: list[Part]
    callable_per_site: np.ndarray  # how many samples have a genotype or a call there


def genotype_records(
    pool: Pool,
    store: EvidenceStore,
    folder: Path,
    *,
    calls: pd.DataFrame,
    sites: pd.DataFrame,
    samples: pd.DataFrame,
    targets: pd.DataFrame,
) -> GenotypedRecords:
    """Find the records, and have the workers save their genotypes in `folder`.

    The calls and sites must have their `first` and `stop` rows.
    """
    started = time.perf_counter()
    records, passing = find_records(calls.assign(call=np.arange(len(calls))), sites, targets)
    arrays = RecordArrays(
        genotyper=Genotyper.open(store, samples["failed"].to_numpy()),
        ploidy_rs=store.baseline("ploidy_rs"),
        region_j=store.baseline("region_t")[records["first"].to_numpy()],
        first_j=records["first"].to_numpy(),
        stop_j=records["stop"].to_numpy(),
        founder_j=records["founder"].to_numpy(),
        low_j=records["low"].to_numpy(),
        high_j=records["high"].to_numpy(),
        sample_n=_positions(passing["sample"], samples["sample"]),
    )
    batches = [] if records.empty else arrays.genotyper.batches(arrays.first_j, arrays.stop_j)
    parts = [Part(records=batch, genotypes_file=folder / f"genotypes.{batch.start}.npy") for batch in batches]
    callable_j = _genotype_parts(pool, arrays, parts)
    logger.info("Genotyped %d records in %.1f s", len(records), time.perf_counter() - started)
    return GenotypedRecords(
        records=records,
        call_n=passing["call"].to_numpy(),
        record_n=passing["record"].to_numpy(),
        sample_n=arrays.sample_n,
        parts=parts,
        # A site's founder has the site's name for its ID.
        callable_per_site=callable_j[_positions(sites["site"], records["id"])],
    )


def _positions(names: pd.Series, among: pd.Series) -> np.ndarray:
    return pd.Index(among).get_indexer(pd.Index(names))


def _genotype_parts(pool: Pool, arrays: RecordArrays, parts: list[Part]) -> np.ndarray:
    """Have the workers genotype the parts, and return each record's number of callable samples."""
    shared = pool.share(arrays)
    extents = []
    for part in parts:
        genotyped = arrays.to_genotype(part.records)
        extents.append((arrays.first_j[genotyped], arrays.stop_j[genotyped]))
    inner_sums = arrays.genotyper.inner_sums(extents, partial(pool.submit, chunk_sums, shared))
    tasks = [pool.submit(genotype_part, shared, part, *sums) for part, sums in zip(parts, inner_sums, strict=True)]
    return np.concatenate([np.empty(0, np.int64), *pool.gather(tasks)])


def write_vcf(
    pool: Pool,
    genotyped: GenotypedRecords,
    findings: Findings,
    *,
    genome: str | None,
    aligned_lengths: Mapping[str, int],
) -> None:
    """Write the findings' VCF and its index, and remove the saved genotypes.

    The findings must have the calls that were genotyped, in the same order.
    """
    started = time.perf_counter()
    records = genotyped.records
    lengths = contig_lengths(findings.targets, genome, aligned_lengths)
    tasks = []
    part_files = []
    for lines in _lines_of_parts(genotyped, findings.calls, lengths):
        tasks.append(pool.submit(write_lines, lines))
        part_files.append(lines.path)
    pool.gather(tasks)
    for part in genotyped.parts:
        part.genotypes_file.unlink()

    names = findings.samples["sample"].tolist()
    header = header_bytes(names, declared_contigs(lengths, records["contig"].unique()), genome)
    _join(header, part_files, findings.vcf_file)
    bgzf.index_vcf(findings.vcf_file, last_position(records))
    seconds = time.perf_counter() - started
    logger.info("Wrote a VCF of %d records and %d samples in %.1f s", len(records), len(names), seconds)


def _lines_of_parts(genotyped: GenotypedRecords, calls: pd.DataFrame, lengths: ContigLengths) -> Iterator[Lines]:
    """Yield what a worker needs to write each part. Its file will lie beside its genotypes."""
    low_j = genotyped.records["low"].to_numpy()
    high_j = genotyped.records["high"].to_numpy()
    passing = calls.iloc[genotyped.call_n]
    # A record has the columns of its first call, and the calls have gained some since they were genotyped.
    gained = passing.iloc[low_j].filter(["frequency", "inheritance"]).reset_index(drop=True)
    fixed_columns = text.fixed_columns(genotyped.records.assign(**dict(gained)), lengths)
    carrier_columns = text.carrier_columns(passing)
    for part in genotyped.parts:
        own_calls = slice(low_j[part.records.start], high_j[part.records.stop - 1])
        yield Lines(
            genotypes_file=part.genotypes_file,
            fixed_columns=fixed_columns[part.records],
            carrier_columns=carrier_columns[own_calls],
            line_n=genotyped.record_n[own_calls] - part.records.start,
            sample_n=genotyped.sample_n[own_calls],
            path=part.genotypes_file.with_suffix(".gz"),
        )


def _join(header: bytes, part_files: list[Path], path: Path) -> None:
    """Write the header to `path`, and move the parts there after it."""
    with open(path, "wb") as file:
        bgzf.write_blocks(file, header)
        for part_file in part_files:
            with open(part_file, "rb") as source:
                shutil.copyfileobj(source, file)
            part_file.unlink()
        file.write(bgzf.END_OF_FILE)
