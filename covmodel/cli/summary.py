"""What commands print when they end. It is plain text, so that no sample name or path is read as markup."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

    from covmodel.result import Result

MAX_NAMED_SAMPLES = 5  # by judgement, so that the summary fits on a screen
LABEL_WIDTH = 9  # the longest label and a space


def summarize(result: Result, out: Path | None) -> str:
    """Return the summary of a run, which points to `out` if the results are kept there."""
    rows = [("Samples", _passing_share(result.samples))]
    flagged = result.samples[result.samples["status"] != "PASS"]
    for row in flagged.head(MAX_NAMED_SAMPLES).itertuples():
        rows.append(("", f"{row.sample}: {row.status}"))
    if len(flagged) > MAX_NAMED_SAMPLES:
        rows.append(("", f"and {len(flagged) - MAX_NAMED_SAMPLES:,} more in samples.tsv"))
    rows.append(("Targets", _passing_share(result.targets)))
    if "batches" in result.run:
        rows.append(("Batches", f"{len(result.run['batches']):,}, with {len(result.sites):,} sites"))
    else:
        rows.append(("Factors", str(result.run["factors"])))
    rows.append(("Calls", _call_counts(result.calls)))
    if len(result.no_calls):
        rows.append(("No-calls", _no_call_counts(result.no_calls)))
    for note in result.notes:
        rows.append(("Note", note))
    if out:
        first_page = "qc.html" if "batches" in result.run else "report.html"
        rows.append(("Results", f"{out} (start with {first_page} or calls.tsv)"))
    return labelled_lines(rows)


def labelled_lines(rows: list[tuple[str, str]]) -> str:
    """Return a line for each label and text, with the texts lined up."""
    return "\n".join(label.ljust(LABEL_WIDTH) + text for label, text in rows)


def list_files(folder: Path) -> str:
    """Return a line that names the files in a folder."""
    names = sorted(path.name for path in folder.iterdir())
    return f"Files in {folder}: {', '.join(names)}"


def _passing_share(table: pd.DataFrame) -> str:
    n_passing = (table["status"] == "PASS").sum()
    return f"{n_passing:,} of {len(table):,} PASS"


def _no_call_counts(no_calls: pd.DataFrame) -> str:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in no_calls["reason"].value_counts().items())
    return f"{reasons}. These places are not known to be normal: see no_calls.tsv."


def _call_counts(calls: pd.DataFrame) -> str:
    passing = calls[calls["filter"] == "PASS"]
    n_deletions = (passing["type"] == "DEL").sum()
    n_duplications = (passing["type"] == "DUP").sum()
    n_filtered = len(calls) - len(passing)
    return f"{len(passing):,} PASS ({n_deletions:,} DEL, {n_duplications:,} DUP), {n_filtered:,} filtered"
