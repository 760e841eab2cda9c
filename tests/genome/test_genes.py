"""Genes and exon numbers in the targets' names."""

import pandas as pd
import pytest

from covmodel.genome.genes import Genes
from covmodel.genome.target_names import exon_number, exon_numbers, mentions

NAMES = ["BRCA1_1", "ref|BRCA1", "brca1_exon2a", "BRCA10_3", "A_3,BRCA1_7", "HLA-A:ex4", "ref|MY_GENE_2", "", "."]


@pytest.mark.parametrize(
    ("gene", "rows"),
    [("Brca1", [0, 1, 2, 4]), ("BRCA10", [3]), ("A", [4]), ("HLA-A", [5]), ("MY_GENE", [6]), ("3", []), ("", [])],
)
def test_a_gene_is_whole_fields_of_a_name(gene, rows):
    targets = pd.DataFrame({"contig": "1", "start": range(len(NAMES)), "name": NAMES})
    assert Genes(targets).rows_of(gene).tolist() == rows


def test_a_merged_target_has_exon_numbers_for_each_gene():
    assert exon_number("BRCA1_exon12") == 12
    assert exon_number("BRCA10_3,BRCA1_7") is None
    assert exon_numbers("BRCA10_3,BRCA1_7,BRCA1_8", "brca1") == [7, 8]


VENDORS = {
    "BRCA1": [("BRCA1", None)],
    "BRCA1.chr17.41197694.41197819": [("BRCA1", None)],
    "BRCA1.E4.chr17.41197694.41197819": [("BRCA1", 4)],
    "SMN1+SMN2.chr5.70220930.70221011": [("SMN1", None), ("SMN2", None)],
    "BRCA1_Exon9_UserDefined (9825051)_7473609": [("BRCA1", 9)],
    "BRCA2_exon22_23": [("BRCA2", None)],
    "ref|CDS1,ref|NM_001263,mRNA|AB529216,ens|ENST00000295887,ccds|CCDS3608.1": [("CDS1", None)],
    "OR4F5;ENST00000641515.2;NM_001005484.2": [("OR4F5", None)],
    "AGRN:NM_001305275.2:ex1;AGRN:NM_198576.4:ex1": [("AGRN", 1)],
    "32825063_672(BRCA1)_1": [("BRCA1", None)],
    "GENE_ID=BIN1;Pool=1,2;CNV_ID=OTHER": [("BIN1", None)],
    "ensembl_gene_id=ENSG00000186092;gene_symbol=A,B;hgnc_id=14825": [("A", None), ("B", None)],
    "GENE4_NM_007298": [("GENE4", None)],
    "GENE4_NM_007298.3_5": [("GENE4", 5)],
    "GENE4_7298": [("GENE4", None)],
    "NM_007298": [("NM_007298", None)],
    "ENST00000466430_2": [("ENST00000466430", 2)],
    "NM_001128425.2_exon_0_50_chr1_45794914_r": [("NM_001128425.2", None)],
    "target_29_NOC2L": [("NOC2L", None)],
    "NKX2-1-ex2": [("NKX2-1", 2)],
    "XG_3,LRG1_2,BRCA1_LRG_292": [("XG", 3), ("LRG1", 2), ("BRCA1", None)],
    "HLA-E_3": [("HLA-E", 3)],
    "BRCA1ex12": [("BRCA1", 12)],
    "BRCA1 exon 2a": [("BRCA1", 2)],
    "BRCA1_intron_3": [("BRCA1", None)],
    "TEX11|RS1": [("TEX11", None), ("RS1", None)],
    "RP11-219B4.5_3,AC187652.1_5": [("RP11-219B4.5", 3), ("AC187652.1", 5)],
    "CEX-chr1-12345-12456": [],
    "chr1:100-200": [],
    "0.3519": [],
    ".": [],
}


@pytest.mark.parametrize(("name", "expected"), VENDORS.items())
def test_one_rule_reads_every_vendors_names(name, expected):
    assert mentions(name) == expected
    genes = Genes(pd.DataFrame({"contig": "1", "start": [1], "name": name}))
    assert list(genes.names) == [",".join(gene for gene, _ in expected)]
