"""The no-calls as the page holds them."""

from typing import Any

import pandas as pd

from covmodel.data.findings import Findings
from covmodel.data.no_calls import DESCRIPTIONS, EVERY_SAMPLE
from covmodel.io.arrow_text import positions
from covmodel.report.limits import Limits
from covmodel.report.packing import pack_columns

MAX_NAMED_GENES = 4  # what fits in a cell of the table


def no_call_content(findings: Findings, table: pd.DataFrame, limits: Limits) -> tuple[dict[str, Any], list[str]]:
    """Return the no-calls that fit, with a position for their `sample`, and sentences on what that leaves out."""
    kept = table.head(limits.calls)
    omitted = []
    if len(kept) < len(table):
        omitted.append(f"The table of no-calls lacks {len(table) - len(kept):,} rows. no_calls.tsv has them all.")
    sample_j = positions(kept["sample"], findings.samples["sample"])
    shown = kept.assign(sample=sample_j, genes=kept["genes"].map(_first_genes))
    descriptions = {reason.word: description for reason, description in DESCRIPTIONS.items()}
    return pack_columns(shown) | {"every_sample": EVERY_SAMPLE, "descriptions": descriptions}, omitted


def _first_genes(genes: str) -> str:
    names = genes.split(",", MAX_NAMED_GENES)
    return ", ".join(names[:MAX_NAMED_GENES]) + (" and more" if len(names) > MAX_NAMED_GENES else "")
