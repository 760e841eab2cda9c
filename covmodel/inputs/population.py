"""The frequencies of CNVs in a population, from a table such as DECIPHER's or a VCF such as gnomAD's.

Such a file can have millions of rows, so it is read in chunks, by Arrow.
"""

import os
import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covmodel.core.limits import MAX_POSITION
from covmodel.errors import InputError
from covmodel.genome.builds import build_named_in, build_of_lengths
from covmodel.genome.contigs import canonical_contig
from covmodel.inputs.columns import is_bed_name
from covmodel.inputs.small_table import BLANKS, columns_named
from covmodel.io.paths import is_variant_file
from covmodel.io.table import Table, open_table
from covmodel.io.text import FilePath, TextFile, decode_line, line_error

# The names that each column may have, as `heading_key` spells them. Of several, the one listed earlier is used.
_SYNONYMS = {
    "contig": ("contig", "chr", "chrom", "chromosome"),
    "start": ("start", "chromstart", "pos", "position"),
    "end": ("end", "chromend", "stop"),
    "DEL": ("deletionfrequency", "lossfrequency", "delfrequency", "delfreq"),
    "DUP": ("duplicationfrequency", "gainfrequency", "dupfrequency", "dupfreq"),
    "DEL_seen": ("deletionobservations",),
    "DUP_seen": ("duplicationobservations",),
    "type": ("svtype", "type", "cnvtype"),
    "frequency": ("frequency", "af", "sf", "freq", "allelefrequency"),
    "filter": ("filter",),
}
_EXPECTED = "contig, start and end, with type and frequency or with deletion_frequency and duplication_frequency"
_TYPES = {"DEL": r"DEL(?!:ME)|LOSS|-1$|CN0|M?CNV", "DUP": r"DUP|GAIN|1$|M?CNV"}  # a CNV of many alleles is both
# Structural variants that are neither, as gnomAD and the 1000 Genomes Project name them. Their rows are passed over.
_OTHER_TYPES = r"DEL:ME|INS|INV|BND|CPX|COMPLEX|CTX|TRA|ALU|LINE1|SVA|CN\d"
_INFO_FREQUENCIES = ("CN_NONREF_FREQ", "AF", "SF")  # gnomAD's for many alleles, the standard one, and its exomes'
MIN_OBSERVATIONS = 2  # by judgement: one carrier in a small study makes a high frequency


@dataclass(frozen=True)
class Population:
    """One file that has been read."""

    path: str
    checksum: str
    genome: str | None
    cnvs: pd.DataFrame  # contig, start, end, type and frequency


def read_population(path: FilePath) -> Population:
    """Return the deletions and duplications of a file that pass its filters."""
    header: list[str] = []
    if is_variant_file(path):
        with closing(TextFile(path)) as file:
            parts = list(_vcf_parts(file, header))
    else:
        with open_table(path, lambda cells: bool(_find_columns(cells)), _EXPECTED) as table:
            file = table.file
            header += table.preamble
            parts = list(_table_parts(table))
    if not any(map(len, parts)):
        raise InputError(
            f"{file.path}: it has no deletion or duplication with a frequency. In a VCF, that is AF or SF."
        )
    lengths = re.findall(r"(?m)^##contig=<ID=([^,>]+).*?length=(\d+)", "\n".join(header))
    titles = [line for line in header if not line.startswith("##") or line.startswith("##reference")]
    genome = build_of_lengths({canonical_contig(name): int(length) for name, length in lengths})
    return Population(
        path=file.path,
        checksum=file.checksum,
        genome=genome or build_named_in([*titles, os.path.basename(file.path)]),
        cnvs=pd.concat(parts, ignore_index=True),
    )


def _find_columns(cells: list[str]) -> dict[str, int]:
    columns = columns_named(cells, _SYNONYMS)
    if not columns.keys() >= {"contig", "start", "end"}:
        return {}
    return columns if columns.keys() & _TYPES.keys() or columns.keys() >= {"type", "frequency"} else {}


def _table_parts(table: Table) -> Iterator[pd.DataFrame]:
    """Yield the CNVs of each chunk of a table."""
    path = table.file.path
    columns = _find_columns(table.names)
    is_typed_by_row = _TYPES.keys().isdisjoint(columns)  # DECIPHER's table has a column for each type instead
    for chunk in table.chunks:
        cells, line_n = table.cells(chunk)
        texts = pd.DataFrame({meaning: cells[str(at)].to_pandas() for meaning, at in columns.items()})
        texts = texts.set_index(line_n).fillna("")
        if is_typed_by_row:
            has_frequency = texts["frequency"] != ""
            _require_known_types(texts.loc[has_frequency, "type"], path)
        yield _cnvs(texts, path, counts_from_0=is_bed_name(path))


