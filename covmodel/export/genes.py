"""The genes that a result has targets in, and the samples that are known to be normal in each. Axis g is the genes."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from covmodel.data.findings import Findings
from covmodel.data.interval_genotypes import Intervals, genotype_intervals
from covmodel.data.no_call_lookup import touches
from covmodel.data.no_calls import EVERY_SAMPLE, NoCalls
from covmodel.genome.contigs import canonical_contig
from covmodel.genome.intervals import overlaps
from covmodel.genome.target_index import TargetIndex
from covmodel.genome.transcripts import transcripts


def gene_extents(findings: Findings) -> pd.DataFrame:
    """Return the genes that have targets, in genome order. Without an annotation, the targets' names give them."""
    targets = findings.targets
    if findings.exons is None:
        genes_t = pd.Series(findings.genes.names[findings.genes.code_t]).str.split(",")
        pairs = targets.assign(gene=genes_t, transcript="").explode("gene")
        extents = transcripts(pairs[pairs["gene"] != ""])
    else:
        extents = transcripts(findings.exons)
        targeted, _ = overlaps(extents, targets)
        extents = extents.iloc[np.unique(targeted)]
        spellings = {canonical_contig(name): name for name in targets["contig"].unique()}
        extents = extents.assign(contig=extents["contig"].map(spellings))
    order = np.lexsort((extents["start"], TargetIndex(targets).origins(extents)))
    return extents.iloc[order][["gene", "contig", "start", "end"]].reset_index(drop=True)


def exonic_overlaps(findings: Findings, events: pd.DataFrame, genes: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of each event and gene that overlap, and with an annotation do so in an exon."""
    event_n, gene_n = overlaps(events, genes)
    if findings.exons is None:
        return event_n, gene_n
    event_i, exon_i = overlaps(events, findings.exons)
    exonic = pd.MultiIndex.from_arrays([event_i, findings.exons["gene"].iloc[exon_i]])
    is_exonic_n = pd.MultiIndex.from_arrays([event_n, genes["gene"].iloc[gene_n]]).isin(exonic)
    return event_n[is_exonic_n], gene_n[is_exonic_n]


def confirmed_normal(findings: Findings, genes: Intervals, columns: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield some genes at a time, and whether each sample's genotype there is its ploidy, with no part a no-call."""
    region_g = findings.copy_ratios.region_t.take(genes.first_j, mode="clip")
    ploidy_rs = findings.evidence.baseline("ploidy_rs")[:, columns]
    no_calls = findings.evidence.no_calls
    of_anyone = NoCalls.of(no_calls.reason, sample=EVERY_SAMPLE, first=no_calls.first, stop=no_calls.stop)
    is_near_g = touches(of_anyone, np.array(EVERY_SAMPLE), genes.first_j, genes.stop_j)
    for part, found in genotype_intervals(findings, genes, columns, totals=False):
        is_normal_gs = found.genotypes.cn_js == ploidy_rs[region_g[part]]
        near = np.flatnonzero(is_near_g[part])
        is_normal_gs[near] &= ~touches(
            no_calls, columns, genes.first_j[part][near, None], genes.stop_j[part][near, None]
        )
        yield part, is_normal_gs
