"""Genes and exon numbers in the targets' names."""

import pandas as pd
import pytest

from covmodel.genome.genes import Genes, exon_number

NAMES = ["BRCA1_1", "ref|BRCA1", "brca1_exon2a", "BRCA10_3", "A_3,BRCA1_7", "HLA-A:ex4", "ref|MY_GENE_2", "", "."]


@pytest.mark.parametrize(
    ("gene", "rows"),
    [("Brca1", [0, 1, 2, 4]), ("BRCA10", [3]), ("A", [4]), ("HLA-A", [5]), ("MY_GENE", [6]), ("3", []), ("", [])],
)
def test_a_gene_is_whole_fields_of_a_name(gene, rows):
    targets = pd.DataFrame({"contig": "1", "start": range(len(NAMES)), "name": NAMES})
    assert Genes(targets).rows_of(gene).tolist() == rows


@pytest.mark.parametrize(
    ("name", "gene", "number"),
    [
        ("BRCA1_exon12", None, 12),
        ("BRCA1", None, None),
        ("BRCA10_3,BRCA1_7", None, None),
        ("BRCA10_3,BRCA1_7", "brca1", 7),
        ("BRCA10_3", "BRCA1", None),
    ],
)
def test_exon_numbers(name, gene, number):
    assert exon_number(name, gene) == number
