"""The demo: a simulated cohort, run as a user's would be, and scored against its truth."""

from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from covmodel.cli.pipeline import RunOptions, run_cohort
from covmodel.cli.simulate import simulate_cohort
from covmodel.cli.summary import summarize
from covmodel.io.atomic import check_destination

SAMPLES, TARGETS = 40, 2000


def run_demo(out: Path | None) -> str:
    """Work in `out`, or else in a temporary folder, and return the report."""
    if out:
        check_destination(out)
    with nullcontext(out) if out else TemporaryDirectory(prefix="covmodel-demo-") as folder:
        cohort, results = Path(folder, "cohort"), Path(folder, "results")
        simulation = simulate_cohort(cohort, SAMPLES, TARGETS)
        result = run_cohort(
            RunOptions([cohort / "counts.tsv.gz"], results, cohort / "targets.tsv", cohort / "samples.tsv", "GRCh37")
        )
    found, others = simulation.score(result.calls[result.calls["filter"] == "PASS"])
    lines = [
        summarize(result, results if out else None),
        f"Found {found} of {len(simulation.truth)} planted events among the PASS calls. Other PASS calls: {others}.",
        f"The simulated cohort is in {cohort}" if out else "To keep the files, run: covmodel demo -o DIR",
    ]
    return "\n".join(lines)
