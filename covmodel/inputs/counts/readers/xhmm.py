"""XHMM's matrix of mean depths, in which each row is a sample and the header holds the targets."""

import numpy as np
import pyarrow as pa

from covmodel.data.provenance import Provenance
from covmodel.errors import InputError
from covmodel.genome.loci import LOCUS
from covmodel.inputs.columns import Columns, check_sample_names
from covmodel.inputs.counts.matrix import Matrix, ReadJob, count_describer, settle_targets
from covmodel.inputs.counts.readers.gatk import DEPTH_OF_COVERAGE
from covmodel.inputs.counts.spool import SideBySide, Spool, write_piece
from covmodel.inputs.counts.text_rows import FirstRow, at_first_row
from covmodel.inputs.target_parsing import SUMMARY_ROW, check_target_count, parse_targets
from covmodel.inputs.targets import Source, lengths_of, sort_targets
from covmodel.inputs.values import DEPTH_NOTE, counts_from_depths
from covmodel.io.table import Table

FIRST_TARGET_COLUMN = 2  # as messages count, after the column of sample names


def is_xhmm(first_row: FirstRow) -> bool:
    """Tell whether a header's second and third columns are named `contig:start-end`."""
    names = first_row.cells
    return first_row.is_header and len(names) > 2 and all(map(LOCUS.fullmatch, names[1:3]))


def read_xhmm(table: Table, job: ReadJob) -> Matrix:
    """Read the matrix a sample at a time."""
    file = table.file
    source = Source(at_first_row(table), unit="column")
    unsorted = _parse_header(table.names, source)
    n_targets = len(unsorted)
    column_t = unsorted["line"].to_numpy()
    length_t = lengths_of(unsorted)
    targets = sort_targets([unsorted], source)
    genome_order = targets["line"].to_numpy() - FIRST_TARGET_COLUMN
    spools = []
    samples: dict[str, str] = {}
    for chunk in table.chunks:
        for line, row in table.rows(chunk, _is_remark):
            sample = row[0]
            where = f"{file.path}, line {line}"
            check_sample_names([sample], where, samples)
            if SUMMARY_ROW.fullmatch(sample):
                raise InputError(f"{where}: {sample!r} looks like a summary, not a sample. Remove or rename the row.")
            depths = pa.table({"depth": pa.array(row[1 : n_targets + 1], pa.string())})
            describe = count_describer(Source(where, unit="column"), column_t, [sample])
            piece = write_piece(job.folder, counts_from_depths(depths, length_t, describe)[genome_order])
            spools.append(Spool(path=job.folder, n_samples=1, pieces=(piece,)))
        job.progress(file.fraction_read)
    if not samples:
        raise InputError(f"{file.path}: there are no samples. Add a row of depths for each below the header.")
    # XHMM only merges the files of DepthOfCoverage, so the two may be joined.
    provenance = Provenance(checksums={file.path: file.checksum}, notes=(DEPTH_NOTE,), counted_by=DEPTH_OF_COVERAGE)
    matrix = Matrix(
        source=source,
        targets=targets,
        samples=list(samples),
        counts=SideBySide(spools=tuple(spools)),
        rows=np.arange(n_targets),
        provenance=provenance,
        header=file.path,
    )
    return settle_targets(matrix)


def _parse_header(names: list[str], source: Source) -> pa.Table:
    """Return the header's targets in their own order, with each one's column as its `line`."""
    corner = names[0]
    if "total" in corner.casefold():
        raise InputError(f"{source.name}: {corner!r} sums bases. Give the matrix of mean depths.")
    loci = [name for name in names[1:] if name]
    check_target_count(len(loci), source)
    column_t = FIRST_TARGET_COLUMN + np.arange(len(loci))
    columns = Columns(names=["the target"], roles={"locus": 0}, samples=[], zero_based=False)
    return parse_targets({"locus": pa.array(loci)}, column_t, columns, source)


def _is_remark(row: list[str]) -> bool:
    """Tell a comment from a sample whose name starts with #."""
    return row[0].startswith("#") and not any(row[1:])
