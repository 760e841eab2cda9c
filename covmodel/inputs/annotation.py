"""The exons of each gene, from a GTF or GFF3 file.

One transcript of each gene is the main one, and is kept whole. Of the others, only the exons that add to it are kept.
"""

from dataclasses import dataclass
from urllib.parse import unquote

import numpy as np
import pandas as pd

from covmodel.core.log import get_logger
from covmodel.data.columns import EXONS
from covmodel.errors import InputError
from covmodel.genome.builds import build_named_in
from covmodel.genome.intervals import overlaps
from covmodel.genome.transcripts import MAIN, OTHER, PLUS_CLINICAL
from covmodel.inputs.gff import TAGS, read_features
from covmodel.io.text import FilePath

logger = get_logger(__name__)

# A transcript is known by its `key` in the file. A gene in a PAR has one on X and one on Y.
_GENE = ["gene", "contig"]
_TRANSCRIPT = [*_GENE, "key"]


@dataclass(frozen=True)
class Annotation:
    """A gene annotation that has been read."""

    path: str
    checksum: str
    genome: str | None  # the build that its header names
    exons: pd.DataFrame  # with the columns of exons.tsv
    all_exons: pd.DataFrame  # the contig, start and end of the exons of every transcript


def read_annotation(path: FilePath) -> Annotation:
    """Read a GTF or GFF3 file, and choose the main transcript of each gene."""
    file = read_features(path)
    if not (file.features["type"] == "exon").any():
        raise InputError(f"{file.path}: it has no exons. Give a gene annotation in GTF or GFF3.")
    pieces = _transcript_pieces(file.features)
    all_exons = pieces[pieces["type"] == "exon"]
    if all_exons.empty:
        raise InputError(f"{file.path}: no exon names its transcript and gene. Give GENCODE's, Ensembl's or RefSeq's.")
    exons = _exon_table(pieces)
    logger.info("Read %d exons of %d genes from %s", len(exons), exons["gene"].nunique(), file.path)
    return Annotation(
        path=file.path,
        checksum=file.checksum,
        genome=file.genome or build_named_in(file.header),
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


def _exon_table(pieces: pd.DataFrame) -> pd.DataFrame:
    """Return exons.tsv. Each gene's transcripts come in the order of their merit."""
    # Numbers stand for the names, which are slow to group by.
    pieces = pieces.assign(
        gene_number=pieces.groupby(_GENE).ngroup(), transcript_number=pieces.groupby(_TRANSCRIPT).ngroup()
    )
    exons = _numbered_exons(pieces).join(_rank_transcripts(pieces), on="transcript_number")
    exons = exons.sort_values(["gene_number", "rank", "start"], ignore_index=True)
    exons = exons[_adds_to_gene(exons)].reset_index(drop=True)
    return EXONS.build(
        gene=exons["gene"].map(unquote),
        transcript=exons["transcript"],
        contig=exons["contig"],
        strand=exons["strand"],
        exon=exons["exon"],
        start=exons["start"],
        end=exons["end"],
        coding=exons["coding"],
        kind=exons["kind"],
        coding_start=exons["coding_start"],
        coding_end=exons["coding_end"],
    )


def _rank_transcripts(pieces: pd.DataFrame) -> pd.DataFrame:
    """Return each transcript's `rank` and `kind`. The best has the best tags, or else the longest coding sequence."""
    length = pieces["end"] - pieces["start"] + 1
    is_exon = pieces["type"] == "exon"
    tags = list(TAGS)
    merits = [*tags, "coding_length", "exon_length"]
    measured = pieces.assign(coding_length=length * ~is_exon, exon_length=length * is_exon)
    totals = measured.groupby(["transcript_number", "gene_number"])[merits].sum()
    totals[tags] = totals[tags].clip(upper=1)  # a tag counts once, however many pieces have it
    with_exons = totals[totals["exon_length"] > 0]
    best_first = with_exons.sort_values(merits, ascending=False, kind="stable").reset_index("gene_number")
    is_main = ~best_first["gene_number"].duplicated()
    kind = np.select([is_main, best_first["is_clinical"] > 0], [MAIN, PLUS_CLINICAL], OTHER)
    return pd.DataFrame({"rank": np.arange(len(kind)), "kind": kind}, index=best_first.index)


def _numbered_exons(pieces: pd.DataFrame) -> pd.DataFrame:
    """Return the exons among the pieces, with their number along the strand, and their coding bases."""
    cds_by_transcript = pieces[pieces["type"] == "CDS"].groupby("transcript_number")
    coding_spans = cds_by_transcript.agg(coding_start=("start", "min"), coding_end=("end", "max"))
    columns = ["gene", "gene_number", "transcript", "transcript_number", "contig", "strand", "start", "end"]
    exons = pieces.loc[pieces["type"] == "exon", columns].drop_duplicates(["transcript_number", "start"])
    exons = exons.join(coding_spans, on="transcript_number").sort_values("start")

    by_transcript = exons.groupby("transcript_number")
    n_earlier = by_transcript.cumcount().where(exons["strand"] != "-", by_transcript.cumcount(ascending=False))
    # Where a transcript has no CDS, nothing sets an exon apart as untranslated, so all are taken as coding.
    lacks_cds = exons["coding_start"].isna()
    touches_cds = (exons["end"] >= exons["coding_start"]) & (exons["start"] <= exons["coding_end"])
    return exons.assign(
        exon=n_earlier + 1,
        coding=lacks_cds | touches_cds,
        coding_start=exons["start"].clip(lower=exons["coding_start"]).where(touches_cds, 0).astype(np.int64),
        coding_end=exons["end"].clip(upper=exons["coding_end"]).where(touches_cds, 0).astype(np.int64),
    )


def _adds_to_gene(exons: pd.DataFrame) -> np.ndarray:
    """Tell which exons to keep: the main ones, those with other bases, and the ends of a transcript that sticks out."""
    is_main = (exons["kind"] == MAIN).to_numpy()
    main = exons[is_main]
    start = exons["start"].to_numpy()
    end = exons["end"].to_numpy()
    own, other = overlaps(exons, main, same=["gene_number"])
    is_inside = (start[own] >= start[is_main][other]) & (end[own] <= end[is_main][other])
    is_new = ~exons.duplicated(["gene_number", "start", "end"]).to_numpy()
    is_new[own[is_inside]] = False

    by_transcript = exons.groupby("transcript_number")
    first = by_transcript["start"].transform("min").to_numpy()
    last = by_transcript["end"].transform("max").to_numpy()
    gene = exons["gene_number"]
    main_first = gene.map(main.groupby("gene_number")["start"].min()).to_numpy()
    main_last = gene.map(main.groupby("gene_number")["end"].max()).to_numpy()
    sticks_out = (first < main_first) | (last > main_last)
    return is_main | is_new | (sticks_out & ((start == first) | (end == last)))
