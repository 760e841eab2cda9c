"""The `plot` command."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Argument, Option

from covmodel.errors import CovmodelError

SUFFIXES = (".png", ".pdf")
DOTS_PER_INCH = 150


def plot(
    results: Annotated[Path, Argument(metavar="OUT", help="The folder that `covmodel run` wrote.")],
    place: Annotated[str, Argument(metavar="GENE|REGION", help="A gene, a contig, or CONTIG:START-END (1-based).")],
    sample: Annotated[str, Option(metavar="NAME", help="The sample to draw.")],
    out: Annotated[Path, Option("--out", "-o", metavar="FILE", help="A .png or .pdf file.")],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace FILE if it exists.")] = False,
) -> None:
    """Draw a sample's copy ratios over a gene or a region, against the cohort's spread."""
    if out.suffix.lower() not in SUFFIXES or out.is_dir():
        raise CovmodelError(f"{out} is not the name of a picture. Give a file that ends in {' or '.join(SUFFIXES)}.")
    if out.exists() and not overwrite:
        raise CovmodelError(f"{out} exists. Choose another name, or replace it with --overwrite.")
    if not out.parent.is_dir():
        raise CovmodelError(f"Cannot write {out}: there is no folder {out.parent}. Create it first.")

    from matplotlib.figure import Figure

    from covmodel.plots.region import SIZE, plot_region
    from covmodel.result import Result

    figure = Figure(figsize=SIZE, layout="constrained")
    plot_region(Result.load(results), sample, place, figure.add_subplot())
    with TemporaryDirectory(dir=out.parent, prefix=".covmodel-") as private:
        figure.savefig(whole := Path(private, out.name), dpi=DOTS_PER_INCH)
        whole.replace(out)
    print(f"Wrote {out}")
