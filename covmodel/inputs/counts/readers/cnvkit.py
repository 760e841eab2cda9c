"""CNVkit's .targetcoverage.cnn, which holds one sample's mean depths."""

from dataclasses import replace
from pathlib import Path

from covmodel.errors import InputError
from covmodel.inputs.columns import column_key, has_coordinate_columns
from covmodel.inputs.counts.matrix import Matrix, ReadJob
from covmodel.inputs.counts.text_rows import FirstRow, Layout, at_first_row, named_columns, read_rows, sample_of_file
from covmodel.io.table import Table

# By judgement, well above the width of CNVkit's files. A wider table is a matrix, whatever its annotations.
MAX_COLUMNS = 19


def is_cnvkit(first_row: FirstRow) -> bool:
    """Tell whether a header is that of any of CNVkit's tables, so that those without depths get a clear refusal."""
    names = first_row.cells
    if not first_row.is_header or len(names) > MAX_COLUMNS:
        return False
    keys = {column_key(name) for name in names}
    return keys >= {"chromosome", "gene", "log2"} and has_coordinate_columns(names)


def read_cnvkit(table: Table, job: ReadJob) -> Matrix:
    """Read the column `depth`. The sample is named after the file."""
    columns = named_columns(table)
    keys = [column_key(name) for name in table.names]
    fix = "Give each sample's .targetcoverage.cnn."
    if {"spread", "weight", "probes"}.intersection(keys):
        raise InputError(f"{at_first_row(table)}: this is a pooled reference, or normalized ratios from CNVkit. {fix}")
    if "depth" not in keys:
        raise InputError(f"{at_first_row(table)}: this is a file without depths from CNVkit. {fix}")
    layout = Layout(
        columns=replace(columns, samples=[keys.index("depth")], zero_based=True),
        samples=[sample_of_file(table)],
        counted_by="CNVkit",
        has_depths=True,
    )
    return read_rows(table, layout, job)


def without_antitargets(paths: list[Path]) -> tuple[list[Path], list[str]]:
    """Leave out the off-target file that CNVkit writes beside each sample's own. Return the other paths, and notes."""
    given = {str(path) for path in paths}

    def is_second_file(path: Path) -> bool:
        return ".antitargetcoverage." in path.name and str(path).replace(".antitargetcov", ".targetcov") in given

    kept = [path for path in paths if not is_second_file(path)]
    n_left_out = len(paths) - len(kept)
    if not n_left_out:
        return kept, []
    return kept, [f"CNVkit's off-target bins are not used: {n_left_out:,} antitargetcoverage files."]
