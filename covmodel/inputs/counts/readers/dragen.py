"""DRAGEN's .target.counts.gz, and its combined counts of a panel of normals."""

from dataclasses import replace
from pathlib import PurePath

from covmodel.errors import InputError
from covmodel.inputs.columns import column_key
from covmodel.inputs.counts.matrix import Matrix, ReadJob
from covmodel.inputs.counts.text_rows import FirstRow, Layout, at_first_row, named_columns, read_rows
from covmodel.io.table import Table

_FIRST_COLUMNS = ["contig", "start", "stop", "name"]
_TARGET_NAME_STARTS = ("target-wes-", "target-wgs-")


def is_dragen(first_row: FirstRow) -> bool:
    """Tell DRAGEN's table from GATK's, which starts alike but is 1-based, by its last column or its targets' names."""
    names = [name for name in first_row.cells if name]
    if not first_row.is_header or [column_key(name) for name in names[: len(_FIRST_COLUMNS)]] != _FIRST_COLUMNS:
        return False
    has_own_names = any(cell.startswith(_TARGET_NAME_STARTS) for row in first_row.rows[:1] for cell in row)
    return has_own_names or column_key(names[-1]).startswith("improperpairs")


def read_dragen(table: Table, job: ReadJob) -> Matrix:
    """Read the counts of alignments. Those of improper pairs are no sample."""
    if ".gc-corrected" in PurePath(table.file.path).name:
        raise InputError(
            f"{at_first_row(table)}: DRAGEN has corrected these values for GC, so they are not read counts. "
            "Give only each sample's .target.counts.gz."
        )
    columns = replace(named_columns(table), zero_based=True)
    layout = Layout(
        columns=columns,
        samples=columns.sample_names,
        notes=["these are DRAGEN's target counts, so starts were read as 0-based."],
        counted_by="DRAGEN",
        may_hide_annotations=True,
    )
    return read_rows(table, layout, job)
