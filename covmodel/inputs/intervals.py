"""Files of intervals without counts: BED, interval_list, a list of `contig:start-end`, or a table with a header."""

import re
from dataclasses import dataclass, replace

import pandas as pd
import pyarrow as pa

from covmodel.genome.loci import LOCUS
from covmodel.inputs.columns import (
    BED_NAME_COLUMN,
    COORDINATES,
    Columns,
    find_columns,
    has_coordinate_columns,
    is_bed_name,
    is_bed_row,
    is_locus_row,
)
from covmodel.inputs.gene_columns import find_gene_column
from covmodel.inputs.target_parsing import parse_targets, target_chunks, values_by_role
from covmodel.inputs.targets import Source, check_zero_length, order_repeats, sort_targets, to_frame
from covmodel.io.table import Table, open_table
from covmodel.io.text import FilePath

# Picard's interval_list has contig, start, end, strand and name. Columns are counted from 0.
INTERVAL_LIST_STRAND_COLUMN = 3
INTERVAL_LIST_NAME_COLUMN = 4
_INTERVAL_LIST_NAME = re.compile(r"\.interval(_list|s)(\.b?gz)?$", re.IGNORECASE)
_EXPECTED_HEADER = "contig, start and end (or give a BED or interval_list)"


@dataclass(frozen=True)
class TargetTable:
    """A file of intervals that has been read."""

    source: Source
    targets: pa.Table  # sorted
    checksum: str
    notes: list[str]


def read_intervals(path: FilePath) -> pd.DataFrame:
    """Return a file's intervals in genome order, with any overlaps and repeats.

    The columns are `contig`, `start`, `end` (1-based and inclusive) and `name`, which is empty if there is none.
    """
    table = read_target_table(path)
    check_zero_length(table.targets, table.source, is_excused=lambda _: False)
    return to_frame(table.targets).loc[:, [*COORDINATES, "name"]]


def read_target_table(path: FilePath) -> TargetTable:
    """Read a file's intervals with their annotations, such as names and GC content."""
    with open_table(path, has_coordinate_columns, _EXPECTED_HEADER, _is_interval_row, is_locus_row) as table:
        source = Source(table.file.path)
        if table.has_header:
            _refuse_probes(table)
            first_row = next(iter(table.first_rows), [])
            columns = find_columns(table.names, source.at(table.header_line), is_bed_name(source.name), first_row)
        else:
            columns = _headerless_columns(table)
        parts: list[pa.Table] = []
        for chunk in target_chunks(table):
            entries, lines = table.cells(chunk)
            if not parts and not table.has_header and columns.zero_based:
                columns = _with_gene_column(columns, entries)
            parts.append(parse_targets(values_by_role(entries, columns), lines, columns, source))
    targets = sort_targets(parts, source)
    order = order_repeats(targets)
    if order is not None:
        targets = targets.take(order)
    notes = []
    if columns.samples and "gc" not in columns.roles:
        unused = ", ".join(columns.sample_names[:5])
        notes.append(f"{source.name}: there is no gc column, and columns such as these were not used: {unused}.")
    return TargetTable(source=source, targets=targets, checksum=table.file.checksum, notes=notes)


def _refuse_probes(table: Table) -> None:
    """Refuse Illumina's manifest of two tables. The first has the ordered regions, and not the amplicons."""
    if any(line.strip('" ').casefold().startswith("[probes]") for line in table.preamble):
        raise table.file.error(
            table.header_line,
            "this is an Illumina manifest with [Probes] and [Targets]. Give a copy that has only the table below "
            "[Targets], with its header and the rows whose Target Number is 1.",
        )


def _with_gene_column(columns: Columns, entries: pa.Table) -> Columns:
    """Return a BED's columns with the role `gene`, if its first rows have their genes after the name."""
    candidates = entries.columns[BED_NAME_COLUMN:]
    position = find_gene_column(entries.column(0), candidates) if len(candidates) > 1 else None
    if not position:
        return columns
    return replace(columns, roles=columns.roles | {"gene": BED_NAME_COLUMN + position})


def _is_interval_row(cells: list[str]) -> bool:
    if len(cells) == 1:
        return bool(LOCUS.fullmatch(cells[0]))
    return is_bed_row(cells)


def _headerless_columns(table: Table) -> Columns:
    """Return the columns of a list of loci, an interval_list or a BED."""
    if len(table.first_cells) == 1:
        return Columns(names=table.names, roles={"locus": 0}, samples=[], zero_based=False)
    is_interval_list = _is_interval_list(table)
    name_column = INTERVAL_LIST_NAME_COLUMN if is_interval_list else BED_NAME_COLUMN
    table.allow_ragged_rows(max(name_column + 1, len(table.first_cells)))
    roles = {"contig": 0, "start": 1, "end": 2, "name": name_column}
    return Columns(names=table.names, roles=roles, samples=[], zero_based=not is_interval_list)


def _is_interval_list(table: Table) -> bool:
    """Tell an interval_list from a BED. A file with signs of both is refused, since their starts differ by one."""
    cells = table.first_cells
    path = table.file.path
    has_sam_header = table.has_dictionary or any(line.lstrip('"').startswith("@") for line in table.preamble)
    claims_to_be_one = has_sam_header or bool(_INTERVAL_LIST_NAME.search(path))
    has_strand = len(cells) > INTERVAL_LIST_STRAND_COLUMN and cells[INTERVAL_LIST_STRAND_COLUMN] in ("+", "-")
    if claims_to_be_one and has_strand:
        return True
    # A BED may have "-" for a name, which looks like a strand.
    may_be_bed = not has_strand or len(cells) <= INTERVAL_LIST_NAME_COLUMN or is_bed_name(path)
    if may_be_bed and not claims_to_be_one:
        return False
    raise table.file.error(
        table.header_line + 1,
        "this is partly like a BED (0-based) and partly like an interval_list (1-based). Give an interval_list "
        "its @ header and the strand in column 4, or name a BED *.bed and remove any @ lines.",
    )
