"""Files of targets as vendors write them, with the gene in a column of their own choice."""

import pytest

from covmodel.errors import InputError
from covmodel.genome.genes import Genes
from covmodel.inputs.cohort import read_cohort
from covmodel.inputs.intervals import read_intervals

TARGETS = [("chr1", 100, "MUTYH"), ("chr1", 400, "MUTYH"), ("chr2", 100, "MSH2"), ("chr2", 400, "MSH6")]
MANIFEST = "[Header]\nManifest Version\t1\n\n[Regions]\nName\tChromosome\tAmplicon Start\tAmplicon End\n"


def write(path, header, row):
    rows = [
        row.format(place=f"{contig}\t{start}\t{start + 99}", gene=gene, number=number)
        for number, (contig, start, gene) in enumerate(TARGETS)
    ]
    path.write_text(header + "\n".join(rows) + "\n")
    return path


def genes_of(targets):
    genes = Genes(targets)
    return list(genes.names[genes.code_t])


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "{place}\t0.4{number}\t{gene}"),
        ("", "{place}\t.\t{gene}"),
        ("", "{place}\tP{number}\tCoding\t{gene}"),
        ("", "{place}\t{gene}_{number}\t0\t+\tPool1"),
        ("track type=bedDetail\n", "{place}\tAMPL715{number}\t0\t+\t.\tGENE_ID={gene};Pool=1"),
        ("contig\tstart\tend\tname\tgene\n", "{place}\tT{number}\t{gene}"),
        (MANIFEST, "{gene}_Exon{number}\t{place}"),
    ],
)
def test_the_gene_is_found_in_any_column(tmp_path, header, row):
    assert genes_of(read_intervals(write(tmp_path / "kit.txt", header, row))) == [gene for *_, gene in TARGETS]


def test_a_matrix_keeps_both_its_names_and_its_genes(tmp_path):
    path = write(tmp_path / "counts.tsv", "contig\tstart\tend\tname\tgene\ta\tb\n", "{place}\tT{number}\t{gene}\t5\t7")
    targets = read_cohort(path).targets
    assert targets["name"][0] == "gene=MUTYH;T0"
    assert genes_of(targets) == [gene for *_, gene in TARGETS]


def test_a_manifest_of_probes_is_named(tmp_path):
    header = "[Header]\n[Probes]\nTarget ID\tChromosome\tStart Position\tEnd Position\n"
    with pytest.raises(InputError, match=r"Illumina manifest with \[Probes\]"):
        read_intervals(write(tmp_path / "manifest.txt", header, "{gene}\t{place}"))
