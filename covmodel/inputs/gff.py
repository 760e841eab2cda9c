"""The features of a GTF or GFF3 file, as one table. The two formats differ only in how they write attributes."""

import re
from contextlib import closing
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covmodel.genome.accessions import build_of_accessions
from covmodel.genome.contigs import NAME_BY_NUMBER, canonical_contig, renamed_numbers
from covmodel.inputs.values import first_true
from covmodel.io.text import FilePath, TextFile, decode_line

# The nine fields of a line, in order.
FIELDS = ("contig", "source", "type", "start", "end", "score", "strand", "phase", "attributes")
# The attributes that are kept, each with its keys in a file. The preferred key comes first.
ATTRIBUTES = {
    "id": ("ID",),
    "parent": ("Parent",),
    "transcript": ("transcript_id",),
    "gene": ("gene_name", "gene"),
    "name": ("Name",),
    "gene_id": ("gene_id",),
}
# The tags that mark a gene's standard transcript, each with its pattern. The preferred tag comes first.
TAGS = {
    "is_mane": "MANE[_ ]Select",
    "is_clinical": "MANE[_ ]Plus[_ ]Clinical",
    "is_canonical": "Ensembl_canonical|RefSeq[_ ]Select",
}
# Comments are sought this far into the file. By judgement: a build is named in the first few lines.
HEADER_CHARACTERS = 100_000

_FEATURE_LINE = r"^([^\t]*\t){3}\d{1,10}\t\d{1,10}(\t[^\t]*){4}"
_UNUSED_TYPES = r"(?i)UTR|codon|^(biological_)?region$|match$"  # dropped early, since they are many


@dataclass(frozen=True)
class FeatureFile:
    """A GTF or GFF3 file that has been read."""

    path: str
    checksum: str
    header: list[str]  # its first comments
    genome: str | None  # the build that its contigs' accessions tell
    features: pd.DataFrame  # contig (canonical), type, start, end, strand, ATTRIBUTES, and a flag for each of TAGS


def read_features(path: FilePath) -> FeatureFile:
    """Read a GTF or GFF3 file, plain or gzipped."""
    header: list[str] = []
    parts = []
    has_reached_sequences = False
    with closing(TextFile(path)) as file:
        for chunk in file.chunks():
            if has_reached_sequences:  # only the checksum needs them
                continue
            text, marker, _ = decode_line(file.path, chunk.data, chunk.first_line).partition("##FASTA")
            has_reached_sequences = bool(marker)
            if chunk.first_line == 1:
                header = re.findall(r"(?m)^#.*", text[:HEADER_CHARACTERS])
            parts.append(_parse_features(_feature_lines(text, chunk.first_line, file)))
    features = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=["contig", "type"])
    genome = build_of_accessions(features["contig"].unique())
    features["contig"] = _canonical_contigs(features)
    return FeatureFile(path=file.path, checksum=file.checksum, header=header, genome=genome, features=features)


def _feature_lines(text: str, first_line: int, file: TextFile) -> pa.Array:
    """Return the lines that are not empty, comments or a browser's settings. Each of them must be a feature."""
    lines = pc.split_pattern(pa.array([text]), "\n").flatten()
    has_content = pc.match_substring_regex(lines, r"^[^#\s]")
    is_for_browser = pc.match_substring_regex(lines, "^(track|browser) ")
    is_feature = pc.and_not(has_content, is_for_browser)
    bad = first_true(pc.and_not(is_feature, pc.match_substring_regex(lines, _FEATURE_LINE)))
    if bad is not None:
        raise file.error(first_line + bad, "this is no line of GTF or GFF3, which have nine fields between tabs.")
    return lines.filter(is_feature)


def _parse_features(lines: pa.Array) -> pd.DataFrame:
    fields = pc.split_pattern(lines, "\t", max_splits=len(FIELDS) - 1)
    is_unused = pc.match_substring_regex(_field(fields, "type"), _UNUSED_TYPES)
    fields = fields.filter(pc.invert(is_unused))
    columns = {
        "contig": _field(fields, "contig"),
        "type": _field(fields, "type"),
        "start": _field(fields, "start").cast(pa.int64()),
        "end": _field(fields, "end").cast(pa.int64()),
        "strand": _field(fields, "strand"),
    }
    attributes = _field(fields, "attributes")
    for name, keys in ATTRIBUTES.items():
        columns[name] = pc.coalesce(*[_attribute(attributes, key) for key in keys])
    for name, pattern in TAGS.items():
        columns[name] = pc.match_substring_regex(attributes, pattern)
    return pa.table(columns).to_pandas()


def _field(fields: pa.Array, name: str) -> pa.Array:
    return pc.list_element(fields, FIELDS.index(name))


def _attribute(attributes: pa.Array, key: str) -> pa.Array:
    """Return the value of GTF's `key "value"` or GFF3's `key=value` in each line, or null where there is none."""
    match = pc.extract_regex(attributes, rf'(?:^|;)\s*{key}[ =]"?(?P<value>[^";]+)')
    return pc.struct_field(match, "value")


def _canonical_contigs(features: pd.DataFrame) -> pd.Series:
    """Return the canonical name of each feature's contig."""
    key_by_name = {name: canonical_contig(name) for name in features["contig"].unique()}
    keys = features["contig"].map(key_by_name)
    if NAME_BY_NUMBER.keys().isdisjoint(key_by_name.values()):
        return keys
    last_bases = features["end"].groupby(keys).max()
    return keys.replace(renamed_numbers({str(key): base for key, base in last_bases.items()}))
