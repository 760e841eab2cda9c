"""The `report` command."""

from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Option

from covmodel.cli import shared_options as shared
from covmodel.cli.once import once


def report(
    results: shared.Results,
    sample: Annotated[list[str], Option(metavar="NAME", help="The patient.")],
    genes: Annotated[list[Path], Option(metavar="FILE", help="The genes and regions that were asked for.")],
    out: shared.NewFolder,
    annotation: shared.Annotation = None,
    ped: Annotated[Path | None, Option(metavar="FILE", help="PED file, if the run had none.")] = None,
    min_exons: shared.MinExons = 1,
    family: Annotated[bool, Option("--family", help="Report on the patient's parents and siblings too.")] = False,
    template: Annotated[Path | None, Option(metavar="FILE", help="Your own Jinja template for the page.")] = None,
    dosage: shared.Dosage = None,
    population: shared.Population = None,
    aliases: shared.Aliases = None,
    reviewed: shared.Reviewed = None,
) -> None:
    """Write one patient's findings in some genes, as a page to print and as JSON."""
    patient = once(sample, "--sample", "A report is of one patient, so run the command for each.")
    gene_list = once(genes, "--genes", "Put all the genes in one file.")

    from covmodel.inputs.gene_list import read_gene_list
    from covmodel.result import Result

    asked = read_gene_list(gene_list)
    findings = Result.load(results).report(
        patient,
        asked,
        out,
        annotation=annotation,
        ped=ped,
        min_exons=min_exons,
        family=family,
        template=template,
        dosage=dosage,
        population=population,
        aliases=aliases,
        reviewed=reviewed,
    )
    for sentence in (*findings["caveats"], *findings["list_notes"], *findings["notes"]):
        print(sentence)
    outcomes = Counter(gene["result"].replace("_", " ") for gene in findings["genes"])
    tally = ", ".join(f"{n_genes:,} {outcome}" for outcome, n_genes in outcomes.items())
    print(f"{tally}. See {out / 'report.html'}")
