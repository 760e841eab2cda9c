"""Each gene's copy number in each sample, for association studies. Axis g is the genes."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from covmodel.calls.exons import transcripts
from covmodel.data.findings import Findings
from covmodel.data.genotype_table import genotype_tables
from covmodel.data.no_call_lookup import touches
from covmodel.export.selection import Selection
from covmodel.genome.contigs import canonical_contig
from covmodel.genome.intervals import overlaps
from covmodel.genome.target_index import TargetIndex
from covmodel.io import bgzf
from covmodel.io.tsv import tsv_bytes


def write_gene_matrix(selection: Selection, folder: Path) -> None:
    """Write genes.tsv.gz, with a row for each gene and a column for each sample.

    A value is the copy number of a PASS call in the gene. Without one, it is the normal copy number if the genotype
    confirms that and no part of the gene is a no-call, and is otherwise left empty.
    """
    genes = _gene_extents(selection.findings)
    names = [*genes.columns, *selection.names]
    header = pa.table([pa.array([], pa.string())] * len(names), names=names)
    with open(folder / "genes.tsv.gz", "wb") as file:
        bgzf.write_blocks(file, tsv_bytes(header))
        for some_genes, cn_gs in _copy_numbers(selection, genes):
            places = pa.Table.from_pandas(some_genes, preserve_index=False)
            sample_columns = [pa.array(cn_g, from_pandas=True) for cn_g in cn_gs.T]
            table = pa.table([*places.columns, *sample_columns], names=names)
            bgzf.write_blocks(file, tsv_bytes(table, header=False))
        file.write(bgzf.END_OF_FILE)


def _gene_extents(findings: Findings) -> pd.DataFrame:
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


def _copy_numbers(selection: Selection, genes: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, np.ndarray]]:
    """Yield the genes a part at a time, with their copy numbers in the chosen samples."""
    if genes.empty:
        return
    # Where a gene has several calls, the last one is kept: the largest change, and a loss before an equal gain.
    calls = selection.passing
    severity_j = np.abs(calls["cn"] - calls["ploidy"]) + 0.5 * (calls["type"] == "DEL")
    calls = calls.iloc[np.argsort(severity_j, kind="stable")]
    call_n, gene_n = overlaps(calls, genes)
    sample_n = pd.Index(selection.names).get_indexer(pd.Index(calls["sample"]))[call_n]
    cn_n = calls["cn"].to_numpy()[call_n]

    no_calls = selection.findings.evidence.no_calls
    first_g, stop_g = selection.findings.rows_of(genes)
    low = 0
    for genotypes in genotype_tables(selection.findings, genes, selection.columns):
        confirmed = genotypes["cn"].where(genotypes["cn"] == genotypes["ploidy"])
        cn_gs = confirmed.to_numpy(float, na_value=np.nan).reshape(-1, len(selection.columns)).copy()
        high = low + len(cn_gs)
        cn_gs[touches(no_calls, selection.columns, first_g[low:high, None], stop_g[low:high, None])] = np.nan
        is_here_n = (gene_n >= low) & (gene_n < high)
        cn_gs[gene_n[is_here_n] - low, sample_n[is_here_n]] = cn_n[is_here_n]
        yield genes.iloc[low:high], cn_gs
        low = high
