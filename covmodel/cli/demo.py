"""The `demo` command: a simulated cohort, run as a user's would be, and scored against its truth."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Context, Option

from covmodel.cli import shared_options as shared
from covmodel.cli.command_log import command_log
from covmodel.cli.simulate import simulate_cohort
from covmodel.cli.summary import summarize
from covmodel.io.atomic import check_destination

# By judgement: large enough to show bias factors and both sexes, and small enough to run in seconds.
DEMO_SAMPLES = 40
DEMO_TARGETS = 2000


def demo(
    context: Context,
    out: Annotated[
        Path | None, Option("--out", "-o", metavar="DIR", help="Keep the cohort and its results in this folder.")
    ] = None,
    verbose: shared.Verbose = False,
) -> None:
    """Simulate a small cohort, call it, and count the planted events that were found."""
    with command_log(context, verbose):
        if out:
            check_destination(out)
            _run_demo(out, is_kept=True, verbose=verbose)
            print(f"The simulated cohort is in {out / 'cohort'}")
        else:
            with TemporaryDirectory(prefix="covmodel-demo-") as folder:
                _run_demo(Path(folder), is_kept=False, verbose=verbose)
            print("To keep the files, run: covmodel demo -o DIR")


def _run_demo(folder: Path, is_kept: bool, verbose: bool) -> None:
    from covmodel.cli.pipeline import RunOptions, run_cohort

    cohort = folder / "cohort"
    simulation = simulate_cohort(cohort, DEMO_SAMPLES, n_targets=DEMO_TARGETS)
    options = RunOptions(
        counts=[cohort / "counts.tsv.gz"],
        out=folder / "results",
        targets=cohort / "targets.tsv",
        samples=cohort / "samples.tsv",
        genome="GRCh37",
    )
    result = run_cohort(options, verbose=verbose)
    n_found, n_others = simulation.score(result.calls[result.calls["filter"] == "PASS"])
    n_planted = len(simulation.truth)
    print(summarize(result, options.out if is_kept else None))
    print(f"Found {n_found} of {n_planted} planted events among the PASS calls. Other PASS calls: {n_others}.")
