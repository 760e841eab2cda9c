"""Tables without a header: the columns of a BED, and then mosdepth's depth or the counts of bedtools multicov."""

import re
from pathlib import PurePath

from covmodel.errors import InputError
from covmodel.inputs.columns import BED_NAME_COLUMN, COORDINATES, Columns
from covmodel.inputs.counts.matrix import Matrix, ReadJob
from covmodel.inputs.counts.text_rows import FirstRow, Layout, at_first_row, read_rows, sample_of_file
from covmodel.io.table import Table

# The later columns of the BED format, counted from 0.
STRAND, THICK_START, THICK_END, COLOUR = range(5, 9)

_MOSDEPTH_DEPTH = re.compile(r"\d+[.,]\d\d")  # it writes two decimals
_NUMBER_OR_EMPTY = re.compile(r"-?\d*(\.\d+)?")


def is_mosdepth(first_row: FirstRow) -> bool:
    """Tell whether a row is that of a .regions.bed.gz: an interval, perhaps a name, and a mean depth."""
    cells = first_row.cells
    if first_row.is_header or len(cells) not in (4, 5):
        return False
    if ".regions.bed" in PurePath(first_row.path).name.casefold():
        return True
    *others, last = cells
    return bool(_MOSDEPTH_DEPTH.fullmatch(last)) and not any(map(_MOSDEPTH_DEPTH.fullmatch, others))


def read_mosdepth(table: Table, job: ReadJob) -> Matrix:
    """Read the last column. The sample is named after the file."""
    n_columns = len(FirstRow.of(table).cells)
    layout = Layout(
        columns=_bed_columns(table, range(n_columns - 1, n_columns)),
        samples=[sample_of_file(table)],
        counted_by="mosdepth",
        has_depths=True,
    )
    return read_rows(table, layout, job)


def is_multicov(first_row: FirstRow) -> bool:
    """Tell whether a table lacks a header, which is the only sign of multicov's."""
    return not first_row.is_header


def read_multicov(table: Table, job: ReadJob) -> Matrix:
    """Read the columns that follow the BED's own. The samples are named after the file and their columns."""
    cells = FirstRow.of(table).cells
    first_count = _first_count_column(cells)
    has_sam_header = table.has_dictionary or any(line.startswith("@") for line in table.preamble)
    if first_count == len(cells) or has_sam_header:
        raise InputError(
            f"{at_first_row(table)}: there is no header, and these look like intervals without counts. "
            "Give targets with --targets, and start a matrix with a row that names contig, start, end (1-based) "
            "and each sample."
        )
    count_columns = range(first_count, len(cells))
    stem = sample_of_file(table)
    samples = [stem] if len(count_columns) == 1 else [f"{stem}.column{index + 1}" for index in count_columns]
    note = (
        "there is no header, so it was read as bedtools multicov writes it: starts are 0-based, counts begin in "
        f"column {first_count + 1}, and samples are named after the file. "
        "To name them, add a header: #chrom start end ..."
    )
    layout = Layout(
        columns=_bed_columns(table, count_columns),
        samples=samples,
        notes=[note],
        counted_by="bedtools multicov",
        may_hide_annotations=True,
    )
    return read_rows(table, layout, job)


def _first_count_column(cells: list[str]) -> int:
    """Return the column after the last that holds text, or after BED's thick part and colour if those follow it."""
    first = len(COORDINATES)
    for index, cell in enumerate(cells):
        if not _NUMBER_OR_EMPTY.fullmatch(cell):
            first = max(first, index + 1)
    follows_strand = first == STRAND + 1 and cells[STRAND] in ("+", "-", ".")
    repeats_interval = cells[THICK_START : THICK_END + 1] == cells[1:3]
    if not (follows_strand and repeats_interval):
        return first
    has_colour = len(cells) > COLOUR and cells[COLOUR] == "0"
    return COLOUR + 1 if has_colour else THICK_END + 1


def _bed_columns(table: Table, sample_columns: range) -> Columns:
    roles = {"contig": 0, "start": 1, "end": 2}
    if sample_columns.start > BED_NAME_COLUMN:
        roles["name"] = BED_NAME_COLUMN
    return Columns(names=table.names, roles=roles, samples=list(sample_columns), zero_based=True)
