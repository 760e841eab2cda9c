"""Read a text table that has a row for each target, once a format's reader has said what its columns mean."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, Self

from covmodel.core.threads import map_stream
from covmodel.data.provenance import Provenance
from covmodel.inputs.columns import Columns, check_sample_names, find_columns, is_bed_name
from covmodel.inputs.counts.known_targets import KnownTargets
from covmodel.inputs.counts.matrix import Matrix, ReadJob, rows_of, settle_targets
from covmodel.inputs.counts.regular_columns import drop_regular_columns
from covmodel.inputs.counts.row_parser import ParsedChunk, RowParser
from covmodel.inputs.counts.spans import parse_in_spans
from covmodel.inputs.counts.spool import Spool
from covmodel.inputs.target_parsing import target_chunks
from covmodel.inputs.targets import Source, sort_targets
from covmodel.inputs.values import DEPTH_NOTE
from covmodel.io.table import Table
from covmodel.io.text import Chunk

# Arrow has a fixed cost for each column of each chunk, so the chunks of a wide matrix must be larger. Both figures are
# by judgement, and sway only speed and memory.
CHUNK_BYTES_PER_COLUMN = 512
MAX_CHUNK_BYTES = 32 * 2**20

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
    """Parse the rows below the header, check them, and write their counts to a spool."""
    file = table.file
    source = Source(file.path)
    header = at_first_row(table)
    check_sample_names(layout.samples, header, {})
    parser = RowParser(table, layout.columns, layout.samples, layout.has_depths, job)
    wide_chunk_bytes = min(CHUNK_BYTES_PER_COLUMN * len(table.names), MAX_CHUNK_BYTES)
    file.chunk_bytes = max(file.chunk_bytes, wide_chunk_bytes)
    if job.runner:
        chunks, checksum = parse_in_spans(table, parser, job, job.runner)
    else:
        chunks, checksum = _parse_in_order(table, parser, job)

    spool = Spool(path=job.folder, n_samples=len(layout.samples), pieces=tuple(chunk.piece for chunk in chunks))
    parts = [chunk.targets for chunk in chunks]
    texts = [chunk.text for chunk in chunks if chunk.text is not None]
    known = KnownTargets.of(parser.meaning, texts, parts) if 0 < len(texts) == len(parts) else None
    chunks.clear()  # so that sorting can free the parts
    targets = sort_targets(parts, source)
    provenance = Provenance(
        checksums={file.path: checksum},
        notes=tuple(layout.notes),
        recipe=layout.recipe,
        counted_by=layout.counted_by,
    )
    matrix = Matrix(
        source=source,
        targets=targets,
        samples=layout.samples,
        counts=spool,
        rows=rows_of(targets),
        provenance=provenance,
        header=header,
        known=known,
    )
    if layout.has_depths:
        matrix = matrix.with_notes([DEPTH_NOTE])
    if layout.may_hide_annotations:
        matrix = drop_regular_columns(matrix)
    return settle_targets(matrix)


def _parse_in_order(table: Table, parser: RowParser, job: ReadJob) -> tuple[list[ParsedChunk], str]:
    """Return the parsed rows of an open table, and its file's checksum. The job's threads take the chunks in turn."""

    def parse(chunk: Chunk) -> ParsedChunk:
        parsed = parser.parse(chunk, job.folder)
        job.progress(table.file.fraction_read)
        return parsed

    chunks = map_stream(parse, target_chunks(table), job.threads)
    return chunks, table.file.checksum
