"""The cohort's VCF, which the workers make in two rounds, a part at a time.

The first round genotypes every sample at every record, and so counts the samples that can be called at each site.
The sites' frequencies follow from those counts, and the calls' inheritance from the frequencies. The second round
writes the lines, which show both. A last task joins their bytes, and indexes them by the addresses that they return.
"""

import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from covmodel.blocks.courier import Courier
from covmodel.blocks.pool import Pool
from covmodel.core.arrays import changes, stretches
from covmodel.core.files import whole_file
from covmodel.core.log import get_logger
from covmodel.data.evidence import EvidenceStore
from covmodel.data.findings import Findings, people_of
from covmodel.data.genotypes import Genotyper
from covmodel.io import bgzf
from covmodel.io.arrow_text import positions
from covmodel.vcf import text
from covmodel.vcf.contigs import ContigLengths, contig_lengths, declared_contigs
from covmodel.vcf.header import header_bytes
from covmodel.vcf.index import RecordPlaces
from covmodel.vcf.lines import Lines, write_lines
from covmodel.vcf.parts import Part, RecordArrays, SavedPart, chunk_sums, genotype_part
from covmodel.vcf.records import find_records

logger = get_logger(__name__)

PARTS_NAME = "vcf-parts"  # of the folder for all that is only needed until the VCF is whole
TASK_GENOTYPES = 8_000_000  # by judgement: their lines take far longer to write than a task takes to start


@dataclass(frozen=True)
class GenotypedRecords:
    """What the first round leaves. Axis n is the PASS calls, in the order of their records."""

    records: pd.DataFrame  # as `find_records` gives them
    call_n: np.ndarray  # the position in the table of all calls
    record_n: np.ndarray
    sample_n: np.ndarray
    folder: Path
    parts: Sequence[Part]
    callable_per_site: np.ndarray  # how many samples have a genotype or a call there


@dataclass(frozen=True)
class _Whole:
    """What the VCF is joined from, and where it goes."""

    header: bytes
    part_files: list[Path]
    places: RecordPlaces
    path: Path


def genotype_records(
    pool: Pool,
    store: EvidenceStore,
    folder: Path,
    *,
    calls: pd.DataFrame,
    sites: pd.DataFrame,
    samples: pd.DataFrame,
    targets: pd.DataFrame,
    device: str = "cpu",
) -> GenotypedRecords:
    """Find the records, and have the workers save their genotypes in `folder`.

    The calls and sites must have their `first` and `stop` rows.
    """
    started = time.perf_counter()
    records, passing = find_records(calls.assign(call=np.arange(len(calls))), sites, targets)
    arrays = RecordArrays(
        genotyper=Genotyper.open(store, samples["failed"].to_numpy(), device),
        ploidy_rs=store.baseline("ploidy_rs"),
        region_j=store.baseline("region_t")[records["first"].to_numpy()],
        first_j=records["first"].to_numpy(),
        stop_j=records["stop"].to_numpy(),
        founder_j=records["founder"].to_numpy(),
        low_j=records["low"].to_numpy(),
        high_j=records["high"].to_numpy(),
        sample_n=positions(passing["sample"], samples["sample"]),
        person_s=people_of(samples),
    )
    batches = [] if records.empty else arrays.genotyper.batches(arrays.first_j, arrays.stop_j)
    parts_folder = folder / PARTS_NAME
    parts_folder.mkdir()
    parts = [SavedPart(records=batch, genotypes_file=parts_folder / f"{batch.start}.npy") for batch in batches]
    callable_j = _genotype_parts(Courier(pool, parts_folder), arrays, parts)
    callable_per_site = np.zeros(len(sites), np.int64)
    callable_per_site[records["site_row"].to_numpy()] = callable_j  # the records of a site all have its count
    logger.info("Genotyped %d records in %.1f s", len(records), time.perf_counter() - started)
    return GenotypedRecords(
        records=records,
        call_n=passing["call"].to_numpy(),
        record_n=passing["record"].to_numpy(),
        sample_n=arrays.sample_n,
        folder=parts_folder,
        parts=parts,
        callable_per_site=callable_per_site,
    )


def _genotype_parts(courier: Courier, arrays: RecordArrays, parts: list[SavedPart]) -> np.ndarray:
    """Have the workers genotype the parts, and return each record's number of callable samples."""
    pool = courier.pool
    shared = courier.share(arrays)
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
    names = findings.samples["sample"].tolist()
    courier = Courier(pool, genotyped.folder)
    part_files = []
    addresses = []
    for lines in _cut_into_tasks(genotyped, findings.calls, len(names), lengths):
        addresses.append(courier.submit(write_lines, lines))
        part_files.append(lines.path)

    places = RecordPlaces.of(records)
    header = header_bytes(names, declared_contigs(lengths, places.contigs), genome)
    whole = _Whole(header=header, part_files=part_files, places=places, path=findings.vcf_file)
    courier.submit(_join, whole, *addresses).result()
    # The parts go only now, because Dask may run a task again until its result has been fetched.
    pool.submit(shutil.rmtree, genotyped.folder, ignore_errors=True).result()
    seconds = time.perf_counter() - started
    logger.info("Wrote a VCF of %d records and %d samples in %.1f s", len(records), len(names), seconds)


def _cut_into_tasks(
    genotyped: GenotypedRecords, calls: pd.DataFrame, n_samples: int, lengths: ContigLengths
) -> Iterator[Lines]:
    """Yield what a worker needs to write the lines of some adjacent parts."""
    low_j = genotyped.records["low"].to_numpy()
    high_j = genotyped.records["high"].to_numpy()
    # A record has the columns of its first call, and the calls have gained some since they were genotyped.
    gained = calls.filter(["frequency", "inheritance", "caution"]).iloc[genotyped.call_n[low_j]].reset_index(drop=True)
    records = genotyped.records.assign(**dict(gained)).filter(text.RECORD_COLUMNS)
    passing = calls.filter(text.CALL_COLUMNS).iloc[genotyped.call_n]
    first_records = np.array([part.records.start for part in genotyped.parts], np.int64)
    for low, high in zip(*stretches(changes(first_records * n_samples // TASK_GENOTYPES)), strict=True):
        parts = genotyped.parts[low:high]
        own = slice(parts[0].records.start, parts[-1].records.stop)
        own_calls = slice(low_j[own.start], high_j[own.stop - 1])
        yield Lines(
            records=records.iloc[own],
            calls=passing.iloc[own_calls],
            line_n=genotyped.record_n[own_calls] - own.start,
            sample_n=genotyped.sample_n[own_calls],
            lengths=lengths,
            parts=parts,
            path=genotyped.folder / f"{own.start}.gz",
        )


def _join(whole: _Whole, *addresses: np.ndarray) -> None:
    """Write the VCF and its index, given the addresses of the lines within each part's file."""
    moved = []
    with whole_file(whole.path) as file:
        bgzf.write_blocks(file, whole.header)
        for part_file, address_j in zip(whole.part_files, addresses, strict=True):
            moved.append(bgzf.next_address(file) + address_j)
            with open(part_file, "rb") as source:
                shutil.copyfileobj(source, file)
        moved.append(np.array([bgzf.next_address(file)]))
        file.write(bgzf.END_OF_FILE)
    whole.places.write_index(whole.path, np.concatenate(moved))
