"""The table of Subread's featureCounts, with a row for each feature."""

import re
from pathlib import PureWindowsPath

from covmodel.inputs.columns import column_key
from covmodel.inputs.counts.matrix import Matrix, ReadJob
from covmodel.inputs.counts.text_rows import FirstRow, Layout, named_columns, read_rows
from covmodel.io.table import Table

_FIRST_COLUMNS = ["geneid", "chr", "start", "end", "strand", "length"]


def is_featurecounts(first_row: FirstRow) -> bool:
    """Tell whether a header starts with the six columns of featureCounts."""
    keys = [column_key(name) for name in first_row.cells[: len(_FIRST_COLUMNS)]]
    return first_row.is_header and keys == _FIRST_COLUMNS


def read_featurecounts(table: Table, job: ReadJob) -> Matrix:
    """Read the table. Its columns are named by the BAMs' paths, which are shortened if they stay distinct."""
    columns = named_columns(table)
    paths = columns.sample_names
    stems = [_stem(path) for path in paths]
    samples = stems if len(set(stems)) == len(stems) else paths
    return read_rows(table, Layout(columns=columns, samples=samples, counted_by="featureCounts"), job)


def _stem(path: str) -> str:
    name = PureWindowsPath(path).name  # which knows both kinds of slash
    return re.sub(r"\.(bam|sam|cram)$", "", name, flags=re.IGNORECASE)
