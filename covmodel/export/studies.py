"""For association studies: each gene's copy number in each sample, and PLINK's files."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from covmodel.calls.exons import transcripts
from covmodel.data.findings import Findings
from covmodel.data.genotype_table import genotype_tables
from covmodel.export.selection import Selection
from covmodel.genome.contigs import canonical_contig
from covmodel.genome.intervals import overlaps
from covmodel.genome.target_index import TargetIndex
from covmodel.io import bgzf
from covmodel.io.names import percent_encoded
from covmodel.io.tsv import tsv_bytes

PLINK_CHROMOSOMES = {str(number): number for number in range(1, 23)} | {"X": 23, "Y": 24}
NOT_IN_PLINK_ID = re.compile(r"""[\s"]|^0$""")


def _gene_extents(result: Findings) -> pd.DataFrame:
    """The genes that have targets, in genome order."""
    targets, index = result.targets, TargetIndex(result.targets)
    if result.exons is None:
        named = targets.assign(gene=pd.Series(result.genes.names[result.genes.code_t]).str.split(",")).explode("gene")
        extents = transcripts(named[named["gene"] != ""].assign(transcript=""))
    else:
        extents = transcripts(result.exons)
        extents = extents.iloc[np.unique(overlaps(extents, targets)[0])]
        extents["contig"] = extents["contig"].map({canonical_contig(name): name for name in targets["contig"].unique()})
    return extents.iloc[np.lexsort((extents["start"], index.origins(extents)))][["gene", "contig", "start", "end"]]


def write_gene_matrix(selection: Selection, folder: Path) -> None:
    """A PASS call's copy number, or else the normal one where the genotype confirms it, or else nothing."""
    result, calls, n_samples = selection.result, selection.passing, len(selection.columns)
    genes = _gene_extents(result).reset_index(drop=True)
    calls = calls.iloc[np.argsort(np.abs(calls["cn"] - calls["ploidy"]) + (calls["type"] == "DEL") / 2, kind="stable")]
    call_n, gene_n = overlaps(calls, genes)
    sample_n, done = pd.Index(selection.names).get_indexer(pd.Index(calls["sample"]))[call_n], 0
    with open(folder / "genes.tsv.gz", "wb") as file:
        empty = pa.table([pa.array([], pa.string())] * (4 + n_samples), names=[*genes.columns, *selection.names])
        bgzf.write_blocks(file, tsv_bytes(empty))
        for table in genotype_tables(result, genes, selection.columns) if len(genes) else ():
            cn_gs = (
                table["cn"]
                .where(table["cn"] == table["ploidy"])
                .to_numpy(float, na_value=np.nan)
                .reshape(-1, n_samples)
                .copy()
            )
            own = (gene_n >= done) & (gene_n < done + len(cn_gs))
            cn_gs[gene_n[own] - done, sample_n[own]] = calls["cn"].to_numpy()[call_n[own]]  # the most severe is last
            places = pa.Table.from_pandas(genes.iloc[done : done + len(cn_gs)], preserve_index=False)
            columns = [*places.columns, *(pa.array(cn_g, from_pandas=True) for cn_g in cn_gs.T)]
            bgzf.write_blocks(file, tsv_bytes(pa.table(columns, names=empty.column_names), header=False))
            done += len(cn_gs)
        file.write(bgzf.END_OF_FILE)


def write_plink(selection: Selection, folder: Path) -> None:
    """Failed samples are left out of the .fam file, where they would count as having no CNV."""
    samples, calls = selection.result.samples.iloc[selection.columns], selection.passing
    samples, ids = (
        samples[~samples["failed"]],
        {name: percent_encoded(name, NOT_IN_PLINK_ID) for name in selection.names},
    )
    sex = samples["sex"].map({"XY": 1, "XX": 2}).fillna(0).astype(int)
    people = pd.DataFrame({"FID": samples["sample"].map(ids)}).assign(IID=lambda table: table["FID"])
    (folder / "calls.fam").write_bytes(
        tsv_bytes(people.assign(father=0, mother=0, sex=sex, phenotype=-9), header=False)
    )

    calls = calls.assign(chromosome=[PLINK_CHROMOSOMES.get(canonical_contig(name), 0) for name in calls["contig"]])
    calls = calls[calls["chromosome"] > 0]
    columns = {
        "FID": calls["sample"].map(ids),
        "IID": calls["sample"].map(ids),
        "CHR": calls["chromosome"],
        "BP1": calls["start"],
        "BP2": calls["end"],
        # PLINK reads 0 and 1 as deletions and 3 and 4 as duplications, whatever the ploidy.
        "TYPE": np.where(
            calls["type"] == "DEL", calls["cn"].clip(0, 1), (calls["cn"] - calls["ploidy"] + 2).clip(3, 4)
        ),
        "SCORE": calls["quality"],
        "SITES": calls["targets"],
    }
    (folder / "calls.cnv").write_bytes(tsv_bytes(pd.DataFrame(columns)))
    borders = (
        zip(calls["chromosome"], bases, strict=True) for bases in (calls["start"], calls["end"], calls["end"] + 1)
    )
    markers = sorted({marker for each in borders for marker in each})
    (folder / "calls.cnv.map").write_text(
        "".join(f"{number}\tp{number}-{base}\t0\t{base}\n" for number, base in markers)
    )
