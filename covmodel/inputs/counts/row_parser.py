"""From a chunk of a table that has a row for each target, to its targets and a spool's piece of its counts."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from covmodel.inputs.columns import Columns
from covmodel.inputs.counts.matrix import ReadJob, count_describer
from covmodel.inputs.counts.spool import Piece, write_piece
from covmodel.inputs.target_parsing import parse_targets, values_by_role
from covmodel.inputs.targets import Source, lengths_of, with_column
from covmodel.inputs.values import as_counts, counts_from_depths
from covmodel.io.table import Table
from covmodel.io.text import Chunk

# Below this much work for Arrow, counted in cells, the compiled parser is not worth loading. Both are by judgement.
COMPILED_FROM_CELLS = 100_000
COLUMN_COST_IN_CELLS = 200


@dataclass(frozen=True)
class ParsedChunk:
    """The rows of a chunk, in their own order."""

    targets: pa.Table
    piece: Piece
    text: bytes | None = None  # of the columns that are not counts, if the job keeps it and it was plainly written


class RowParser:
    """Two ways to parse a chunk. The compiled one accepts only what the general one would. Workers can be sent this.

    Attributes
    ----------
    meaning
        All that decides which targets the text of the columns that are not counts stands for.
    """

    def __init__(self, table: Table, columns: Columns, samples: list[str], has_depths: bool, job: ReadJob) -> None:
        self._table = table
        self._columns = columns
        self._samples = samples
        self._has_depths = has_depths
        self._keeps_text = job.keeps_text
        self._known = job.known
        self._source = Source(table.path)
        self._position_types = {columns.roles[role]: pa.int32() for role in ("start", "end") if role in columns.roles}
        self._value_types = dict.fromkeys(columns.samples, pa.float64() if has_depths else pa.int32())
        self._is_count_n = np.zeros(len(table.names), bool)
        self._is_count_n[columns.samples] = True
        self._other_columns = np.flatnonzero(~self._is_count_n).tolist()
        other_names = tuple((index, table.names[index]) for index in self._other_columns)
        self.meaning = (table.delimiter, other_names, tuple(columns.roles.items()), columns.zero_based)

    def parse(self, chunk: Chunk, folder: Path) -> ParsedChunk:
        """Parse a chunk and write its counts into a folder, or refuse it with the line and the cause."""
        return self.compiled(chunk, folder) or self.general(chunk, folder)

    def compiled(self, chunk: Chunk, folder: Path) -> ParsedChunk | None:
        """Parse a plainly written chunk quickly. Return None for any other, or if Arrow is quick enough."""
        arrow_cost = (len(self._samples) - 1) * (chunk.n_lines + COLUMN_COST_IN_CELLS)
        is_worth_it = arrow_cost >= COMPILED_FROM_CELLS or self._keeps_text or self._known is not None
        if self._has_depths or not is_worth_it:
            return None
        from covmodel.inputs.counts.digits import split_counts  # here, so that small files need not load Numba

        split = split_counts(chunk, self._table.delimiter, self._is_count_n)
        if split is None:
            return None
        targets = self._known_targets(split.other_columns, split.line_t)
        if targets is None:
            targets = self._plain_targets(split.other_columns, split.line_t)
        if targets is None:
            return None
        text = split.other_columns.data if self._keeps_text else None
        return ParsedChunk(targets=targets, piece=write_piece(folder, split.counts_ts), text=text)

    def general(self, chunk: Chunk, folder: Path) -> ParsedChunk:
        """Parse any chunk, or refuse it."""
        entries, lines = self._table.cells(chunk, self._position_types | self._value_types, self._value_types)
        targets = self._targets(entries, lines)
        cells = entries.select(self._columns.samples)
        describe = count_describer(self._source, lines, self._samples)
        if self._has_depths:
            counts_ts = counts_from_depths(cells, lengths_of(targets), describe)
        else:
            counts_ts = as_counts(cells, describe)
        return ParsedChunk(targets=targets, piece=write_piece(folder, counts_ts))

    def _known_targets(self, text: Chunk, lines: np.ndarray) -> pa.Table | None:
        if self._known is None:
            return None
        first_row = lines[0] - self._table.header_line - 1
        targets = self._known.find(self.meaning, text.data, first_row, len(lines))
        return None if targets is None else with_column(targets, "line", lines)

    def _plain_targets(self, text: Chunk, lines: np.ndarray) -> pa.Table | None:
        # Positions that are not plain integers, such as 1e+05, are taken as text at the second attempt.
        for types in (self._position_types, {}):
            entries = self._table.plain_cells(text, types, self._other_columns)
            if entries is not None:
                return self._targets(entries, lines)
        return None

    def _targets(self, entries: pa.Table, lines: np.ndarray) -> pa.Table:
        return parse_targets(values_by_role(entries, self._columns), lines, self._columns, self._source)
