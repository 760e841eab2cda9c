"""Commands and their options. Each imports its work when called, so that --help is quick."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from covmodel.cli.export import export
from covmodel.version import __version__

GENOME_ALIASES = {"GRCh37": ("hg19", "b37"), "GRCh38": ("hg38",), "CHM13": ("T2T", "T2T-CHM13")}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


class Device(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    GPU = "gpu"


def parse_genome(text: str) -> str:
    for genome, aliases in GENOME_ALIASES.items():
        if text.lower() in (name.lower() for name in (genome, *aliases)):
            return genome
    raise typer.BadParameter(f"{text!r} is not a known build. Use GRCh37 (hg19, b37), GRCh38 (hg38) or CHM13 (T2T).")


def show_version(wanted: bool) -> None:
    if wanted:
        print(f"covmodel {__version__}")
        raise typer.Exit


@app.callback()
def covmodel(
    version: Annotated[bool, Option("--version", callback=show_version, help="Show the version.")] = False,
) -> None:
    """Germline copy-number calls from the read counts of a cohort."""


@app.command()
def run(
    counts: Annotated[
        list[Path],
        Argument(
            metavar="COUNTS", help="Plain or gzipped: contig, start, end, optional name, then a column per sample."
        ),
    ],
    out: Annotated[Path, Option("--out", "-o", metavar="OUT", help="Folder for the results.")],
    targets: Annotated[Path | None, Option(metavar="FILE", help="Table that adds each target's GC and name.")] = None,
    samples: Annotated[Path | None, Option(metavar="FILE", help="Table that declares each sample's sex.")] = None,
    genome: Annotated[
        str | None,
        Option(parser=parse_genome, metavar="BUILD", help="GRCh37, GRCh38 or CHM13. Default: told from the data."),
    ] = None,
    threads: Annotated[
        int | None, Option(min=1, metavar="N", help="Threads on this machine. Default: all the cores allowed.")
    ] = None,
    workers: Annotated[
        int | None, Option(min=1, metavar="N", help="Start a local Dask cluster of N processes.")
    ] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Join a running Dask cluster.")] = None,
    device: Annotated[Device, Option(case_sensitive=False, help="Where blocks are computed.")] = Device.AUTO,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace earlier results in OUT.")] = False,
) -> None:
    """Fit the model to a cohort and call its CNVs."""
    from covmodel.cli.pipeline import RunOptions, run_cohort
    from covmodel.cli.summary import summarize

    options = RunOptions(counts, out, targets, samples, genome, threads, workers, scheduler, device.value, overwrite)
    print(summarize(run_cohort(options), out))


@app.command()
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


app.command()(export)


@app.command()
def simulate(
    out: Annotated[Path, Option("--out", "-o", metavar="DIR", help="Folder for the cohort.")],
    samples: Annotated[int, Option(min=1, metavar="S", help="Number of samples.")],
    targets: Annotated[int, Option(min=1, metavar="T", help="Number of targets.")],
    seed: Annotated[int, Option(min=0, metavar="N", help="The same seed gives the same cohort.")] = 1,
    tiled: Annotated[bool, Option("--tiled", help="Abutting 1 kb bins in place of exons.")] = False,
) -> None:
    """Write a simulated cohort with planted CNVs."""
    from covmodel.cli.pipeline import simulate_cohort
    from covmodel.io.simulation import SIMULATION_FILES

    simulation = simulate_cohort(out, samples, targets, seed, tiled)
    print(f"Simulated {samples:,} samples x {targets:,} targets, with {len(simulation.truth):,} planted events.")
    print(f"Files in {out}: {', '.join(SIMULATION_FILES)}")


@app.command()
def demo(
    out: Annotated[
        Path | None, Option("--out", "-o", metavar="DIR", help="Keep the cohort and its results in this folder.")
    ] = None,
) -> None:
    """Simulate a small cohort, call it, and count the planted events that were found."""
    from covmodel.cli.demo import run_demo

    print(run_demo(out))
