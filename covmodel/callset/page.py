"""qc.html, the page on a call set as a whole. Its wording is in templates/qc.html."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from covmodel.callset.quality import MAX_LISTED, measure_quality
from covmodel.callset.site_tests import MAX_FLAGGED_P, MIN_TESTED_CARRIERS
from covmodel.data.findings import PASS, Findings


def quality_page(findings: Findings) -> bytes:
    """Return the page of a merged result. It has no script, and needs no other file."""
    quality = measure_quality(findings)
    tables = {name: table.to_dict("records") for name, table in vars(quality).items() if name != "n_trios"}
    environment = Environment(loader=PackageLoader("covmodel.callset"), autoescape=True, undefined=StrictUndefined)
    environment.filters["number"] = _number
    page = environment.get_template("qc.html").render(
        **tables,
        n_trios=quality.n_trios,
        n_samples=len(findings.samples),
        n_calls=(findings.calls["filter"] == PASS).sum(),
        n_sites=len(findings.sites),
        widest=max(quality.batches["most"].fillna(0).max(), 1),
        run=findings.run,
        max_listed=MAX_LISTED,
        max_flagged_p=MAX_FLAGGED_P,
        min_tested_carriers=MIN_TESTED_CARRIERS,
    )
    return page.encode()


def _number(value: float, form: str = ",.0f") -> str:
    """Return a number as text, or nothing for NaN."""
    return format(value, form) if value == value else ""
