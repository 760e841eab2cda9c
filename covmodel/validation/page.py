"""A validation as one page to print and sign. Its wording is in clinic/templates/validation.html."""

from datetime import date

import pandas as pd

from covmodel.version import __version__

MAX_LISTED = 12  # by judgement, so that all fits on one page. The tables have the rest.


def render_validation(tables: dict[str, pd.DataFrame], notes: list[str], passed: bool | None) -> str:
    """Return the page's HTML."""
    from covmodel.clinic.page import page_template  # Jinja is slow to import

    sensitivity = tables["sensitivity"]
    by_gene = sensitivity.query("by == 'gene' and type == 'DEL' and found < events").sort_values("high", kind="stable")
    known = tables.get("known", pd.DataFrame({"found": []}, dtype=bool))
    replicates = tables.get("replicates")
    return page_template("validation.html").render(
        passed=passed,
        requirements=tables.get("requirements", pd.DataFrame()).to_dict("records"),
        sensitivity=sensitivity.query("by != 'gene'").to_dict("records"),
        weak_genes=by_gene.head(MAX_LISTED).to_dict("records"),
        missed=known[~known["found"]].head(MAX_LISTED).to_dict("records"),
        n_samples=len(tables["samples"]),
        other_calls=tables["samples"].query("used")["other_calls"],
        replicates=None if replicates is None else replicates[["calls", "in_both"]].sum().to_dict(),
        changes=tables["changes"]["change"].str.partition(":")[0].value_counts().to_dict()
        if len(tables.get("changes", ()))
        else {},
        was_compared="changes" in tables,
        notes=notes,
        version=__version__,
        date=date.today().isoformat(),
    )
