"""The exons that need another method, as a BED file."""

from typing import Any

from covmodel.io.names import label


def follow_up_bed(report: dict[str, Any]) -> str:
    """Return a line for each of the `follow_up` of a report's genes. The name has the gene, the exon and the reason."""
    lines = []
    for gene in report["genes"]:
        for part in gene["follow_up"]:
            exon = "" if part["exon"] is None else f"_exon{part['exon']}"
            name = label(f"{gene['symbol']}{exon}").replace(" ", "_")
            lines.append(f"{part['contig']}\t{part['start'] - 1}\t{part['end']}\t{name}|{part['reason']}\n")
    return "".join(dict.fromkeys(lines))
