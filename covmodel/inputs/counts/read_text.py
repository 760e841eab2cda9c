"""Counts from a text file, in any of its formats."""

import numpy as np
import pyarrow as pa

from covmodel.core.threads import map_stream
from covmodel.data.provenance import Provenance
from covmodel.errors import InputError
from covmodel.inputs.columns import Columns, check_sample_names, is_bed_row
from covmodel.inputs.counts import formats
from covmodel.inputs.counts.matrix import Job, Matrix, describe_count, drop_annotations, finish
from covmodel.inputs.counts.spool import ColumnSpool, Spool
from covmodel.inputs.targets import (
    SUMMARY_ROW,
    Source,
    check_target_count,
    parse_targets,
    role_cells,
    sort_targets,
    target_chunks,
)
from covmodel.inputs.values import READ_LENGTH, as_counts, counts_from_depths, lengths_of
from covmodel.io.table import Table, open_table
from covmodel.io.text import Chunk, FilePath

# Arrow has a fixed cost for each column of each chunk, so the chunks of a wide matrix must be larger.
CHUNK_BYTES_PER_COLUMN = 512
MAX_CHUNK_BYTES = 32 * 2**20
# Below this much work for Arrow, counted in cells, the compiled parser is not worth loading.
COMPILED_FROM_CELLS = 100_000
CELLS_PER_COLUMN = 200
DEPTH_NOTE = f"mean depths became counts as depth x (length + {READ_LENGTH}) / {READ_LENGTH}."


def read_text(path: FilePath, job: Job) -> Matrix:
    with open_table(path, formats.is_header, "contig, start, end (1-based) and each sample", is_bed_row) as table:
        if table.has_header and formats.is_xhmm(table.names):
            return _read_xhmm(table, job)
        file, source, layout = table.file, Source(table.file.path), formats.find_layout(table)
        header = source.at(table.header_line + (not table.has_header))
        check_sample_names(layout.samples, header, {})
        spool, parser = Spool(job.spool, len(layout.samples)), _Parser(table, layout, source)
        file.chunk_bytes = max(file.chunk_bytes, min(CHUNK_BYTES_PER_COLUMN * len(table.names), MAX_CHUNK_BYTES))

        def parse(chunk: Chunk) -> pa.Table:
            targets, counts_ts = parser.compiled(chunk) or parser.general(chunk)
            spool.write(targets["line"].to_numpy(), counts_ts)
            job.progress(file.fraction_read)
            return targets

        targets = sort_targets(map_stream(parse, target_chunks(table), job.threads), source)
    notes = (*layout.notes, *[DEPTH_NOTE] * layout.depths)
    provenance = Provenance({file.path: file.checksum}, notes, layout.recipe, layout.counted_by)
    matrix = Matrix(source, targets, layout.samples, spool, targets["line"].to_numpy(), provenance, header)
    return finish(drop_annotations(matrix) if layout.counted_by in (None, formats.MULTICOV) else matrix)


class _Parser:
    """Two ways from a chunk to its targets and counts. The compiled one takes only what the general one would."""

    def __init__(self, table: Table, layout: formats.Layout, source: Source) -> None:
        self.table, self.layout, self.columns, self.source = table, layout, layout.columns, source
        roles, samples = layout.columns.roles, layout.columns.samples
        self.positions = {roles[role]: pa.int32() for role in ("start", "end") if role in roles}
        self.values = dict.fromkeys(samples, pa.float64() if layout.depths else pa.int32())
        self.is_count_n = np.isin(np.arange(len(table.names)), samples)
        self.others = np.flatnonzero(~self.is_count_n).tolist()

    def compiled(self, chunk: Chunk) -> tuple[pa.Table, np.ndarray] | None:
        n_samples = len(self.values)
        if self.layout.depths or (n_samples - 1) * (chunk.n_lines + CELLS_PER_COLUMN) < COMPILED_FROM_CELLS:
            return None
        from covmodel.inputs.counts.digits import split_counts

        if split := split_counts(chunk, self.table.delimiter, self.is_count_n):
            counts_ts, lines, rest = split
            for types in (self.positions, {}):
                if (cells := self.table.plain_cells(rest, types, self.others)) is not None:
                    return parse_targets(role_cells(cells, self.columns), lines, self.columns, self.source), counts_ts
        return None

    def general(self, chunk: Chunk) -> tuple[pa.Table, np.ndarray]:
        cells, lines = self.table.cells(chunk, self.positions | self.values, self.values)
        targets = parse_targets(role_cells(cells, self.columns), lines, self.columns, self.source)
        values, describe = cells.select(self.columns.samples), describe_count(self.source, lines, self.layout.samples)
        if self.layout.depths:
            return targets, counts_from_depths(values, lengths_of(targets), describe)
        return targets, as_counts(values, describe)


def _read_xhmm(table: Table, job: Job) -> Matrix:
    """Samples are rows, and the header holds the targets."""
    file, corner, loci = table.file, table.names[0], [name for name in table.names[1:] if name]
    source = Source(f"{file.path}, line {table.header_line}", "column")
    if "total" in corner.casefold():
        raise InputError(f"{source.name}: {corner!r} sums bases. Give the matrix of mean depths.")
    check_target_count(len(loci), source)
    places, columns = np.arange(2, len(loci) + 2), Columns(["the target"], {"locus": 0}, [], zero_based=False)
    unsorted = parse_targets({"locus": pa.array(loci)}, places, columns, source)
    targets, lengths = sort_targets([unsorted], source), lengths_of(unsorted)
    order, spool = targets["line"].to_numpy() - 2, ColumnSpool(job.spool, len(loci))
    seen: dict[str, str] = {}
    for chunk in table.chunks:
        for line, row in table.rows(chunk, lambda row: row[0].startswith("#") and not any(row[1:])):
            check_sample_names(row[:1], where := f"{file.path}, line {line}", seen)
            if SUMMARY_ROW.fullmatch(row[0]):
                raise InputError(f"{where}: {row[0]!r} looks like a summary, not a sample. Remove or rename the row.")
            depths = pa.table([pa.array(row[1 : len(loci) + 1], pa.string())], ["depth"])
            describe = describe_count(Source(where, "column"), places, row[:1])
            spool.append(counts_from_depths(depths, lengths, describe)[order, 0])
        job.progress(file.fraction_read)
    if not seen:
        raise InputError(f"{file.path}: there are no samples. Add a row of depths for each below the header.")
    provenance = Provenance({file.path: file.checksum}, (DEPTH_NOTE,), None, formats.DEPTH_OF_COVERAGE)
    return finish(Matrix(source, targets, list(seen), spool, np.arange(len(loci)), provenance, file.path))
