"""Read counts that are numbers already, some rows at a time. Binary files, DataFrames and arrays all come here."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from covmodel.blocks.store import CHUNK_CELLS
from covmodel.data.provenance import Provenance
from covmodel.inputs.columns import Columns, check_sample_names
from covmodel.inputs.counts.matrix import Matrix, ReadJob, count_describer, rows_of
from covmodel.inputs.counts.spool import Spool, write_piece
from covmodel.inputs.target_parsing import check_target_count, parse_targets
from covmodel.inputs.targets import Source, sort_targets
from covmodel.inputs.values import Values, as_counts

# Cells that are checked at a time. By judgement: Arrow's cost for each column fades, and the copies stay small.
CHECKED_CELLS = 16 * CHUNK_CELLS


@dataclass(frozen=True)
class Rows:
    """Some consecutive rows of an input, not yet checked."""

    roles: Mapping[str, Values]  # the targets' contig, start, end and any annotations
    counts: pa.Table | np.ndarray


def rows_at_a_time(n_columns: int) -> int:
    """Return how many rows of this width a reader should hand over at once."""
    return max(1, CHECKED_CELLS // n_columns)


def spool_rows(
    pieces: Iterable[Rows],
    job: ReadJob,
    *,
    source: Source,
    columns: Columns,
    samples: list[str],
    n_rows: int,
    first_row: int,
) -> Matrix:
    """Check all rows of an input, and write their counts to a spool.

    Messages number the rows from `first_row`. The caller adds the provenance, and ends with `settle_targets`.
    """
    check_sample_names(samples, source.name, {})
    check_target_count(n_rows, source)
    written = []
    parts = []
    n_done = 0
    for piece in pieces:
        lines = first_row + n_done + np.arange(len(piece.counts))
        parts.append(parse_targets(piece.roles, lines, columns, source))
        written.append(write_piece(job.folder, as_counts(piece.counts, count_describer(source, lines, samples))))
        n_done += len(lines)
        job.progress(n_done / max(n_rows, 1))
    targets = sort_targets(parts, source)
    return Matrix(
        source=source,
        targets=targets,
        samples=samples,
        counts=Spool(path=job.folder, n_samples=len(samples), pieces=tuple(written)),
        rows=rows_of(targets),
        provenance=Provenance(),
    )
