"""The files of GATK's CollectReadCounts, as TSV or HDF5, and of its DepthOfCoverage."""

from dataclasses import replace
from itertools import islice

import pyarrow as pa

from covmodel.data.provenance import Provenance
from covmodel.errors import InputError
from covmodel.inputs.columns import COORDINATES, Columns, column_key, has_coordinate_columns, sample_columns
from covmodel.inputs.counts.binary_files import checksum_of, refusing_damage, starts_with
from covmodel.inputs.counts.matrix import Matrix, ReadJob, settle_targets
from covmodel.inputs.counts.numeric_rows import Rows, spool_rows
from covmodel.inputs.counts.text_rows import FirstRow, Layout, at_first_row, named_columns, read_rows, sample_of_file
from covmodel.inputs.target_parsing import check_target_count
from covmodel.inputs.targets import Source
from covmodel.io.fields import split_line
from covmodel.io.named_path import name_of
from covmodel.io.table import Table
from covmodel.io.text import FilePath

COLLECT_READ_COUNTS = "GATK CollectReadCounts"
DEPTH_OF_COVERAGE = "GATK DepthOfCoverage"
_MEAN_DEPTH_SUFFIX = "_mean_cvg"
_HDF5_FAULTS = (OSError, LookupError, ValueError, TypeError, RuntimeError)


def is_count_table(first_row: FirstRow) -> bool:
    """Tell whether a header has coordinates and a single column of values, which is called COUNT."""
    names = first_row.cells
    if not first_row.is_header or not has_coordinate_columns(names):
        return False
    first_two = [column_key(names[index]) for index in islice(sample_columns(names), 2)]
    return first_two == ["count"]


def read_count_table(table: Table, job: ReadJob) -> Matrix:
    """Read the TSV of CollectReadCounts. Without an @RG line, another tool may have written it."""
    columns = named_columns(table)
    sample = _read_group_sample(table)
    if sample:
        layout = Layout(columns=columns, samples=[sample], counted_by=COLLECT_READ_COUNTS)
    else:
        note = "no @RG line names the sample, so the file's name does."
        layout = Layout(columns=columns, samples=[sample_of_file(table)], notes=[note])
    return read_rows(table, layout, job)


def _read_group_sample(table: Table) -> str | None:
    """Return the sample that the @RG lines above the header name, if they name one."""
    named: set[str] = set()
    for line in table.preamble:
        if line.lstrip('"').startswith("@RG"):
            tags = split_line(line, table.delimiter)
            named.update(tag.removeprefix("SM:") for tag in tags if tag.startswith("SM:"))
    if len(named) > 1:
        shown = ", ".join(sorted(named)[:3])
        raise InputError(f"{at_first_row(table)}: the @RG lines name several samples ({shown}). Keep one.")
    return named.pop() if named else None


def is_hdf5(path: FilePath) -> bool:
    """Tell whether a file has HDF5's signature."""
    return starts_with(path, b"\x89HDF")


def read_hdf5(path: FilePath, job: ReadJob) -> Matrix:
    """Read the HDF5 file of CollectReadCounts, which holds one sample."""
    source = Source(name_of(path), unit="interval")
    with refusing_damage(path, "CollectReadCounts HDF5", _HDF5_FAULTS):
        sample, rows = _load_hdf5(path, source)
    roles = {role: index for index, role in enumerate(COORDINATES)}
    columns = Columns(names=COORDINATES, roles=roles, samples=[], zero_based=False)
    n_rows = len(rows.counts)
    matrix = spool_rows([rows], job, source=source, columns=columns, samples=[sample], n_rows=n_rows, first_row=1)
    provenance = Provenance(checksums={source.name: checksum_of(path)}, counted_by=COLLECT_READ_COUNTS)
    return settle_targets(replace(matrix, provenance=provenance))


def _load_hdf5(path: FilePath, source: Source) -> tuple[str, Rows]:
    """Return the sample's name, and all its rows."""
    import h5py  # here, since few runs need it

    # Locks fail on many shared file systems, and a reader needs none.
    with h5py.File(path, "r", locking=False) as file:
        check_target_count(file["counts/values"].size, source)
        (sample,) = file["sample_metadata/sample_name"].asstr("utf-8")[:]
        (counts_t,) = file["counts/values"][:]
        contigs = pa.array(file["intervals/indexed_contig_names"].asstr("utf-8")[:], pa.string())
        contig_t, start_t, end_t = file["intervals/transposed_index_start_end"][:].reshape(3, len(counts_t))
    roles = {
        "contig": contigs.take(pa.array(contig_t).cast(pa.int64())),
        "start": pa.array(start_t),
        "end": pa.array(end_t),
    }
    return sample, Rows(roles=roles, counts=counts_t[:, None])


def is_depth_of_coverage(first_row: FirstRow) -> bool:
    """Tell whether a header is that of a .sample_interval_summary."""
    names = first_row.cells
    has_target = "target" in [column_key(name) for name in names[:2]]
    return first_row.is_header and has_target and any(map(_is_mean_depth, names))


def read_depth_of_coverage(table: Table, job: ReadJob) -> Matrix:
    """Read a .sample_interval_summary. Of each sample's several columns, only the mean depth is used."""
    names = table.names
    locus_column = [column_key(name) for name in names[:2]].index("target")
    mean_columns = [index for index, name in enumerate(names) if _is_mean_depth(name)]
    columns = Columns(names=names, roles={"locus": locus_column}, samples=mean_columns, zero_based=False)
    samples = [name[: -len(_MEAN_DEPTH_SUFFIX)] for name in columns.sample_names]
    layout = Layout(columns=columns, samples=samples, counted_by=DEPTH_OF_COVERAGE, has_depths=True)
    return read_rows(table, layout, job)


def _is_mean_depth(name: str) -> bool:
    return name.casefold().endswith(_MEAN_DEPTH_SUFFIX)