def _require_known_types(types: pd.Series, path: str) -> None:
    """Refuse a table's row whose type cannot be read. If it were passed over, a common CNV would look rare."""
    known = "|".join([*_TYPES.values(), _OTHER_TYPES])
    distinct = types.drop_duplicates()
    for line, spelling in zip(distinct.index, distinct, strict=True):
        if not _is_type(known, spelling):
            raise line_error(path, line, f"{spelling!r} is not a type of CNV. Write DEL or DUP.")


def _is_type(pattern: str, spelling: str) -> bool:
    """Tell whether a cell names one of a pattern's types, in any letter case and with or without angle brackets."""
    return bool(re.match(pattern, spelling.strip(" <>").upper()))


def _vcf_parts(file: TextFile, header: list[str]) -> Iterator[pd.DataFrame]:
    """Yield the CNVs of each chunk, and add its header lines to `header`. Only the first eight fields are read."""
    for chunk in file.chunks():
        lines = pc.split_pattern(pa.array([decode_line(file.path, chunk.data, chunk.first_line)]), "\n").flatten()
        header += lines.filter(pc.starts_with(lines, "##")).to_pylist()
        is_record = pc.match_substring_regex(lines, r"^[^#\s]")
        line_n = chunk.first_line + np.flatnonzero(is_record)
        fields = pc.split_pattern(lines.filter(is_record), "\t", max_splits=8)
        if len(short := line_n[np.asarray(pc.list_value_length(fields)) < 8]):
            raise file.error(short[0], "this is no line of a VCF, which has eight or more fields between tabs.")
        contig, position, _, _, alt, _, filters, info = (pc.list_element(fields, at) for at in range(8))
        columns = {
            "contig": contig,
            "start": position,
            "end": _info(info, "END"),
            "type": pc.if_else(pc.starts_with(alt, "<"), pc.utf8_trim(alt, "<>"), _info(info, "SVTYPE")),
            "frequency": pc.coalesce(*[_info(info, key) for key in _INFO_FREQUENCIES]),
            "filter": filters,
        }
        texts = pa.table(columns).to_pandas().set_index(line_n)
        yield _cnvs(texts[texts["end"].notna()].fillna(""), file.path, counts_from_0=True)


def _info(info: pa.Array, key: str) -> pa.Array:
    """Return the first value of a key in each INFO, or null."""
    return pc.struct_field(pc.extract_regex(info, rf"(?:^|;){key}=(?P<value>[^;,]+)"), "value")


def _cnvs(texts: pd.DataFrame, path: str, counts_from_0: bool) -> pd.DataFrame:
    """Return the CNVs in some rows of text, whose index is their lines."""
    if "filter" in texts:
        texts = texts[texts["filter"].str.upper().isin(["PASS", "MULTIALLELIC", ".", ""])]
    parts = []
    for kind, pattern in _TYPES.items():
        if kind in texts:
            own = texts.assign(frequency=texts[kind])
        elif _TYPES.keys().isdisjoint(texts.columns):
            spellings = [each for each in texts["type"].unique() if _is_type(pattern, each)]
            own = texts[texts["type"].isin(spellings)]
        else:
            continue
        frequency = _numbers(own["frequency"], 1, path, "a frequency from 0 to 1")
        is_seen = frequency > 0
        if f"{kind}_seen" in own:
            is_seen &= ~(pd.to_numeric(own[f"{kind}_seen"], errors="coerce") < MIN_OBSERVATIONS)
        own = own[is_seen]
        start = _positions(own["start"], path)
        end = _positions(own["end"], path)
        columns = {"contig": own["contig"], "start": start + counts_from_0, "end": end, "frequency": frequency[is_seen]}
        parts.append(pd.DataFrame(columns).assign(type=kind))
    return pd.concat(parts)


def _positions(texts: pd.Series, path: str) -> pd.Series:
    """Return some cells as positions, of which none may be blank."""
    numbers = _numbers(texts, MAX_POSITION, path, "a position")
    if numbers.hasnans:
        raise line_error(path, numbers.index[numbers.isna()][0], "give the CNV's start and end.")
    return numbers.astype(np.int64)


def _numbers(texts: pd.Series, most: float, path: str, what: str) -> pd.Series:
    """Return some cells as numbers, with NaN for a blank. A spreadsheet may have saved a decimal comma."""
    numbers = pd.to_numeric(texts.str.replace(",", "." if most == 1 else ""), errors="coerce").astype(np.float64)
    bad = texts[~numbers.between(0, most) & ~texts.str.strip().str.lower().isin(BLANKS)]
    if len(bad):
        raise line_error(path, bad.index[0], f"{bad.iloc[0]!r} is not {what}.")
    return numbers
