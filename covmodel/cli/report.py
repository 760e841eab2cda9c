"""The `report` command."""

from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Option

from covmodel.cli import shared_options as shared


def report(
    results: shared.Results,
    sample: Annotated[str, Option(metavar="NAME", help="The patient.")],
    genes: Annotated[Path, Option(metavar="FILE", help="The genes that were asked for.")],
    out: shared.NewFolder,
    annotation: shared.Annotation = None,
    ped: Annotated[Path | None, Option(metavar="FILE", help="PED file, if the run had none.")] = None,
) -> None:
    """Write one patient's findings in some genes, as a page to print and as JSON."""
    from covmodel.clinic.patient import read_genes
    from covmodel.result import Result

    findings = Result.load(results).report(sample, read_genes(genes), out, annotation=annotation, ped=ped)
    outcomes = Counter(gene["result"].replace("_", " ") for gene in findings["genes"])
    tally = ", ".join(f"{n_genes:,} {outcome}" for outcome, n_genes in outcomes.items())
    print(f"{tally}. See {out / 'report.html'}")
