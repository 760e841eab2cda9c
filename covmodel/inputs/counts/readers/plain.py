"""A count matrix whose header names its columns, as `covmodel count`, GATK-SV and most scripts write it."""

from covmodel.inputs.columns import has_coordinate_columns
from covmodel.inputs.counts.matrix import Matrix, ReadJob
from covmodel.inputs.counts.recipe import find_recipe
from covmodel.inputs.counts.text_rows import FirstRow, Layout, named_columns, read_rows
from covmodel.io.table import Table


def is_plain_matrix(first_row: FirstRow) -> bool:
    """Tell whether a header names a contig, a start and an end."""
    return first_row.is_header and has_coordinate_columns(first_row.cells)


def read_plain_matrix(table: Table, job: ReadJob) -> Matrix:
    """Read the matrix. Every column that does not describe the targets is a sample."""
    columns = named_columns(table)
    recipe = find_recipe(table)
    layout = Layout(
        columns=columns,
        samples=columns.sample_names,
        notes=[] if recipe else columns.notes(),  # covmodel's own columns need no explaining
        recipe=recipe,
        may_hide_annotations=True,
    )
    return read_rows(table, layout, job)
