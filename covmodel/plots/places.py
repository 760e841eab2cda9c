"""The targets that a plot shows for a contig, a region or a gene."""

import numpy as np
import pandas as pd

from covmodel.data.findings import Findings
from covmodel.errors import InputError
from covmodel.genome.contigs import canonical_contig
from covmodel.genome.intervals import overlaps
from covmodel.genome.loci import Locus, parse_locus
from covmodel.genome.transcripts import transcripts

GENE_FLANK_TARGETS = 5  # on each side, to show whether a CNV ends within the gene; by judgement
MAX_SUGGESTED_REGIONS = 5


def find_rows(findings: Findings, place: str) -> np.ndarray:
    """Return the rows of the targets at a place that a user typed. They are adjacent, and on one contig.

    The text is tried as a contig, a region, a gene in the targets' names, a target's whole name, and a gene of the
    annotation, in that order.
    """
    text = place.strip()
    targets = findings.targets
    contigs = {canonical_contig(name): name for name in targets["contig"].unique()}
    if canonical_contig(text) in contigs:
        return np.flatnonzero(targets["contig"] == contigs[canonical_contig(text)])

    locus = parse_locus(text)
    if locus is None or canonical_contig(locus.contig) not in contigs:
        if len(meant := findings.genes_meant_by(text)) == 1:
            text = meant[0]
        named_rows = _named_rows(findings, text)
        if len(named_rows):
            return _with_flanks(targets, named_rows, text)
        annotated = _annotated_extent(findings.exons, text)
        if annotated is not None:
            locus = annotated
            text = f"{locus.contig}:{locus.start}-{locus.end}"

    if locus is None or canonical_contig(locus.contig) not in contigs:
        unknown = text if locus is None else locus.contig
        raise InputError(
            f"No target lies in a gene or on a contig named {unknown!r}. Give a gene from the names in targets.tsv, "
            "or a region like chr17:41,196,312-41,277,500."
        )
    return _rows_in(targets, locus, text)


def _named_rows(findings: Findings, text: str) -> np.ndarray:
    """Return the rows of a gene, or else of the targets that have this whole name."""
    rows = findings.genes.rows_of(text)
    if len(rows) or not text:
        return rows
    return np.flatnonzero(findings.targets["name"].str.upper() == text.upper())


def _with_flanks(targets: pd.DataFrame, rows: np.ndarray, gene: str) -> np.ndarray:
    """Return the rows from a gene's first to its last, with a few more of the same contig on each side."""
    extents = targets.iloc[rows].groupby("contig", sort=False).agg({"start": "min", "end": "max"})
    if len(extents) > 1:
        suggested = extents.head(MAX_SUGGESTED_REGIONS).itertuples()
        regions = ", ".join(f"{contig}:{start}-{end}" for contig, start, end in suggested)
        raise InputError(f"{gene} lies on several contigs. Give one region, such as {regions}.")
    low = max(rows[0] - GENE_FLANK_TARGETS, 0)
    high = rows[-1] + 1 + GENE_FLANK_TARGETS
    return low + np.flatnonzero(targets["contig"].iloc[low:high] == extents.index[0])


def _annotated_extent(exons: pd.DataFrame | None, gene: str) -> Locus | None:
    """Return a gene's extent in the annotation, on the first contig that has it."""
    if exons is None:
        return None
    own = exons[exons["gene"].str.upper() == gene.upper()]
    if own.empty:
        return None
    first = transcripts(own).iloc[0]
    return Locus(contig=first["contig"], start=int(first["start"]), end=int(first["end"]))


def _rows_in(targets: pd.DataFrame, locus: Locus, text: str) -> np.ndarray:
    """Return the rows from the first target that touches a region to the last."""
    if locus.start > locus.end:
        raise InputError(f"{text} ends before it starts. Swap the two positions.")
    _, rows = overlaps(pd.DataFrame([locus]), targets)
    if not len(rows):
        raise InputError(f"No target lies in {text}. Widen the region, and check that it is on the run's genome build.")
    return np.arange(rows.min(), rows.max() + 1)
