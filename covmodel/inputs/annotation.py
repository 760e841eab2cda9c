"""The exons of one transcript for each gene, from a GTF or GFF3 file."""

import re
from contextlib import closing
from dataclasses import dataclass
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covmodel.errors import InputError
from covmodel.genome.contigs import canonical_contig
from covmodel.io.text import Chunk, FilePath, TextFile

N_FIELDS = 9
ATTRIBUTES = {  # each with its keys, the preferred one first
    "id": ("ID",),
    "parent": ("Parent",),
    "transcript": ("transcript_id",),
    "gene": ("gene_name", "gene"),
    "name": ("Name",),
    "gene_id": ("gene_id",),
}
PREFERRED_TAGS = ("MANE[_ ]Select", "Ensembl_canonical|RefSeq[_ ]Select")
BUILD_NAMES = {"GRCh37": "GRCh37|hg19", "GRCh38": "GRCh38|hg38", "CHM13": "CHM13"}
UNUSED = r"(?i)UTR|codon|^(biological_)?region$|match$"
REFSEQ_CHROMOSOME = re.compile(r"NC_0000(\d\d)\.\d+")


@dataclass(frozen=True)
class Annotation:
    path: str
    checksum: str
    genome: str | None  # as its header says
    exons: pd.DataFrame  # gene transcript contig strand exon start end coding, with exons numbered along the strand
    all_exons: pd.DataFrame  # contig start end, of every transcript


def read_annotation(path: FilePath) -> Annotation:
    with closing(TextFile(path)) as file:
        header: list[str] = []
        parts, is_last = [], ""
        for chunk in file.chunks():
            if is_last:  # only the checksum needs the sequences
                continue
            text, is_last, _ = file.decode(chunk.data, chunk.first_line).partition("##FASTA")
            header += re.findall(r"(?m)^#.*", text[:100_000]) if chunk.first_line == 1 else []
            parts.append(_features(text, chunk, file))
    features = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=["type"])
    if not (features["type"] == "exon").any():
        raise InputError(f"{file.path}: it has no exons. Give a gene annotation in GTF or GFF3.")
    features["contig"] = features["contig"].map({name: _contig(name) for name in features["contig"].unique()})
    pieces = _with_genes(features)
    exons = pieces[pieces["type"] == "exon"]
    if exons.empty:
        raise InputError(f"{file.path}: no exon names its transcript and gene. Give GENCODE's, Ensembl's or RefSeq's.")
    return Annotation(file.path, file.checksum, _build(header), _chosen(pieces), exons[["contig", "start", "end"]])


def _features(text: str, chunk: Chunk, file: TextFile) -> pd.DataFrame:
    lines = pc.split_pattern(pa.array([text]), "\n").flatten()
    is_feature = pc.match_substring_regex(lines, r"^[^#\s]")
    is_feature = pc.and_(is_feature, pc.invert(pc.match_substring_regex(lines, "^(track|browser) ")))
    is_bad = pc.and_(
        is_feature, pc.invert(pc.match_substring_regex(lines, r"^([^\t]*\t){3}\d{1,10}\t\d{1,10}(\t[^\t]*){4}"))
    )
    if (bad := pc.index(is_bad, True).as_py()) >= 0:
        raise file.error(chunk.first_line + bad, "this is no line of GTF or GFF3, which have nine fields between tabs.")
    fields = pc.split_pattern(lines.filter(is_feature), "\t", max_splits=N_FIELDS - 1)
    fields = fields.filter(pc.invert(pc.match_substring_regex(pc.list_element(fields, 2), UNUSED)))
    contig, _, kind, start, end, _, strand, _, attributes = (pc.list_element(fields, i) for i in range(N_FIELDS))
    columns = {"contig": contig, "type": kind, "start": start.cast(pa.int64()), "end": end.cast(pa.int64())}
    for name, keys in ATTRIBUTES.items():
        found = (pc.extract_regex(attributes, rf'(?:^|;)\s*{key}[ =]"?(?P<value>[^";]+)') for key in keys)
        columns[name] = pc.coalesce(*(pc.struct_field(match, "value") for match in found))
    tags = {f"tag{i}": pc.match_substring_regex(attributes, tag) for i, tag in enumerate(PREFERRED_TAGS)}
    return pa.table(columns | {"strand": strand} | tags).to_pandas()


