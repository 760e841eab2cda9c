"""Each gene's copy number in each sample, and the number that it should have. Axis g is the genes."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa

from covmodel.data.genotypes import NO_CALL
from covmodel.data.interval_genotypes import Intervals
from covmodel.export.genes import confirmed_normal, gene_extents
from covmodel.export.selection import Selection
from covmodel.genome.intervals import overlaps
from covmodel.io import bgzf
from covmodel.io.tsv import tsv_bytes


def write_gene_matrix(selection: Selection, folder: Path) -> None:
    """Write genes.tsv.gz and gene_ploidy.tsv.gz, each with a row for each gene and a column for each sample.

    A value is the copy number of a PASS call in the gene. Without one, it is the normal copy number if the genotype
    confirms that and no part of the gene is a no-call, and is otherwise left empty.
    """
    genes = gene_extents(selection.findings)
    names = [*genes.columns, *selection.names]
    header = tsv_bytes(pa.table([pa.array([], pa.string())] * len(names), names=names))
    with open(folder / "genes.tsv.gz", "wb") as copies, open(folder / "gene_ploidy.tsv.gz", "wb") as ploidies:
        for file in (copies, ploidies):
            bgzf.write_blocks(file, header)
        for part, cn_gs, normal_gs in _copy_numbers(selection, genes):
            places = bytes(tsv_bytes(genes.iloc[part], header=False)).split(b"\n")[:-1]
            _write_rows(copies, places, cn_gs)
            _write_rows(ploidies, places, normal_gs)
        for file in (copies, ploidies):
            file.write(bgzf.END_OF_FILE)


def _write_rows(file: BinaryIO, places: list[bytes], cn_gs: np.ndarray) -> None:
    """Write each place with its copy numbers, which have one digit or are NO_CALL."""
    letters_gs2 = np.full((*cn_gs.shape, 2), ord("\t"), np.uint8)
    letters_gs2[:, :, 1] = np.where(cn_gs == NO_CALL, 0, cn_gs + ord("0"))
    lines = [
        place + letters.tobytes().replace(b"\0", b"") + b"\n"
        for place, letters in zip(places, letters_gs2, strict=True)
    ]
    bgzf.write_blocks(file, b"".join(lines))


def _copy_numbers(selection: Selection, genes: pd.DataFrame) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Yield the genes a part at a time, with their copy numbers in the chosen samples, and their normal ones."""
    if genes.empty:
        return
    # Where a gene has several calls, the last one is kept: the largest change, and a loss before an equal gain.
    kept = selection.passing
    severity_j = np.abs(kept["cn"] - kept["ploidy"]) + 0.5 * (kept["type"] == "DEL")
    # A call that the filters have dropped must not read as normal.
    calls = pd.concat([selection.dropped.assign(cn=NO_CALL), kept.iloc[np.argsort(severity_j, kind="stable")]])
    call_n, gene_n = overlaps(calls, genes)
    sample_n = selection.positions(calls)[call_n]
    cn_n = calls["cn"].to_numpy()[call_n]

    findings = selection.findings
    intervals = Intervals.of_user(findings, genes)
    region_g = findings.copy_ratios.region_t.take(intervals.first_j, mode="clip")
    ploidy_rs = findings.evidence.baseline("ploidy_rs")[:, selection.columns].astype(np.int8)
    normal_rs = findings.copy_ratios.normal_rs[:, selection.columns].astype(np.int8)
    for part, is_normal_gs in confirmed_normal(findings, intervals, selection.columns):
        cn_gs = np.where(is_normal_gs, ploidy_rs[region_g[part]], np.int8(NO_CALL))
        is_here_n = (gene_n >= part.start) & (gene_n < part.stop)
        cn_gs[gene_n[is_here_n] - part.start, sample_n[is_here_n]] = cn_n[is_here_n]
        yield part, cn_gs, normal_rs[region_g[part]]
