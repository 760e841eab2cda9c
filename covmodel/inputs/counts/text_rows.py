"""Read a text table that has a row for each target, once a format's reader has said what its columns mean."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, Self

import numpy as np
import pyarrow as pa

from covmodel.core.threads import map_stream
from covmodel.data.provenance import Provenance
from covmodel.inputs.columns import Columns, check_sample_names, find_columns, is_bed_name
from covmodel.inputs.counts.matrix import Matrix, ReadJob, count_describer, settle_targets
from covmodel.inputs.counts.regular_columns import drop_regular_columns
from covmodel.inputs.counts.spool import Spool
from covmodel.inputs.target_parsing import parse_targets, target_chunks, values_by_role
from covmodel.inputs.targets import Source, lengths_of, sort_targets
from covmodel.inputs.values import DEPTH_NOTE, as_counts, counts_from_depths
from covmodel.io.table import Table
from covmodel.io.text import Chunk

# These four are by judgement, and sway only speed and memory.
# Arrow has a fixed cost for each column of each chunk, so the chunks of a wide matrix must be larger.
CHUNK_BYTES_PER_COLUMN = 512
MAX_CHUNK_BYTES = 32 * 2**20
# Below this much work for Arrow, counted in cells, the compiled parser is not worth loading.
COMPILED_FROM_CELLS = 100_000
COLUMN_COST_IN_CELLS = 200

_EXTENSIONS = re.compile(
    r"([._](counts?|multicov|regions|(anti)?targetcoverage))?(\.(bed|tsv|csv|txt|cnn|cov))*(\.b?gz)?$", re.IGNORECASE
)


@dataclass(frozen=True)
class FirstRow:
    """What a text format is recognised by: a line that may be its header, or else its first row of data."""

    path: str
    cells: list[str]
    is_header: bool
    rows: Sequence[list[str]] = ()  # the first few, which are known only once the header has been found

    @classmethod
    def of(cls, table: Table) -> Self:
        """Return the first row of an open table. A row of data comes without any empty fields at its end."""
        cells = table.first_cells
        if not table.has_header:
            n_columns = sum(map(bool, table.names))
            cells = cells[:n_columns]
        return cls(path=table.file.path, cells=cells, is_header=table.has_header, rows=table.first_rows)


@dataclass(frozen=True)
class Layout:
    """What the columns of one file mean."""

    columns: Columns
    samples: list[str]  # the name of each of `columns.samples`
    notes: Sequence[str] = ()
    # The tool, where the format tells. Counts of different tools are not joined. Stores record these words.
    counted_by: str | None = None
    recipe: dict[str, Any] | None = None
    has_depths: bool = False  # whether the values are mean depths, and not counts
    may_hide_annotations: bool = False  # whether a column that passes for a sample may describe the targets


def at_first_row(table: Table) -> str:
    """Return the words for the place of a table's header, or else of its first row."""
    line = table.header_line if table.has_header else table.header_line + 1
    return Source(table.file.path).at(line)


def named_columns(table: Table) -> Columns:
    """Return what the columns mean by their names in the header."""
    first_row = next(iter(table.first_rows), [])
    return find_columns(table.names, at_first_row(table), is_bed_name(table.file.path), first_row)


def sample_of_file(table: Table) -> str:
    """Return the name of a table's file without its extensions, for formats that do not name their sample."""
    return _EXTENSIONS.sub("", PurePath(table.file.path).name, count=1)


def read_rows(table: Table, layout: Layout, job: ReadJob) -> Matrix:
    """Parse the rows below the header, check them, and write their counts to the job's spool."""
    file = table.file
    source = Source(file.path)
    header = at_first_row(table)
    check_sample_names(layout.samples, header, {})
    spool = Spool(path=job.spool, n_samples=len(layout.samples))
    parser = _Parser(table, layout, source)
    wide_chunk_bytes = min(CHUNK_BYTES_PER_COLUMN * len(table.names), MAX_CHUNK_BYTES)
    file.chunk_bytes = max(file.chunk_bytes, wide_chunk_bytes)

    def parse(chunk: Chunk) -> pa.Table:
        targets, counts_ts = parser.compiled(chunk) or parser.general(chunk)
        spool.write(targets["line"].to_numpy(), counts_ts)
        job.progress(file.fraction_read)
        return targets

    targets = sort_targets(map_stream(parse, target_chunks(table), job.threads), source)
    provenance = Provenance(
        checksums={file.path: file.checksum},
        notes=tuple(layout.notes),
        recipe=layout.recipe,
        counted_by=layout.counted_by,
    )
    matrix = Matrix(
        source=source,
        targets=targets,
        samples=layout.samples,
        counts=spool,
        rows=targets["line"].to_numpy(),
        provenance=provenance,
        header=header,
    )
    if layout.has_depths:
        matrix = matrix.with_notes([DEPTH_NOTE])
    if layout.may_hide_annotations:
        matrix = drop_regular_columns(matrix)
    return settle_targets(matrix)


class _Parser:
    """Two ways from a chunk to its targets and counts. The compiled one accepts only what the general one would."""

    def __init__(self, table: Table, layout: Layout, source: Source) -> None:
        self._table = table
        self._layout = layout
        self._source = source
        roles = layout.columns.roles
        samples = layout.columns.samples
        self._position_types = {roles[role]: pa.int32() for role in ("start", "end") if role in roles}
        self._value_types = dict.fromkeys(samples, pa.float64() if layout.has_depths else pa.int32())
        self._is_count_n = np.isin(np.arange(len(table.names)), samples)
        self._other_columns = np.flatnonzero(~self._is_count_n).tolist()

    def compiled(self, chunk: Chunk) -> tuple[pa.Table, np.ndarray] | None:
        """Parse a large and plainly written chunk quickly. Return None for any other."""
        arrow_cost = (len(self._layout.samples) - 1) * (chunk.n_lines + COLUMN_COST_IN_CELLS)
        if self._layout.has_depths or arrow_cost < COMPILED_FROM_CELLS:
            return None
        from covmodel.inputs.counts.digits import split_counts  # here, so that small files need not load Numba

        split = split_counts(chunk, self._table.delimiter, self._is_count_n)
        if split is None:
            return None
        # Positions that are not plain integers, such as 1e+05, are taken as text at the second attempt.
        for types in (self._position_types, {}):
            entries = self._table.plain_cells(split.other_columns, types, self._other_columns)
            if entries is not None:
                return self._targets(entries, split.line_t), split.counts_ts
        return None

    def general(self, chunk: Chunk) -> tuple[pa.Table, np.ndarray]:
        """Parse any chunk, or refuse it with the line and the cause."""
        entries, lines = self._table.cells(chunk, self._position_types | self._value_types, self._value_types)
        targets = self._targets(entries, lines)
        cells = entries.select(self._layout.columns.samples)
        describe = count_describer(self._source, lines, self._layout.samples)
        if self._layout.has_depths:
            return targets, counts_from_depths(cells, lengths_of(targets), describe)
        return targets, as_counts(cells, describe)

    def _targets(self, entries: pa.Table, lines: np.ndarray) -> pa.Table:
        columns = self._layout.columns
        return parse_targets(values_by_role(entries, columns), lines, columns, self._source)
