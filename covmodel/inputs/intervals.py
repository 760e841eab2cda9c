"""Intervals without counts: BED, interval_list, a list of contig:start-end, or a table with a header."""

import re
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa

from covmodel.inputs.columns import Columns, find_columns, is_bed_name, is_bed_row, names_coordinates
from covmodel.inputs.targets import (
    LOCUS,
    Source,
    check_zero_length,
    order_repeats,
    parse_targets,
    role_cells,
    sort_targets,
    target_chunks,
    to_frame,
)
from covmodel.io.table import Table, open_table
from covmodel.io.text import FilePath


@dataclass(frozen=True)
class TargetTable:
    source: Source
    targets: pa.Table  # sorted
    checksum: str
    notes: list[str]


def read_intervals(path: FilePath) -> pd.DataFrame:
    """Contig, start, end (1-based, inclusive) and name ("" if none), in genome order. Overlaps and repeats stay."""
    table = read_target_table(path)
    check_zero_length(table.targets, table.source, lambda _: False)
    return to_frame(table.targets).iloc[:, :4]


def read_target_table(path: FilePath) -> TargetTable:
    """The same, with any fractions such as GC content."""
    with open_table(
        path, names_coordinates, "contig, start and end (or give a BED or interval_list)", _is_row
    ) as table:
        source = Source(table.file.path)
        if table.has_header:
            columns = find_columns(table.names, source.at(table.header_line), is_bed_name(source.name))
        else:
            columns = _headerless_columns(table)
        parts = []
        for chunk in target_chunks(table):
            cells, lines = table.cells(chunk)
            parts.append(parse_targets(role_cells(cells, columns), lines, columns, source))
    notes = []
    if columns.samples and "gc" not in columns.roles:
        unused = ", ".join(table.names[index] for index in columns.samples[:5])
        notes.append(f"{source.name}: there is no gc column, and columns such as these were not used: {unused}.")
    targets = sort_targets(parts, source)
    order = order_repeats(targets)
    return TargetTable(source, targets if order is None else targets.take(order), table.file.checksum, notes)


def _is_row(cells: list[str]) -> bool:
    return is_bed_row(cells) or (len(cells) == 1 and bool(LOCUS.fullmatch(cells[0])))


def _headerless_columns(table: Table) -> Columns:
    cells, path = table.first_cells, table.file.path
    if len(cells) == 1:
        return Columns(table.names, {"locus": 0}, [], zero_based=False)
    listed = any(line.lstrip('"').startswith("@") for line in table.preamble) or table.has_dictionary
    listed |= bool(re.search(r"\.interval(_list|s)(\.b?gz)?$", path, re.IGNORECASE))
    stranded = len(cells) > 3 and cells[3] in ("+", "-")
    # An interval_list has both its header and its strands. A BED may have "-" for a name.
    if listed != stranded and (listed or (len(cells) > 4 and not is_bed_name(path))):
        raise table.file.error(
            table.header_line + 1,
            "this is partly like a BED (0-based) and partly like an interval_list (1-based). Give an interval_list "
            "its @ header and the strand in column 4, or name a BED *.bed and remove any @ lines.",
        )
    name = 4 if listed else 3
    table.allow_ragged_rows(name + 1)
    return Columns(table.names, {"contig": 0, "start": 1, "end": 2, "name": name}, [], zero_based=not listed)
