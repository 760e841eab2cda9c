"""Tables without a header: the columns of a BED, and then mosdepth's depth or the counts of bedtools multicov."""

import re
from pathlib import PurePath

from covmodel.errors import InputError
from covmodel.inputs.columns import BED_NAME_COLUMN, COORDINATES, Columns, is_bed_row
from covmodel.inputs.counts.matrix import Matrix, ReadJob
from covmodel.inputs.counts.other_measures import doubt_about_counts
from covmodel.inputs.counts.text_rows import FirstRow, Layout, at_first_row, read_rows, sample_of_file
from covmodel.inputs.values import MISSING_WORDS
from covmodel.io.table import Table

# The later columns of the BED format, counted from 0.
STRAND, THICK_START, THICK_END, COLOUR = range(5, 9)

_MOSDEPTH_DEPTH = re.compile(r"\d+[.,]\d\d")  # it writes two decimals
# A number with a spreadsheet's separators is one too, so that it is refused as a count and not passed over as text.
_NUMBER = re.compile(r"-?\d*(\.\d+)?([eE][+-]?\d+)?|[1-9]\d{0,2}([,.' ]\d{3})+|\d+,0+")
_NAMED_AS_SUMS = re.compile(r"bedcov|\.cov(\.b?gz)?$", re.IGNORECASE)  # ClinCNV's manual sends bedcov to a .cov
_WORD = re.compile(r"[^\s,;|\"#]+")
MIN_NUMBERED_ROWS = 5  # by judgement: so many contigs in a row with one target each are rows that R has numbered
_ADD_HEADER = "start the file with a row such as: #chrom start end name S1 S2 (0-based, with a name for each column)"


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
    first_count = _first_count_column(cells, table.first_rows)
    has_sam_header = table.has_dictionary or any(line.startswith("@") for line in table.preamble)
    if first_count == len(cells) or has_sam_header:
        raise InputError(
            f"{at_first_row(table)}: there is no header, and these look like intervals without counts. "
            "Give targets with --targets, and start a matrix with a row that names contig, start, end (1-based) "
            "and each sample."
        )
    count_columns = range(first_count, len(cells))
    _refuse_unknown_header(table, len(count_columns))
    _refuse_row_numbers(table)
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
    matrix = read_rows(table, layout, job)
    _refuse_other_measures(table, matrix)
    return matrix


def _refuse_unknown_header(table: Table, n_samples: int) -> None:
    """Refuse a table below a line that has words enough to name its samples, since multicov writes no header."""
    min_words = n_samples if n_samples > 1 else len(COORDINATES)
    for line in table.preamble:
        words = _WORD.findall(line)
        if len(words) >= min_words and words[0].casefold() not in ("track", "browser") and not is_bed_row(words):
            raise InputError(
                f"{at_first_row(table)}: the line above, {line[:60]!r}, may be a header, but does not name a contig, a "
                f"start, an end and each other column. Remove it if this is bedtools multicov's, or else {_ADD_HEADER}."
            )


def _refuse_row_numbers(table: Table) -> None:
    """Refuse rows that start with their number and a contig such as 1, which would pass for a contig and a start."""
    rows = table.first_rows
    are_numbered = all(row[0] == str(number) for number, row in enumerate(rows, 1))
    if len(rows) >= MIN_NUMBERED_ROWS and are_numbered and rows[0][1] != "0":
        raise InputError(
            f"{at_first_row(table)}: there is no header, and the first column seems to number the rows. "
            "Save the table with its header."
        )


def _refuse_other_measures(table: Table, matrix: Matrix) -> None:
    """Refuse values that may not be read counts, unless the file's name says that multicov wrote them."""
    name = PurePath(table.file.path).name
    if "multicov" in name.casefold():
        return
    doubt = doubt_about_counts(matrix)
    if doubt is None and _NAMED_AS_SUMS.search(name):
        doubt = "may be sums of bases from samtools bedcov, going by the file's name"
    if doubt:
        raise InputError(
            f"{table.file.path}: there is no header, and the values {doubt}. Those would give false calls: give "
            f"covmodel the BAM files instead. If they are read counts, put 'multicov' in the name, or {_ADD_HEADER}."
        )


def _first_count_column(cells: list[str], rows: list[list[str]]) -> int:
    """Return the column after the last that holds text, or after BED's thick part and colour if those follow it."""
    first = len(COORDINATES)
    for index in range(len(COORDINATES), len(cells)):
        given = [row[index] for row in rows if index < len(row) and row[index].casefold() not in MISSING_WORDS]
        n_numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in given)
        if 2 * n_numbers < len(given):
            first = index + 1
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
