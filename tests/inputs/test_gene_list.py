"""Lists of the genes and regions that were requested, as people save them."""

import datetime

import pytest

from covmodel.errors import InputError
from covmodel.genome.loci import Locus
from covmodel.inputs.gene_list import read_gene_list
from tests.support.inputs import write_file
from tests.support.workbooks import write_workbook

GENES = ["ATM", "C9orf72", "HLA-A"]


@pytest.mark.parametrize(
    "text",
    [
        'ATM, C9orf72\n"HLA-A"\n',
        '"ATM","C9orf72","HLA-A"',
        "# gene list, made by hand\rATM\u200b C9orf72;;\r\rHLA\u2013A  # new\r",
        "# genes\nATM\tC9orf72\nHLA-A\n",
        "Gene Symbol\nATM/C9orf72\nHLA-A\n",
        "panel\tgene\nP\tATM\n\tC9orf72\n\tHLA-A\n",
        'disease,Gene\n"one, two",ATM\n"two\nlines",C9orf72\n5" tube,HLA-A\n',
        "Gene name;HGNC symbol;\r\nserine kinase;ATM;\r\n;;\r\n;C9orf72\r\n;HLA-A\r\n",
        "#omim\tgene\n1\tATM\n#omim\tgene\n2\tC9orf72\n3\tHLA-A\n",
        "#,gene\n#1,ATM\n#2,C9orf72\n#3,HLA-A\n",
        '"gene"\t"omim"\n"1"\t"ATM"\t1\n"2"\t"C9orf72"\tNA\n"3"\t"HLA-A"\t3\n',
        '"disease" "gene"\n"a" "one two" "ATM"\n"b" NA "C9orf72"\n"c" "" "HLA-A"\n',
        "gene\tomim\n1\tATM\t1\n5\tC9orf72\t2\n7\tHLA-A\t3\n",
        '"x"\n"1" "ATM"\n"2" "C9orf72"\n"3" "HLA-A"\n',
        '"","x"\n"1","ATM"\n"2","C9orf72"\n"3","HLA-A"\n',
        "Entity Symbol\tEntity type\nATM\tgene\nC9orf72\tgene\nHLA-A\tgene\n",
    ],
)
def test_each_way_to_save_a_list_gives_its_genes(tmp_path, text):
    found = read_gene_list(write_file(tmp_path, text))
    assert (found.genes, found.regions, found.notes) == (GENES, [], [])


@pytest.mark.parametrize(
    ("text", "noted"),
    [
        ("Gene panel for ataxia\n\nATM\n", "'Gene panel for ataxia'"),
        ("Genes\ndisease,gene\nataxia,ATM\n", "title: 'Genes'"),
        ("disease,gene\nataxia,ATM\ngout,NA\n", "line 3 ('gout NA')"),
        ("gene,disease\nATM,ataxia\n#NBN,other\n", "line 3 ('#NBN other')"),
        ("ATM (and NBN)\n", "(and NBN)"),
    ],
)
def test_what_is_left_out_is_noted(tmp_path, text, noted):
    found = read_gene_list(write_file(tmp_path, text))
    assert found.genes == ["ATM"]
    assert noted in found.notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ATM\n2-Sep\n", "line 2: '2-Sep' looks like a gene"),
        ("ATM\t607585\n", "'607585' is not the name of a gene"),
        ("ATM\nbreast cancer\n", "'breast cancer' is not the name of a gene"),
        ("gene\nATM\n#REF!\n", "'#REF!' is not the name of a gene"),
        ("ATM\ngene\nNBN\n", "'ATM' lies above the header"),
        ("disease,gene\nataxia,ATM\none, two,NBN\n", "line 3: the row has 3 columns"),
        ('gene,note\nATM,"\nNBN,"\n', "line 2: a quote opens here"),
        ("gene,gene\nATM,NBN\n", "two columns have the heading"),
        ("gene\n", "no row names a gene"),
        ("chr1:9-5\n", "reversed"),
    ],
)
def test_an_ambiguous_list_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_gene_list(write_file(tmp_path, text))


def test_panelapp_gives_genes_and_regions_but_no_repeats(tmp_path):
    positions = [f"Position GRCh{build} {end}" for build in (37, 38) for end in ("Start", "End")]
    rows = [
        ["Entity Name", "Entity type", "Gene Symbol", "Position Chromosome", *positions],
        ["ATM", "gene", "ATM"],
        ["AR_CAG", "str", "AR", "X", 5, 9, 6, 10],
        ["ISCA-1-Loss", "region", None, 2, 100, 200, 300, 400],
        ["ISCA-2-Gain", "region", "NBN", 8, None, None, 300, 400],
    ]
    found = read_gene_list(write_workbook(tmp_path, {"Read me": [["Made by hand"]], "Panel": rows}))
    both, newer = found.regions
    assert found.genes == ["ATM"]
    assert "AR_CAG" in found.notes[0]
    assert [both.locus(genome) for genome in ("GRCh37", "GRCh38", None)] == [("2", 100, 200), ("2", 300, 400), None]
    assert newer.locus("GRCh37") is None


def test_regions_may_be_typed_or_have_their_build_in_a_comment(tmp_path):
    (typed,) = read_gene_list(write_file(tmp_path, "ATM, chr1:1,000-2,000\n")).regions
    assert typed.locus("GRCh38") == Locus(contig="chr1", start=1000, end=2000)
    text = "#Locations are on GRCh37 (hg19)\n#ISCA ID\tGenomic Location\nISCA-1\tchr2:5-9\nISCA-2\ttbd\n"
    placed, unplaced = read_gene_list(write_file(tmp_path, text)).regions
    assert (placed.loci, unplaced.loci) == ({"GRCh37": ("chr2", 5, 9)}, {})


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ({"A": [["gene"], [datetime.date(2020, 9, 2)]]}, "turned into a date"),
        ({"A": [["gene"], ["ATM"]], "B": [["gene"], ["NBN"]]}, "several worksheets"),
    ],
)
def test_an_ambiguous_workbook_is_refused(tmp_path, sheets, message):
    with pytest.raises(InputError, match=message):
        read_gene_list(write_workbook(tmp_path, sheets))


def test_a_damaged_workbook_is_refused(tmp_path):
    path = write_workbook(tmp_path, {"A": [["ATM"]]})
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match="not a whole"):
        read_gene_list(path)
