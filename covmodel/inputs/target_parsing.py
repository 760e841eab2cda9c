"""From the columns of any input to checked targets, in the form that `targets.py` describes."""

import re
from collections.abc import Iterator, Mapping
from contextlib import closing

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from covmodel.core import limits
from covmodel.errors import InputError
from covmodel.genome.contigs import canonical_contig
from covmodel.genome.loci import LOCUS
from covmodel.inputs.columns import FRACTIONS, Columns
from covmodel.inputs.gene_columns import with_genes
from covmodel.inputs.targets import Source
from covmodel.inputs.values import DescribeRow, Values, as_fractions, as_positions, as_text, first_true
from covmodel.io.table import Table
from covmodel.io.text import Chunk, TextFile

SUMMARY_ROW = re.compile(r"(grand ?)?totals?|sum|mean|median|average", re.IGNORECASE)
# Much as in SAM. A summary row, a missing value or a mistyped "chrX." would pass for an autosome.
_CONTIG = re.compile(
    rf"(?!({SUMMARY_ROW.pattern}|nan?|n/a|none|null|inf|[\d.]+e\+\d+)$)\w[!#-:=?-~]*(?<![.,])", re.ASCII | re.IGNORECASE
)
_DECIMAL_CONTIG = re.compile(r"^(\d+)[.,]0+$")  # a column of numbers, written as 1.0
# A file's number of rows is projected only once this much has been read. By judgement: reading ahead skews less.
PROJECTED_AFTER_BYTES = 2**20


def check_target_count(n_targets: int, source: Source) -> None:
    """Refuse more targets than a cohort may have."""
    if n_targets > limits.MAX_TARGETS:
        raise InputError(f"{source.name}: it is past the limit of {limits.MAX_TARGETS:,} targets. Use wider bins.")


def target_chunks(table: Table) -> Iterator[Chunk]:
    """Yield a table's chunks, and refuse it once they pass the limit on targets.

    If the file looks set to pass the limit, its lines are counted first, to spare the user the wait for parsing.
    """
    file = table.file
    source = Source(file.path)
    is_counted = False
    for chunk in table.chunks:
        n_rows = _rows_through(chunk, table)
        check_target_count(n_rows, source)
        can_project = file.bytes_read > PROJECTED_AFTER_BYTES and file.fraction_read > 0
        if not is_counted and can_project and n_rows > limits.MAX_TARGETS * file.fraction_read:
            with closing(TextFile(file.location)) as again:
                for other in again.chunks():
                    check_target_count(_rows_through(other, table), source)
            is_counted = True
        yield chunk


def _rows_through(chunk: Chunk, table: Table) -> int:
    """Return the number of lines from below the header to the end of this chunk."""
    last_line = chunk.first_line + chunk.n_lines - 1
    return last_line - table.header_line


def values_by_role(entries: pa.Table, columns: Columns) -> dict[str, Values]:
    """Return the column of each role, from a table whose columns are named by their index."""
    return {role: entries[str(index)] for role, index in columns.roles.items()}


def parse_targets(given: Mapping[str, Values], lines: np.ndarray, columns: Columns, source: Source) -> pa.Table:
    """Check the values that are given for each role, and return them as targets, in the order of the input."""

    def describe(role: str) -> DescribeRow:
        name = columns.names[columns.roles[role]] if role in columns.roles else f"the target's {role}"
        return lambda row: f"{source.at(lines[row])}: {name}"

    if "locus" in given:
        given = {**given, **_split_loci(as_text(given["locus"]), describe("locus"))}
    contig_t = _as_contigs(given["contig"], describe("contig"))
    written_start_t = as_positions(given["start"], describe("start"))
    end_t = as_positions(given["end"], describe("end"))
    start_t = _one_based(written_start_t, contig_t, columns.zero_based, describe("start"))
    bad = first_true(end_t < start_t - 1)  # intervals of no length are judged later, by their counts
    if bad is not None:
        interval = f"{contig_t[bad].as_py()}:{written_start_t[bad]}-{end_t[bad]}"
        raise InputError(
            f"{source.at(lines[bad])}: the interval {interval} is reversed. "
            "Correct its start and end, or remove the row."
        )
    parsed = {"contig": contig_t, "start": start_t, "end": end_t, "line": lines}
    if "name" in given:
        names = with_genes(given["name"], given["gene"]) if "gene" in given else given["name"]
        parsed["name"] = _as_names(names)
    for role in FRACTIONS:
        if role in given:
            parsed[role] = as_fractions(given[role], describe(role))
    return pa.table(parsed)


def _one_based(written_t: np.ndarray, contig_t: pa.Array, zero_based: bool, describe: DescribeRow) -> np.ndarray:
    """Return the first base of each target, counted from 1."""
    start_t = written_t + int(zero_based)
    for row in np.flatnonzero(start_t == 0).tolist():
        # Panels that are otherwise 1-based add the whole mitochondrion as chrM:0-16571.
        if canonical_contig(contig_t[row].as_py()) != "MT":
            raise InputError(f"{describe(row)} is 0, but coordinates are 1-based. Add 1 to BED-style starts.")
        start_t[row] = 1
    return start_t


def _split_loci(loci: Values, describe: DescribeRow) -> dict[str, Values]:
    """Return the contig, start and end of each `contig:start-end`, still as text."""
    parts = pc.extract_regex(loci, f"^{LOCUS.pattern}$")
    bad = first_true(parts.is_null())
    if bad is not None:
        raise InputError(f"{describe(bad)} is {loci[bad].as_py()[:60]!r}. Write an interval as contig:start-end.")
    start = pc.struct_field(parts, "start")
    end = pc.struct_field(parts, "end")
    is_one_base = pc.equal(end, "")
    return {"contig": pc.struct_field(parts, "contig"), "start": start, "end": pc.if_else(is_one_base, start, end)}


def _as_names(values: Values) -> Values:
    """Return names without tabs and line breaks, which would break the tables that they are written to."""
    names = as_text(values)
    if pc.all(pc.ascii_is_printable(names), min_count=0).as_py():
        return names
    return pc.replace_substring_regex(names, r"[\t\r\n]", " ")


def _as_contigs(values: Values, describe: DescribeRow) -> pa.DictionaryArray:
    """Return the contigs as a dictionary, so that each spelling is checked once."""
    if values.type != pa.string() or values.null_count:
        values = as_text(values)
    coded = values.dictionary_encode()
    if isinstance(coded, pa.ChunkedArray):
        coded = coded.combine_chunks()
    spellings = [_DECIMAL_CONTIG.sub(r"\1", spelling.strip()) for spelling in coded.dictionary.to_pylist()]
    for code, spelling in enumerate(spellings):
        fix = _fix_for_contig(spelling)
        if fix is not None:
            row = coded.indices.index(code).as_py()
            shown = repr(spelling[:60]) if spelling else "empty"
            raise InputError(f"{describe(row)} is {shown}, not a contig's name. {fix}")
    return pa.DictionaryArray.from_arrays(coded.indices, pa.array(spellings, pa.string()), safe=False)


def _fix_for_contig(spelling: str) -> str | None:
    """Return what the user should do about text that is not a contig's name, or None if it is one."""
    if ";" in spelling:
        return "It looks like several features in one row. Give each its own: featureCounts does so with -f."
    if not _CONTIG.fullmatch(spelling):
        return "Spell it as the reference does, or remove the row if it is not a target."
    return None