def _contig(name: str) -> str:
    if match := REFSEQ_CHROMOSOME.fullmatch(name):
        name = {23: "X", 24: "Y"}.get(int(match[1]), str(int(match[1])))
    return canonical_contig(name)


def _with_genes(features: pd.DataFrame) -> pd.DataFrame:
    """Exons and coding stretches, each with its transcript, gene and the transcript's tags."""
    is_piece = features["type"].isin(["exon", "CDS"])
    pieces, others = features[is_piece], features[~is_piece]
    # GFF3 links features by ID and Parent, and an exon may have several parents. GTF repeats the transcript's id.
    pieces = pieces.assign(key=pieces["parent"].fillna(pieces["transcript"]).str.split(",")).explode("key")
    others = others.assign(key=others["id"].fillna(others["transcript"])).dropna(subset="key")
    known = others.drop_duplicates("key").set_index("key")
    transcript = known.reindex(pieces["key"])
    gene = known.reindex(transcript["parent"])
    pieces, transcript, gene = (table.reset_index(drop=True) for table in (pieces, transcript, gene))
    names = pieces["gene"]
    for other in (
        transcript["gene"],
        gene["gene"],
        gene["name"],
        pieces["gene_id"],
        gene["gene_id"],
        transcript["parent"],
    ):
        names = names.fillna(other)
    tags = {name: pieces[name] | transcript[name].eq(True) for name in pieces.columns if name.startswith("tag")}
    own = pieces["transcript"].fillna(transcript["transcript"]).fillna(pieces["key"])
    return pieces.assign(gene=names, transcript=own, **tags).dropna(subset=["gene", "key"])


def _chosen(pieces: pd.DataFrame) -> pd.DataFrame:
    """By the tags, or else the longest coding sequence, or else the longest transcript."""
    length, is_exon = pieces["end"] - pieces["start"] + 1, pieces["type"] == "exon"
    merits = [*(f"tag{i}" for i in range(len(PREFERRED_TAGS))), "coded", "length"]
    keys = ["gene", "contig", "key"]
    totals = pieces.assign(coded=length * ~is_exon, length=length * is_exon).groupby(keys)[merits].sum()
    totals[merits[:-2]] = totals[merits[:-2]].clip(upper=1)
    best = totals[totals["length"] > 0].sort_values(merits, ascending=False, kind="stable").reset_index()
    pieces = pieces.merge(best.drop_duplicates(["gene", "contig"])[keys])
    coded = pieces[pieces["type"] == "CDS"].groupby(keys, as_index=False).agg(low=("start", "min"), high=("end", "max"))
    exons = pieces[pieces["type"] == "exon"].drop_duplicates([*keys, "start"]).merge(coded, how="left")
    exons = exons.sort_values([*keys, "start"], ignore_index=True)
    by_gene = exons.groupby(keys)
    number = 1 + by_gene.cumcount().where(exons["strand"] != "-", by_gene.cumcount(ascending=False))
    coding = exons["low"].isna() | ((exons["end"] >= exons["low"]) & (exons["start"] <= exons["high"]))
    exons = exons.assign(exon=number, coding=coding, gene=exons["gene"].map(unquote))
    return exons[["gene", "transcript", "contig", "strand", "exon", "start", "end", "coding"]]


def _build(header: list[str]) -> str | None:
    """The last that a line names, since a lifted annotation names its source first."""
    for line in header:
        named = {match.start(): build for build, names in BUILD_NAMES.items() for match in re.finditer(names, line)}
        if named:
            return named[max(named)]
    return None
