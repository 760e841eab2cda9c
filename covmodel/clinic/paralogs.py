"""A patient's copies of the requested genes that have a near-identical one."""

from typing import Any

import pandas as pd

from covmodel.calls.paralog_table import DESCRIPTIONS
from covmodel.clinic.gene_parts import Request, touch
from covmodel.data.findings import Findings
from covmodel.genome.contigs import canonical_contig
from covmodel.genome.loci import Locus

SMN1 = "SMN1"
SILENT_CARRIER = (
    "Two copies of SMN1 may lie on one chromosome, with none on the other. No count shows that, and so this result "
    "does not rule out that the patient is a carrier of spinal muscular atrophy."
)
BY_ALIGNMENT = "The genes were told apart by where their reads were aligned, and not by the reads' bases."


class PatientParalogs:
    """One sample's rows of paralogs.tsv."""

    def __init__(self, findings: Findings, sample: str) -> None:
        table = findings.paralogs
        self._rows = [] if table is None else table[table["sample"] == sample].to_dict("records")

    def place_of(self, gene: str) -> Locus | None:
        """Return where a gene was typed, or None if it is in no group."""
        return next((_place(row) for row in self._rows if row["gene"].upper() == gene.upper()), None)

    def describe(self, request: Request) -> list[dict[str, Any]]:
        """Return all genes of each group that a request touches. One gene's copies mean little without the others'."""
        groups = {row["group"] for row in self._rows if any(touch(_place(row), each) for each in request.extents)}
        return [_describe(row, request) for row in self._rows if row["group"] in groups]


def _place(row: dict[Any, Any]) -> Locus:
    return Locus(contig=canonical_contig(row["contig"]), start=row["start"], end=row["end"])


def _describe(row: dict[Any, Any], request: Request) -> dict[str, Any]:
    is_known = pd.notna(row["cn"])
    caveats = [DESCRIPTIONS[word] for word in f"{row['reason']};{row['note']}".split(";") if word]
    if is_known and row["told_by"] == "alignment":
        caveats.append(BY_ALIGNMENT)
    if is_known and row["gene"].upper() == SMN1 and row["cn"] >= 2:
        caveats.append(SILENT_CARRIER)
    return {
        "gene": row["gene"],
        "cn": int(row["cn"]) if is_known else None,
        "quality": row["quality"] if is_known else None,
        "ploidy": row["ploidy"],
        "typed_at": "exon 7" if row["group"] == "SMN" else f"{row['contig']}:{row['start']}-{row['end']}",
        "is_requested": any(touch(_place(row), extent) for extent in request.extents),
        "caveats": caveats,
    }
