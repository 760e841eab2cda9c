"""The closing summary. It is plain text, so that no sample name or path is read as markup."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

    from covmodel.result import Result

MAX_NAMED_SAMPLES = 5


def summarize(result: Result, out: Path | None) -> str:
    passing = result.calls[result.calls["filter"] == "PASS"]
    losses, gains = ((passing["type"] == kind).sum() for kind in ("DEL", "DUP"))
    filtered = len(result.calls) - len(passing)
    flagged = result.samples[result.samples["status"] != "PASS"]
    lines = [
        f"Samples  {_passing_share(result.samples)}",
        *(f"         {row.sample}: {row.status}" for row in flagged.head(MAX_NAMED_SAMPLES).itertuples()),
    ]
    if len(flagged) > MAX_NAMED_SAMPLES:
        lines.append(f"         and {len(flagged) - MAX_NAMED_SAMPLES:,} more in samples.tsv")
    lines += [
        f"Targets  {_passing_share(result.targets)}",
        f"Factors  {result.run['factors']}",
        f"Calls    {len(passing):,} PASS ({losses:,} DEL, {gains:,} DUP), {filtered:,} filtered",
        *(f"Note     {note}" for note in result.notes),
    ]
    if out:
        lines.append(f"Results  {out} (start with report.html or calls.tsv)")
    return "\n".join(lines)


def _passing_share(table: pd.DataFrame) -> str:
    return f"{(table['status'] == 'PASS').sum():,} of {len(table):,} PASS"
