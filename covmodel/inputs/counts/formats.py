"""The formats that counts can be read from.

To add one, write a module in `readers/` with a function that recognises the format and one that reads it, and give
them a row in COUNT_FORMATS. The reader of a text table with a row for each target only says what the columns mean, in
a `Layout`, and leaves the rest to `read_rows`: `readers/cnvkit.py` is an example. The reader of a binary file hands
its arrays to `spool_rows`, as `readers/parquet.py` does.
"""

from collections.abc import Callable
from dataclasses import dataclass

from covmodel.inputs.columns import is_bed_row, is_locus_row
from covmodel.inputs.counts.matrix import Matrix, NeedsOneReader, ReadJob
from covmodel.inputs.counts.readers import (
    bed,
    clincnv,
    cnvkit,
    deeptools,
    dragen,
    featurecounts,
    gatk,
    parquet,
    plain,
    store,
    xhmm,
)
from covmodel.inputs.counts.text_rows import FirstRow
from covmodel.io.named_path import name_of
from covmodel.io.paths import is_store
from covmodel.io.table import Table, open_table
from covmodel.io.text import FilePath


@dataclass(frozen=True)
class BinaryFormat:
    """A format that is recognised and read from its path."""

    name: str  # for the log
    matches: Callable[[FilePath], bool]
    read: Callable[[FilePath, ReadJob], Matrix]


@dataclass(frozen=True)
class TextFormat:
    """A format that is recognised by its first row, and read from the open table, which may be a pipe."""

    name: str  # for the log
    matches: Callable[[FirstRow], bool]
    read: Callable[[Table, ReadJob], Matrix]
    has_target_rows: bool = True  # and so can be parsed in spans


# The first row that matches is used. The last two take any table with or without a header, so add new ones above them.
COUNT_FORMATS: tuple[BinaryFormat | TextFormat, ...] = (
    BinaryFormat(name="covmodel store", matches=is_store, read=store.read_store),
    BinaryFormat(name="Parquet", matches=parquet.is_parquet, read=parquet.read_parquet),
    BinaryFormat(name="GATK CollectReadCounts HDF5", matches=gatk.is_hdf5, read=gatk.read_hdf5),
    TextFormat(name="XHMM", matches=xhmm.is_xhmm, read=xhmm.read_xhmm, has_target_rows=False),
    TextFormat(name="GATK DepthOfCoverage", matches=gatk.is_depth_of_coverage, read=gatk.read_depth_of_coverage),
    TextFormat(name="CNVkit", matches=cnvkit.is_cnvkit, read=cnvkit.read_cnvkit),
    TextFormat(name="DRAGEN", matches=dragen.is_dragen, read=dragen.read_dragen),
    TextFormat(name="deepTools", matches=deeptools.is_deeptools, read=deeptools.read_deeptools),
    TextFormat(name="ClinCNV", matches=clincnv.is_clincnv, read=clincnv.read_clincnv),
    TextFormat(name="GATK CollectReadCounts TSV", matches=gatk.is_count_table, read=gatk.read_count_table),
    TextFormat(name="featureCounts", matches=featurecounts.is_featurecounts, read=featurecounts.read_featurecounts),
    TextFormat(name="mosdepth", matches=bed.is_mosdepth, read=bed.read_mosdepth),
    TextFormat(name="count matrix", matches=plain.is_plain_matrix, read=plain.read_plain_matrix),
    TextFormat(name="bedtools multicov", matches=bed.is_multicov, read=bed.read_multicov),
)


def read_counts(path: FilePath, job: ReadJob) -> tuple[Matrix, str]:
    """Read one input in whichever format it has. Return its matrix, and the format's name."""
    for binary_format in COUNT_FORMATS:
        if isinstance(binary_format, BinaryFormat) and binary_format.matches(path):
            if job.runner:
                raise NeedsOneReader
            return binary_format.read(path, job), binary_format.name

    def is_header(names: list[str]) -> bool:
        return _text_format(FirstRow(path=name_of(path), cells=names, is_header=True)) is not None

    with open_table(path, is_header, "contig, start, end (1-based) and each sample", is_bed_row, is_locus_row) as table:
        text_format = _text_format(FirstRow.of(table))
        assert text_format is not None, "a table opens only at a header that matches, or at a row of a locus or a BED"
        if job.runner and not text_format.has_target_rows:
            raise NeedsOneReader
        return text_format.read(table, job), text_format.name


def _text_format(first_row: FirstRow) -> TextFormat | None:
    """Return the first text format that matches, if there is one."""
    for text_format in COUNT_FORMATS:
        if isinstance(text_format, TextFormat) and text_format.matches(first_row):
            return text_format
    return None
