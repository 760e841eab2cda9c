"""The `plot` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from covmodel.cli import shared_options as shared
from covmodel.cli.once import once
from covmodel.core.files import whole_file
from covmodel.errors import CovmodelError

SUFFIXES = (".png", ".pdf")
DOTS_PER_INCH = 150  # by judgement: sharp on a screen or a slide, in a small file


def plot(
    results: shared.Results,
    place: Annotated[str, Argument(metavar="GENE|REGION", help="A gene, a contig, or CONTIG:START-END (1-based).")],
    sample: Annotated[list[str], Option(metavar="NAME", help="The sample to draw.")],
    out: Annotated[Path, Option("--out", "-o", metavar="FILE", help="A .png or .pdf file.")],
    parents: Annotated[bool, Option("--parents", help="Draw the sample's parents too.")] = False,
    overwrite: shared.OverwriteFile = False,
) -> None:
    """Draw a sample's copy ratios over a gene or a region, against the cohort's spread."""
    drawn = once(sample, "--sample", "A plot is of one sample, so run the command for each.")
    _check_picture_path(out, overwrite)

    from matplotlib.figure import Figure

    from covmodel.plots.region import SIZE, plot_region
    from covmodel.result import Result

    figure = Figure(figsize=SIZE, layout="constrained")
    plot_region(Result.load(results), drawn, place, figure.add_subplot(), parents=parents)
    with whole_file(out) as file:
        figure.savefig(file, format=out.suffix.lower().removeprefix("."), dpi=DOTS_PER_INCH)
    print(f"Wrote {out}")


def _check_picture_path(out: Path, overwrite: bool) -> None:
    if out.suffix.lower() not in SUFFIXES or out.is_dir():
        raise CovmodelError(f"{out} is not the name of a picture. Give a file that ends in {' or '.join(SUFFIXES)}.")
    if out.exists() and not overwrite:
        raise CovmodelError(f"{out} exists. Choose another name, or replace it with --overwrite.")
    if not out.parent.is_dir():
        raise CovmodelError(f"Cannot write {out}: there is no folder {out.parent}. Create it first.")
