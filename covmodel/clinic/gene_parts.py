"""The parts of a gene: which of its exons lies in which target."""

import numpy as np
import pandas as pd

from covmodel.calls.exons import transcripts
from covmodel.data.findings import Findings
from covmodel.genome.genes import exon_number
from covmodel.genome.intervals import overlaps

NO_TARGET = -1


class NamedGenes:
    """Genes as the targets' names give them, for a result without an annotation."""

    source = "target names"

    def __init__(self, findings: Findings) -> None:
        self._genes = findings.genes
        self._names = findings.targets["name"]

    def knows(self, gene: str) -> bool:
        """Tell whether any target's name holds the gene."""
        return len(self._genes.rows_of(gene)) > 0

    def parts(self, gene: str) -> pd.DataFrame:
        """Return the `row` of each of a gene's targets, with its `exon`, which is NaN if the name gives no number."""
        rows = self._genes.rows_of(gene)
        numbers = [exon_number(name, gene) for name in self._names.iloc[rows]]
        return pd.DataFrame({"exon": np.array(numbers, float), "row": rows})

    def transcript(self, parts: pd.DataFrame) -> str | None:
        """Return None, because names tell no transcript."""
        return None

    def calls_in(self, gene: str, parts: pd.DataFrame, calls: pd.DataFrame) -> np.ndarray:
        """Return the positions of the calls that were found on any of a gene's targets."""
        rows = parts["row"].to_numpy()
        return np.flatnonzero(np.searchsorted(rows, calls["first"]) < np.searchsorted(rows, calls["stop"]))

    def parts_in(self, parts: pd.DataFrame, call: pd.DataFrame) -> pd.DataFrame:
        """Return the parts whose targets a call was found on. The call is a table of one row."""
        return parts[(parts["row"] >= call["first"].item()) & (parts["row"] < call["stop"].item())]


class AnnotatedGenes:
    """Genes as an annotation gives them. It also knows the exons and introns that have no target."""

    source = "annotation"

    def __init__(self, exons: pd.DataFrame, targets: pd.DataFrame) -> None:
        self._exons = exons
        self._positions_by_gene = exons.groupby(exons["gene"].str.upper()).indices
        # All pairs of an exon and a target that share a base, sorted by the exon's position in `exons`.
        self._exon_n, self._row_n = overlaps(exons, targets)

    def knows(self, gene: str) -> bool:
        """Tell whether the annotation has the gene."""
        return gene.upper() in self._positions_by_gene

    def parts(self, gene: str) -> pd.DataFrame:
        """Return a gene's exons, once for the `row` of each of their targets. A coding exon may have NO_TARGET."""
        positions = self._positions(gene)
        nearby = slice(0)
        if len(positions):
            nearby = slice(*np.searchsorted(self._exon_n, [positions.min(), positions.max() + 1]))
        pairs = pd.DataFrame({"position": self._exon_n[nearby], "row": self._row_n[nearby]})
        parts = self._exons.iloc[positions].assign(position=positions).merge(pairs, how="left")
        # A gene of the pseudoautosomal regions is listed on Y too, where it has no targets.
        parts = parts[parts.groupby("contig")["row"].transform("count") > 0]
        parts = parts[parts["coding"] | parts["row"].notna()]
        return parts.fillna({"row": NO_TARGET}).astype({"row": int})

    def transcript(self, parts: pd.DataFrame) -> str | None:
        """Return the transcript along which the exons of a gene's parts are numbered."""
        return parts["transcript"].iloc[0]

    def calls_in(self, gene: str, parts: pd.DataFrame, calls: pd.DataFrame) -> np.ndarray:
        """Return the positions of the calls that overlap a gene's transcript, even if only in an intron."""
        overlapping, _ = overlaps(calls, transcripts(self._exons.iloc[self._positions(gene)]))
        return np.unique(overlapping)

    def parts_in(self, parts: pd.DataFrame, call: pd.DataFrame) -> pd.DataFrame:
        """Return the parts whose exons a call overlaps. The call is a table of one row."""
        _, overlapped = overlaps(call, parts)
        return parts.iloc[overlapped]

    def _positions(self, gene: str) -> np.ndarray:
        return np.asarray(self._positions_by_gene.get(gene.upper(), []), np.int64)


def gene_source(findings: Findings) -> NamedGenes | AnnotatedGenes:
    """Return the annotation's genes if the findings have one, and else those of the targets' names."""
    if findings.exons is None:
        return NamedGenes(findings)
    return AnnotatedGenes(findings.exons, findings.targets)
