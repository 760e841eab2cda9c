"""A count matrix whose header names its columns, as `covmodel count`, GATK-SV, ExomeDepth, CODEX and R write it."""

from covmodel.errors import InputError
from covmodel.inputs.columns import has_coordinate_columns, is_locus_row
from covmodel.inputs.counts.matrix import Matrix, ReadJob
from covmodel.inputs.counts.other_measures import doubt_about_counts
from covmodel.inputs.counts.recipe import find_recipe
from covmodel.inputs.counts.text_rows import FirstRow, Layout, at_first_row, named_columns, read_rows
from covmodel.io.table import Table

_BEDCOV_ENDINGS = (".bam_cov", ".cram_cov", ".sam_cov")  # of the headings that `samtools bedcov -H` writes


def is_plain_matrix(first_row: FirstRow) -> bool:
    """Tell whether a header names a contig, a start and an end, or stands above a row with `contig:start-end`."""
    has_loci = any(map(is_locus_row, first_row.rows[:1]))
    return first_row.is_header and (has_loci or has_coordinate_columns(first_row.cells))


def read_plain_matrix(table: Table, job: ReadJob) -> Matrix:
    """Read the matrix. Every column that does not describe the targets is a sample."""
    columns = named_columns(table)
    if any(name.endswith(_BEDCOV_ENDINGS) for name in columns.sample_names):
        raise InputError(
            f"{at_first_row(table)}: this is the header of samtools bedcov, which sums bases and does not count reads. "
            "Give covmodel the BAM files, or count their reads with bedtools multicov."
        )
    recipe = find_recipe(table)
    layout = Layout(
        columns=columns,
        samples=columns.sample_names,
        notes=[] if recipe else columns.notes(),  # covmodel's own columns need no explaining
        recipe=recipe,
        may_hide_annotations=True,
    )
    matrix = read_rows(table, layout, job)
    # Files of one sample come by the thousand, and tell too little to be worth the look.
    doubt = doubt_about_counts(matrix) if recipe is None and len(matrix.samples) > 1 else None
    if doubt:
        return matrix.with_notes([f"the values {doubt}. Unless they are read counts, do not trust the calls."])
    return matrix
