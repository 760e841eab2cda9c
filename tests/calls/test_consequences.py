"""Which part of a gene a call takes in, and its reading frame."""

import gzip
from itertools import combinations_with_replacement

import pandas as pd
import pytest

from covmodel.calls.exons import describe_calls
from covmodel.inputs.annotation import read_annotation
from tests.support.cohorts import SHARED, needs_shared

ENSEMBL = SHARED / "data/annotation/Homo_sapiens.GRCh37.82.sort.2_X.gff3.gz"
# Exons 1 and 2 are untranslated, and exon 5 is long. The others have 100, 99, 100, 101 and 100 bases.
EXONS = [(100, 199), (300, 399), (1000, 1099), (2000, 2098), (3000, 3999), (5000, 5099), (6000, 6100), (7000, 7099)]


@pytest.mark.parametrize(
    ("start", "end", "effect"),
    [
        (1, 9000, ("whole_gene", "")),
        (90, 210, ("first_exon", "")),
        (290, 410, ("non_coding", "")),
        (990, 1020, ("non_coding", "")),
        (990, 2100, ("first_exon", "")),
        (1990, 2100, ("inside_gene", "in")),
        (1990, 4000, ("inside_gene", "out")),
        (1990, 3500, ("inside_gene", "")),  # it ends within the long exon
        (2200, 2900, ("non_coding", "")),
        (4990, 5100, ("inside_gene", "")),  # the next exon was not measured
        (5990, 7100, ("last_exon", "")),
    ],
)
def test_each_part_of_a_gene(tmp_path, start, end, effect):
    features = [("exon", *exon) for exon in EXONS] + [("CDS", max(a, 1050), min(b, 7050)) for a, b in EXONS[2:]]
    lines = [f'1\t.\t{kind}\t{a}\t{b}\t.\t+\t.\tgene_id "G"; transcript_id "T";\n' for kind, a, b in features]
    (tmp_path / "genes.gtf").write_text("".join(lines))
    exons = read_annotation(tmp_path / "genes.gtf").exons
    call = pd.DataFrame({"contig": ["1"], "start": start, "end": end})
    (described,) = describe_calls(call, exons.assign(is_measured=exons["exon"] != 7)).itertuples()
    assert (described.consequence, described.frame) == effect


@needs_shared
def test_frames_agree_with_a_count_of_coding_bases_for_every_run_of_exons():
    exons = read_annotation(ENSEMBL).exons.assign(is_measured=True)
    with gzip.open(ENSEMBL, "rt") as file:
        coding_lines = [line.split("\t") for line in file if "\tCDS\t" in line]
    for gene, strand in (("DMD", "-"), ("MSH2", "+")):
        main = exons.query("gene == @gene and kind == 'main'")
        assert set(main["strand"]) == {strand}
        own = [fields for fields in coding_lines if f"Parent=transcript:{main['transcript'].iloc[0]}" in fields[8]]
        inner = sorted((int(fields[3]), int(fields[4])) for fields in own)[1:-1]
        runs = [inner[first : last + 1] for first, last in combinations_with_replacement(range(len(inner)), 2)]
        calls = pd.DataFrame(
            [(own[0][0], run[0][0] - 5, run[-1][1] + 5) for run in runs], columns=["contig", "start", "end"]
        )
        described = describe_calls(calls, exons)
        frames = [call.frame.split(",")[call.genes.split(",").index(gene)] for call in described.itertuples()]
        assert frames == ["out" if sum(end - start + 1 for start, end in run) % 3 else "in" for run in runs]
        assert len(runs) > 100
