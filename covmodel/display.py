"""Short HTML summaries, which Jupyter shows for a cohort, a workspace and a result."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

    from covmodel.cohort import Cohort
    from covmodel.result import Result
    from covmodel.workspace import Workspace

MAX_LISTED = 6
CELL = 'style="text-align: left; vertical-align: top"'


def cohort_html(cohort: Cohort) -> str:
    samples, targets = cohort.samples, cohort.targets
    rows = {
        "Samples": f"{len(samples):,}: {_listed(samples['sample'])}",
        "Declared sex": _tally(samples["declared_sex"]),
        "Targets": f"{len(targets):,}, on {_listed(targets['contig'].unique())}",
        "GC content": f"known for {targets['gc'].notna().sum():,} targets",
    }
    return _table("Cohort", rows, cohort.notes)


def workspace_html(workspace: Workspace) -> str:
    trace, cohort = workspace.trace, workspace.cohort
    rows = {
        "Cohort": f"{len(cohort.samples):,} samples x {len(cohort.targets):,} targets",
        "Sweeps": f"{len(trace)}, {'converged' if workspace.converged else 'not converged'}",
    }
    if len(trace):
        rows["Factors"] = str(trace["factors"].iloc[-1])
        if trace["change"].notna().iloc[-1]:
            rows["Last step"] = f"{trace['change'].iloc[-1]:.3f} of the noise (tolerance {workspace.options.tolerance})"
    return _table("Workspace", rows)


def result_html(result: Result) -> str:
    samples, run = result.samples, result.run
    passing, odd = result.calls[result.calls["filter"] == "PASS"], samples[samples["status"] != "PASS"]
    named = odd["sample"] + " (" + odd["status"] + ")"
    rows = {
        "Fit": f"{run['factors']} factors, {'converged' if run['converged'] else 'NOT converged'}",
        "Samples": f"{len(samples) - len(odd):,} of {len(samples):,} PASS",
        "Failed": _listed(named[odd["failed"]]),
        "Flagged": _listed(named[~odd["failed"]]),
        "Targets": _tally(result.targets["status"]),
        "PASS calls": _tally(passing["type"]),
        "Filtered calls": f"{len(result.calls) - len(passing):,}",
    }
    return _table("Result", rows, result.notes)


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - MAX_LISTED:,} more" if len(names) > MAX_LISTED else ""
    return (", ".join(names[:MAX_LISTED]) or "none") + more


def _tally(column: pd.Series) -> str:
    return _listed(f"{count:,} {value}" for value, count in column.value_counts().items())


def _table(title: str, rows: dict[str, str], notes: Iterable[str] = ()) -> str:
    # Jupyter would typeset what lies between two dollar signs, unless an element parts them.
    lines = [
        f"<tr><th {CELL}>{name}</th><td {CELL}>{escape(text).replace('$', '<span>$</span>')}</td></tr>"
        for name, text in [*rows.items(), *(("Note", note) for note in notes)]
    ]
    return f'<table class="tex2jax_ignore mathjax_ignore"><caption><b>{title}</b></caption>{"".join(lines)}</table>'
