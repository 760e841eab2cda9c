"""The cohort's VCF. The workers each write a part of it, and the driver joins the parts and indexes the whole."""

import shutil
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from covmodel.blocks.pool import Pool
from covmodel.core.log import get_logger
from covmodel.data.evidence import EvidenceStore
from covmodel.data.genotypes import Genotyper
from covmodel.io import bgzf
from covmodel.vcf import text
from covmodel.vcf.header import contig_lengths, header_bytes
from covmodel.vcf.parts import Part, RecordArrays, chunk_sums, write_part
from covmodel.vcf.records import find_records, last_position

logger = get_logger(__name__)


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
    """Write the VCF and its index, and return for each site how many samples have a genotype or a call there.

    The sites' frequencies in a run's findings come from those counts, so this writer takes the tables one by one.
    The calls and sites must have their `first` and `stop` rows. `known_j` holds the sites' frequencies if they come
    from a saved model, and not from these samples.
    """
    started = time.perf_counter()
    lengths = contig_lengths(targets, genome)
    records, passing = find_records(calls, sites, targets, lengths)
    arrays = RecordArrays(
        genotyper=Genotyper.open(store, samples["failed"].to_numpy()),
        ploidy_rs=store.baseline("ploidy_rs"),
        region_j=store.baseline("region_t")[records["first"].to_numpy()],
        first_j=records["first"].to_numpy(),
        stop_j=records["stop"].to_numpy(),
        founder_j=records["founder"].to_numpy(),
        low_j=records["low"].to_numpy(),
        high_j=records["high"].to_numpy(),
        carriers_j=records["carriers"].to_numpy(),
        known_frequency_j=None if known_j is None else known_j[_positions(records["site"], sites["site"])],
        sample_n=_positions(passing["sample"], samples["sample"]),
    )
    parts = _cut_into_parts(arrays, records, passing, path)
    header = header_bytes(samples["sample"].tolist(), lengths, genome)
    callable_j = _write_and_join(pool, arrays, parts, header, path)
    bgzf.index_vcf(path, last_position(records))
    seconds = time.perf_counter() - started
    logger.info("Wrote a VCF of %d records and %d samples in %.1f s", len(records), len(samples), seconds)
    # A site's founder has the site's name for its ID.
    return callable_j[_positions(sites["site"], records["id"])]


def _positions(names: pd.Series, among: pd.Series) -> np.ndarray:
    return pd.Index(among).get_indexer(pd.Index(names))


def _cut_into_parts(arrays: RecordArrays, records: pd.DataFrame, passing: pd.DataFrame, path: Path) -> list[Part]:
    """Return parts that are each small enough to genotype at once. Their files will lie beside `path`."""
    if records.empty:
        return []
    fixed_columns = text.fixed_columns(records)
    carrier_columns = text.carrier_columns(passing)
    parts = []
    for own_records in arrays.genotyper.batches(arrays.first_j, arrays.stop_j):
        own_calls = slice(arrays.low_j[own_records.start], arrays.high_j[own_records.stop - 1])
        part = Part(
            records=own_records,
            fixed_columns=fixed_columns[own_records],
            carrier_columns=carrier_columns[own_calls],
            path=path.with_suffix(f".{own_records.start}"),
        )
        parts.append(part)
    return parts


def _write_and_join(pool: Pool, arrays: RecordArrays, parts: list[Part], header: bytes, path: Path) -> np.ndarray:
    """Have the workers write the parts, join them in `path`, and return each record's number of callable samples."""
    shared = pool.share(arrays)
    extents = []
    for part in parts:
        genotyped = arrays.to_genotype(part.records)
        extents.append((arrays.first_j[genotyped], arrays.stop_j[genotyped]))
    inner_sums = arrays.genotyper.inner_sums(extents, partial(pool.submit, chunk_sums, shared))
    tasks = [pool.submit(write_part, shared, part, *sums) for part, sums in zip(parts, inner_sums, strict=True)]

    counts = [np.empty(0, np.int64)]
    with open(path, "wb") as file:
        bgzf.write_blocks(file, header)
        for part, callable_j in zip(parts, pool.gather(tasks), strict=True):
            counts.append(callable_j)
            with open(part.path, "rb") as source:
                shutil.copyfileobj(source, file)
            part.path.unlink()
        file.write(bgzf.END_OF_FILE)
    return np.concatenate(counts)
