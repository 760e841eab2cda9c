"""The page's table of near-identical genes."""

from typing import Any

from covmodel.calls.paralog_table import DESCRIPTIONS
from covmodel.data.findings import Findings
from covmodel.io.arrow_text import positions
from covmodel.report.limits import Limits
from covmodel.report.packing import pack_columns


def paralog_content(findings: Findings, limits: Limits) -> tuple[dict[str, Any] | None, list[str]]:
    """Return the rows of paralogs.tsv that fit, the unusual first, with a position for their `sample`."""
    if findings.paralogs is None:
        return None, []
    table = findings.paralogs.astype({"cn": float})
    table["sample"] = positions(table["sample"], findings.samples["sample"])
    is_usual = table["cn"] == table["ploidy"]
    table = table.loc[is_usual.sort_values(kind="stable").index]
    omitted = []
    if len(table) > limits.calls:
        omitted.append(f"The table of near-identical genes lacks {len(table) - limits.calls:,} rows of paralogs.tsv.")
    return pack_columns(table.head(limits.calls)) | {"descriptions": DESCRIPTIONS}, omitted
