"""The exons of one transcript for each gene, from a GTF or GFF3 file."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

import pandas as pd

from covmodel.core.log import get_logger
from covmodel.data.columns import EXONS
from covmodel.errors import InputError
from covmodel.genome.builds import builds_named_in
from covmodel.inputs.gff import TAGS, read_features
from covmodel.io.text import FilePath

logger = get_logger(__name__)

# A transcript is known by its `key` in the file. A gene in a PAR has one on X and one on Y.
_TRANSCRIPT = ["gene", "contig", "key"]


@dataclass(frozen=True)
class Annotation:
    """A gene annotation that has been read."""

    path: str
    checksum: str
    genome: str | None  # the build that its header names
    exons: pd.DataFrame  # of the transcript that was chosen for each gene, with the columns of exons.tsv
    all_exons: pd.DataFrame  # the contig, start and end of the exons of every transcript


def read_annotation(path: FilePath) -> Annotation:
    """Read a GTF or GFF3 file, and choose one transcript for each gene."""
    file = read_features(path)
    if not (file.features["type"] == "exon").any():
        raise InputError(f"{file.path}: it has no exons. Give a gene annotation in GTF or GFF3.")
    pieces = _transcript_pieces(file.features)
    all_exons = pieces[pieces["type"] == "exon"]
    if all_exons.empty:
        raise InputError(f"{file.path}: no exon names its transcript and gene. Give GENCODE's, Ensembl's or RefSeq's.")
    exons = _exon_table(pieces.merge(_choose_transcripts(pieces)))
    logger.info("Read %d exons of %d genes from %s", len(exons), exons["gene"].nunique(), file.path)
    return Annotation(
        path=file.path,
        checksum=file.checksum,
        genome=_build_named_in(file.header),
        exons=exons,
        all_exons=all_exons[["contig", "start", "end"]],
    )


def _transcript_pieces(features: pd.DataFrame) -> pd.DataFrame:
    """Return the exon and CDS features, each with its transcript's key, name and tags, and with its gene."""
    is_piece = features["type"].isin(["exon", "CDS"])
    pieces = features[is_piece]
    others = features[~is_piece]
    # GFF3 links features by ID and Parent, and an exon may have several parents. GTF repeats the transcript's id.
    parents = pieces["parent"].fillna(pieces["transcript"]).str.split(",")
    pieces = pieces.assign(key=parents).explode("key").reset_index(drop=True)
    others = others.assign(key=others["id"].fillna(others["transcript"]))
    by_key = others.dropna(subset="key").drop_duplicates("key").set_index("key")
    # Both have a row for each piece, which is empty if the file lacks that feature.
    transcript = by_key.reindex(pieces["key"]).reset_index(drop=True)
    gene = by_key.reindex(transcript["parent"]).reset_index(drop=True)

    gene_names = _first_known(
        pieces["gene"],
        transcript["gene"],
        gene["gene"],
        gene["name"],
        pieces["gene_id"],
        gene["gene_id"],
        transcript["parent"],
    )
    transcript_names = _first_known(pieces["transcript"], transcript["transcript"], pieces["key"])
    tags = {tag: pieces[tag] | transcript[tag].eq(True) for tag in TAGS}
    return pieces.assign(gene=gene_names, transcript=transcript_names, **tags).dropna(subset=["gene", "key"])


def _first_known(preferred: pd.Series, *fallbacks: pd.Series) -> pd.Series:
    """Return for each row the value of the first column that has one."""
    for fallback in fallbacks:
        preferred = preferred.fillna(fallback)
    return preferred


def _choose_transcripts(pieces: pd.DataFrame) -> pd.DataFrame:
    """Return each gene's best transcript: by its tags, or else the longest coding sequence, or else the longest."""
    length = pieces["end"] - pieces["start"] + 1
    is_exon = pieces["type"] == "exon"
    tags = list(TAGS)
    merits = [*tags, "coding_length", "exon_length"]
    measured = pieces.assign(coding_length=length * ~is_exon, exon_length=length * is_exon)
    totals = measured.groupby(_TRANSCRIPT)[merits].sum()
    totals[tags] = totals[tags].clip(upper=1)  # a tag counts once, however many pieces have it
    with_exons = totals[totals["exon_length"] > 0]
    best_first = with_exons.sort_values(merits, ascending=False, kind="stable").reset_index()
    return best_first.drop_duplicates(["gene", "contig"])[_TRANSCRIPT]


def _exon_table(pieces: pd.DataFrame) -> pd.DataFrame:
    """Return the exons among some transcripts' pieces, numbered along the strand."""
    cds_by_transcript = pieces[pieces["type"] == "CDS"].groupby(_TRANSCRIPT, as_index=False)
    coding_spans = cds_by_transcript.agg(coding_start=("start", "min"), coding_end=("end", "max"))
    exons = pieces[pieces["type"] == "exon"].drop_duplicates([*_TRANSCRIPT, "start"])
    exons = exons.merge(coding_spans, how="left").sort_values([*_TRANSCRIPT, "start"], ignore_index=True)

    by_transcript = exons.groupby(_TRANSCRIPT)
    n_earlier = by_transcript.cumcount().where(exons["strand"] != "-", by_transcript.cumcount(ascending=False))
    # Where a transcript has no CDS, nothing sets an exon apart as untranslated, so all are taken as coding.
    lacks_cds = exons["coding_start"].isna()
    touches_cds = (exons["end"] >= exons["coding_start"]) & (exons["start"] <= exons["coding_end"])
    return EXONS.build(
        gene=exons["gene"].map(unquote),
        transcript=exons["transcript"],
        contig=exons["contig"],
        strand=exons["strand"],
        exon=n_earlier + 1,
        start=exons["start"],
        end=exons["end"],
        coding=lacks_cds | touches_cds,
    )


def _build_named_in(header: list[str]) -> str | None:
    """Return the last build in the first line that names any, since a lifted annotation names its source first."""
    for line in header:
        words = re.findall(r"[A-Za-z0-9]+", line) if builds_named_in(line) else []
        named = [build for word in words for build in builds_named_in(word)]
        if named:
            return named[-1]
    return None
