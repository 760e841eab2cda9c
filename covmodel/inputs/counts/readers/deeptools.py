"""The table of deepTools' multiBamSummary --outRawCounts, whose headings stand in single quotes."""

from covmodel.inputs.columns import has_coordinate_columns
from covmodel.inputs.counts.matrix import Matrix, ReadJob
from covmodel.inputs.counts.text_rows import FirstRow, Layout, named_columns, read_rows
from covmodel.io.table import Table


def is_deeptools(first_row: FirstRow) -> bool:
    """Tell whether a header has `#'chr'`, with or without its hash, and the other coordinates."""
    names = first_row.cells
    has_quoted_contig = any(name.casefold().removeprefix("#") == "'chr'" for name in names[:2])
    return first_row.is_header and has_quoted_contig and has_coordinate_columns(names)


def read_deeptools(table: Table, job: ReadJob) -> Matrix:
    """Read the table. The samples have the names in the header, without their quotes."""
    columns = named_columns(table)
    layout = Layout(
        columns=columns,
        samples=[name.removeprefix("'").removesuffix("'") for name in columns.sample_names],
        notes=columns.notes(),
        counted_by="deepTools",
        may_hide_annotations=True,
    )
    return read_rows(table, layout, job)
