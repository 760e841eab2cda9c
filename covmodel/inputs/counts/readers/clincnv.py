"""ClinCNV's .cov tables of mean depths: one sample's from ngs-bits' BedCoverage, or those of many after merging."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from covmodel.errors import InputError
from covmodel.inputs.columns import has_coordinate_columns, sample_columns
from covmodel.inputs.counts.matrix import Matrix, ReadJob
from covmodel.inputs.counts.text_rows import FirstRow, Layout, at_first_row, named_columns, read_rows
from covmodel.io.table import Table

_FILE_NAME = re.compile(r"\.cov(\.b?gz)?$", re.IGNORECASE)
_MERGED_CONTIG_HEADING = "X.chr"  # what ClinCNV's script for merging makes of `#chr`
_DECIMAL = re.compile(r"\d*[.,]\d+")


def is_clincnv(first_row: FirstRow) -> bool:
    """Tell whether a table with coordinates is named *.cov, or has the merged table's heading above decimals."""
    names = first_row.cells
    if not first_row.is_header or not has_coordinate_columns(names):
        return False
    if _FILE_NAME.search(first_row.path):
        return True
    if names[0] != _MERGED_CONTIG_HEADING:
        return False
    return any(map(_DECIMAL.fullmatch, _values(first_row.rows, sample_columns(names))))


def read_clincnv(table: Table, job: ReadJob) -> Matrix:
    """Read the mean depths. The intervals are those of a BED, whatever the header."""
    columns = replace(named_columns(table), zero_based=True)
    values = _values(table.first_rows, columns.samples)
    has_whole_numbers = any(value.isdecimal() and value.strip("0") for value in values)
    if has_whole_numbers and not any(map(_DECIMAL.fullmatch, values)):
        raise InputError(
            f"{at_first_row(table)}: ClinCNV's .cov files hold mean depths, but these are whole numbers. They may be "
            "sums of bases from samtools bedcov, which cannot be used. If they are read counts, name the file *.bed "
            "(0-based) or *.tsv."
        )
    layout = Layout(
        columns=columns, samples=columns.sample_names, notes=columns.notes(), counted_by="ClinCNV", has_depths=True
    )
    return read_rows(table, layout, job)


def _values(rows: Sequence[list[str]], columns: Iterable[int]) -> list[str]:
    return [row[index] for index in columns for row in rows if index < len(row)]
