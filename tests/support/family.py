"""One run with an annotation and a family, as a clinic would have it."""

from functools import cache

import numpy as np
import pandas as pd
from typer.testing import CliRunner

from covmodel import Result
from covmodel.cli.commands import app
from tests.support.cohorts import WITH_SEX, Truth, passing, plant

PATIENT = "<img src=x onerror=alert(1)>"  # the son
NAMES = ["mother", "father", "daughter", PATIENT, "shallow", "orphan", "failed", *(f"other{i}" for i in range(7, 40))]
MOTHER, FATHER, DAUGHTER, SON, SHALLOW, ORPHAN, FAILED = range(7)
PED = f"f\tdaughter\tfather\tmother\t2\t1\nf\t{PATIENT}\tfather\tmother\t1\t1\nf\torphan\t0\tshallow\t1\t1\n"

# An event is a sample, its first row, the row after its last, and a copy number.
ORIGINS = {
    (SON, 12, 16, 1): "de_novo",
    (SON, 42, 46, 3): "maternal",
    (SON, 72, 76, 1): "paternal",
    (SON, 102, 106, 0): "either",
    (SON, 822, 826, 0): "maternal",  # on X, where the father's deletion cannot be his
    (SON, 852, 856, 2): "de_novo",
    (DAUGHTER, 822, 826, 0): "either",
    (DAUGHTER, 882, 886, 1): "paternal",
    (ORPHAN, 202, 206, 1): "unknown",
}
OTHER_EVENTS = [
    (MOTHER, 42, 46, 3),
    (FATHER, 72, 76, 1),
    (MOTHER, 102, 106, 1),
    (FATHER, 102, 106, 1),
    (MOTHER, 822, 826, 1),
    (FATHER, 822, 826, 0),
    (FATHER, 882, 886, 0),
    (SON, 18, 24, 3),  # across two genes
    (20, 30, 36, 1),
]


def covmodel(*arguments):
    """Run the command, and return what it printed."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def annotation_text(targets, style="gtf", shift=0, header="#!genome-build GRCh38.p14"):
    """Return a GTF or GFF3 of the targets' genes, moved by `shift` bases.

    Odd genes are on the minus strand. Each has a longer transcript than MANE's, and G1x5 has an exon without a target.
    """
    lines = [header]
    genes = targets.groupby(targets["name"].str.split("_").str[0], sort=False)
    for number, (gene, own) in enumerate(genes):
        exons = list(zip(own["start"] + 20, own["end"] - 20, strict=True))
        if gene == "G1x5":
            exons.append((exons[-1][0] + 900, exons[-1][1] + 900))
        contig = "chr" + own["contig"].iloc[0]
        strand = "+-"[number % 2]
        for kind, (start, end), attributes in _features(gene, number, exons, style):
            lines.append(f"{contig}\t.\t{kind}\t{start + shift}\t{end + shift}\t.\t{strand}\t.\t{attributes}")
    return "\n".join(lines) + "\n"


def _features(gene, number, exons, style):
    """Yield the kind, extent and attributes of each of a gene's lines."""
    extent = (exons[0][0], exons[-1][1])
    extra_exon = (extent[0] - 900, extent[0] - 300)
    if style == "gff3":
        yield "gene", extent, f"ID=gene:{number};Name={gene}"
    for name, own_exons in ((f"long{number}", [extra_exon, *exons]), (f"mane{number}", exons)):
        is_mane = name.startswith("mane")
        if style == "gtf":
            of_exon = f'gene_id "{number}"; transcript_id "{name}"; gene_name "{gene}";'
            tag = ' tag "MANE_Select";' if is_mane else ""
            yield "transcript", extent, of_exon + tag
        else:
            of_exon = f"Parent=transcript:{name};Name=E1"
            tag = ";tag=basic,MANE_Select" if is_mane else ""
            yield "mRNA", extent, f"ID=transcript:{name};Parent=gene:{number};Name={gene}-201;transcript_id={name}{tag}"
        for exon in own_exons:
            yield "exon", exon, of_exon


def family_folder(tmp_path_factory):
    """Return a folder with counts.tsv, genes.gtf, family.ped and the result `out`. All test files share it."""
    return _run_family(tmp_path_factory.getbasetemp() / "family-run")


def family_result(tmp_path_factory):
    return Result.load(family_folder(tmp_path_factory) / "out")


@cache
def _run_family(folder):
    truth = Truth(WITH_SEX, 40, depth=900)
    plant(truth, [*ORIGINS, *OTHER_EVENTS])
    counts = truth.counts().astype(float)
    counts[:, FAILED] //= 12
    counts[[33, 34, 38], SON] = np.nan
    counts[200:210, SHALLOW] = np.nan

    folder.mkdir(exist_ok=True)
    truth.targets.join(pd.DataFrame(counts, columns=NAMES)).to_csv(folder / "counts.tsv", sep="\t", index=False)
    (folder / "genes.gtf").write_text(annotation_text(truth.targets))
    (folder / "family.ped").write_text(PED)
    options = ["--annotation", folder / "genes.gtf", "--samples", folder / "family.ped", "--genome", "GRCh38"]
    covmodel("run", folder / "counts.tsv", *options, "-o", folder / "out")
    return folder


def call_at(result, sample, first):
    """Return a sample's PASS call that starts at a row."""
    calls = passing(result).join(result.call_rows)
    return calls[(calls["sample"] == NAMES[sample]) & (calls["first"] == first)].iloc[0]
