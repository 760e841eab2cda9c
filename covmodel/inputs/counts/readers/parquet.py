"""A Parquet file with the columns of a count matrix."""

import os
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq

from covmodel.data.provenance import Provenance
from covmodel.errors import InputError
from covmodel.inputs.columns import Columns, find_columns
from covmodel.inputs.counts.binary_files import checksum_of, refusing_damage, starts_with
from covmodel.inputs.counts.matrix import Matrix, ReadJob, settle_targets
from covmodel.inputs.counts.numeric_rows import Rows, rows_at_a_time, spool_rows
from covmodel.inputs.counts.regular_columns import drop_regular_columns
from covmodel.inputs.targets import Source
from covmodel.io.named_path import name_of
from covmodel.io.text import FilePath

# Each column has a buffer of its own, so it is small. Without one, Arrow reads a column's whole row group at once.
COLUMN_BUFFER_BYTES = 2**14
_FAULTS = (pa.ArrowException, OSError)


def is_parquet(path: FilePath) -> bool:
    """Tell whether a file has Parquet's signature."""
    return starts_with(path, b"PAR1")


def read_parquet(path: FilePath, job: ReadJob) -> Matrix:
    """Read a Parquet file, whose columns are found by name."""
    source = Source(name_of(path), unit="row")
    with refusing_damage(path, "Parquet", _FAULTS):
        file = pq.ParquetFile(
            os.fspath(path), buffer_size=COLUMN_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
        )
    with file:
        columns = find_columns(file.schema_arrow.names, source.name)
        try:
            matrix = spool_rows(
                _pieces(file, path, columns),
                job,
                source=source,
                columns=columns,
                samples=columns.sample_names,
                n_rows=file.metadata.num_rows,
                first_row=1,
            )
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid) as error:
            raise InputError(f"{source.name}: a column holds neither numbers nor text ({error}). Remove it.") from None
    provenance = Provenance(checksums={source.name: checksum_of(path)}, notes=tuple(columns.notes()))
    matrix = drop_regular_columns(replace(matrix, provenance=provenance))
    return settle_targets(matrix)


def _pieces(file: pq.ParquetFile, path: FilePath, columns: Columns) -> Iterator[Rows]:
    with refusing_damage(path, "Parquet", _FAULTS):
        for piece in file.iter_batches(rows_at_a_time(len(columns.names)), use_threads=False):
            roles = {role: piece.column(index) for role, index in columns.roles.items()}
            yield Rows(roles=roles, counts=pa.Table.from_batches([piece]).select(columns.samples))
