"""Counts that are numbers already: Parquet, GATK's HDF5, a DataFrame or an array."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from covmodel.blocks.store import CHUNK_CELLS
from covmodel.data.provenance import Provenance
from covmodel.errors import InputError
from covmodel.inputs.columns import Columns, check_sample_names, find_columns
from covmodel.inputs.counts.formats import GATK
from covmodel.inputs.counts.matrix import Job, Matrix, describe_count, drop_annotations, finish
from covmodel.inputs.counts.spool import Spool
from covmodel.inputs.targets import Source, check_target_count, parse_targets, sort_targets
from covmodel.inputs.values import Cells, as_counts, checked_counts
from covmodel.io.text import FilePath

BATCH_CELLS = 16 * CHUNK_CELLS
Batch = tuple[Mapping[str, Cells], pa.Table | np.ndarray]  # the cells of each role, and the counts


def read_parquet(path: FilePath, job: Job) -> Matrix:
    source = Source(os.fspath(path), "row")
    with _readable(source, "Parquet", pa.ArrowException, OSError):
        file = pq.ParquetFile(path, buffer_size=2**14, pre_buffer=False, page_checksum_verification=True)
    with file:
        columns = find_columns(file.schema_arrow.names, source.name)
        samples = [columns.names[index] for index in columns.samples]

        def batches() -> Iterator[Batch]:
            with _readable(source, "Parquet", pa.ArrowException, OSError):
                for batch in file.iter_batches(max(1, BATCH_CELLS // len(columns.names)), use_threads=False):
                    roles = {role: batch.column(index) for role, index in columns.roles.items()}
                    yield roles, pa.Table.from_batches([batch]).select(columns.samples)

        try:
            matrix = _read(batches(), file.metadata.num_rows, columns, samples, source, job, first_row=1)
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid) as error:
            raise InputError(f"{source.name}: a column holds neither numbers nor text ({error}). Remove it.") from None
    matrix = replace(matrix, provenance=Provenance(_checksum(path), tuple(columns.notes())))
    return finish(drop_annotations(matrix))


def read_hdf5(path: FilePath, job: Job) -> Matrix:
    import h5py

    source = Source(os.fspath(path), "interval")
    faults = OSError, LookupError, ValueError, TypeError, RuntimeError
    # Locks fail on many shared file systems, and a reader needs none.
    with _readable(source, "CollectReadCounts HDF5", *faults), h5py.File(path, "r", locking=False) as file:
        check_target_count(file["counts/values"].size, source)
        (sample,), (counts_t,) = file["sample_metadata/sample_name"].asstr("utf-8")[:], file["counts/values"][:]
        contigs = pa.array(file["intervals/indexed_contig_names"].asstr("utf-8")[:], pa.string())
        index, start, end = file["intervals/transposed_index_start_end"][:].reshape(3, len(counts_t))
        roles = {
            "contig": contigs.take(pa.array(index).cast(pa.int64())),
            "start": pa.array(start),
            "end": pa.array(end),
        }
    columns = Columns(list(roles), {role: index for index, role in enumerate(roles)}, [], zero_based=False)
    matrix = _read([(roles, counts_t[:, None])], len(counts_t), columns, [sample], source, job, first_row=1)
    return finish(replace(matrix, provenance=Provenance(_checksum(path), counted_by=GATK)))


def read_frame(frame: pd.DataFrame, job: Job) -> Matrix:
    source = Source("The DataFrame", "row")
    columns = find_columns(list(map(str, frame.columns)), source.name)
    samples = [columns.names[index] for index in columns.samples]
    batches = _batches(frame, columns, len(samples), lambda rows: _to_arrow(frame.iloc[rows, columns.samples]))
    return finish(drop_annotations(_read(batches, len(frame), columns, samples, source, job).noting(*columns.notes())))


def read_array(counts_ts: np.ndarray, targets: pd.DataFrame, samples: list[str], job: Job) -> Matrix:
    if counts_ts.shape != (len(targets), len(samples)):
        raise InputError(
            f"The array has shape {counts_ts.shape}, but there are {len(targets):,} targets and {len(samples):,} "
            "samples. Give a row for each target and a column for each sample."
        )

    def counts(rows: slice) -> pa.Table | np.ndarray:
        block = counts_ts[rows]
        if block.dtype.kind not in "iuf":
            return _to_arrow(pd.DataFrame(block))
        return np.ma.filled(block.astype(float), np.nan) if np.ma.is_masked(block) else np.asarray(block)

    columns = find_columns(list(map(str, targets.columns)), "The targets")
    batches = _batches(targets, columns, len(samples), counts)
    return finish(_read(batches, len(targets), columns, samples, Source("The array", "row"), job))


def _read(
    batches: Iterable[Batch],
    n_rows: int,
    columns: Columns,
    samples: list[str],
    source: Source,
    job: Job,
    first_row: int = 0,  # as messages count
) -> Matrix:
    check_sample_names(samples, source.name, {})
    check_target_count(n_rows, source)
    spool, parts, done = Spool(job.spool, len(samples)), [], 0
    for roles, counts in batches:
        lines = np.arange(done, done := done + len(counts)) + first_row
        parts.append(parse_targets(roles, lines, columns, source))
        check = checked_counts if isinstance(counts, np.ndarray) else as_counts
        spool.write(lines, check(counts, describe_count(source, lines, samples)))
        job.progress(done / max(n_rows, 1))
    targets = sort_targets(parts, source)
    return Matrix(source, targets, samples, spool, targets["line"].to_numpy(), Provenance())


def _batches(
    targets: pd.DataFrame, columns: Columns, n_samples: int, counts: Callable[[slice], pa.Table | np.ndarray]
) -> Iterator[Batch]:
    step = max(1, BATCH_CELLS // n_samples)
    for low in range(0, len(targets), step):
        rows = slice(low, low + step)
        cells = _to_arrow(targets.iloc[rows, list(columns.roles.values())])
        yield dict(zip(columns.roles, cells.columns, strict=True)), counts(rows)


def _to_arrow(frame: pd.DataFrame) -> pa.Table:
    """Columns that are not numbers go through text, and so meet the same checks as a file's cells."""
    arrays = [
        pa.array(column if column.dtype.kind in "iuf" else column.astype("string")) for _, column in frame.items()
    ]
    return pa.table(arrays, names=list(map(str, frame.columns)))


@contextmanager
def _readable(source: Source, kind: str, *faults: type[Exception]) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except faults as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{source.name}: this is not a whole {kind} file ({cause}). Copy or make it again.") from None


def _checksum(path: FilePath) -> dict[str, str]:
    with open(path, "rb") as file:
        return {os.fspath(path): hashlib.file_digest(file, "sha256").hexdigest()}
