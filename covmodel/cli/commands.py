"""The commands. Each imports its work when called, so that --help is quick."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from covmodel.cli.clinic import report, validate
from covmodel.cli.count import count
from covmodel.cli.export import export
from covmodel.cli.info import info
from covmodel.cli.plot import plot
from covmodel.cli.run import call, run, update
from covmodel.cli.simulate import simulate
from covmodel.cli.store import store
from covmodel.version import __version__

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def show_version(wanted: bool) -> None:
    if wanted:
        print(f"covmodel {__version__}")
        raise typer.Exit


@app.callback()
def covmodel(
    version: Annotated[bool, Option("--version", callback=show_version, help="Show the version.")] = False,
) -> None:
    """Germline copy-number calls from the read counts of a cohort."""


def genotype(
    results: Annotated[Path, Argument(metavar="OUT", help="The folder that `covmodel run` wrote.")],
    regions: Annotated[
        list[str] | None, Argument(metavar="[CONTIG:START-END]...", help="1-based, inclusive. Default: every site.")
    ] = None,
    sample: Annotated[list[str] | None, Option(metavar="NAME", help="Only this sample. May be repeated.")] = None,
) -> None:
    """Print each sample's copy number over some intervals."""
    from covmodel.cli.genotype import print_genotypes

    print_genotypes(results, regions or [], sample or [])


def demo(
    out: Annotated[
        Path | None, Option("--out", "-o", metavar="DIR", help="Keep the cohort and its results in this folder.")
    ] = None,
) -> None:
    """Simulate a small cohort, call it, and count the planted events that were found."""
    from covmodel.cli.demo import run_demo

    print(run_demo(out))


for command in (run, call, update, info, report, validate, count, store, plot, export, genotype, simulate, demo):
    app.command()(command)
