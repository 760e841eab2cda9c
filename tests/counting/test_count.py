"""The rule of counting, the three recipes, and the matrix."""

import gzip
import json
import re
from itertools import pairwise

import numpy as np
import pysam
import pytest

from covmodel import InputError
from covmodel.core.log import RunLog
from covmodel.counting.job import count_reads
from tests.support.bams import (
    DUPLICATE,
    FAILED_QC,
    FIRST_MATE,
    MATE_UNMAPPED,
    PAIRED,
    REVERSE,
    SECONDARY,
    SUPPLEMENTARY,
    UNMAPPED,
    Read,
    amplicon_reads,
    exons,
    genome_reads,
    read_counts,
    write_bam,
    write_cram,
    write_reference,
)
from tests.support.cohorts import SHARED, needs_shared

COUNTED_KINDS = [
    {},
    {"flag": REVERSE},
    {"flag": SECONDARY},
    {"flag": SUPPLEMENTARY},
    {"flag": FAILED_QC},
    {"flag": PAIRED | MATE_UNMAPPED | FIRST_MATE},
    {"mapq": 30},
    {"mapq": 255},
    {"cigar": "5H20S10=1X4I3D20M"},
]
UNCOUNTED_KINDS = [
    {"flag": UNMAPPED},
    {"flag": DUPLICATE},
    {"mapq": 29},
    {"cigar": "20M100N30M"},
    {"cigar": "20S30I"},
    {"flag": SECONDARY, "has_bases": False},
    {"has_group": False},
]


def rows(table, *columns):
    return table[list(columns)].values.tolist()


@needs_shared
@pytest.mark.parametrize("as_cram", [False, True])
def test_counts_equal_gatks(tmp_path, as_cram):
    folder = SHARED / "data/formats/gatk"
    reads = folder / "collect-read-counts-NA12878.bam"
    if as_cram:
        cram = tmp_path / "reads.cram"
        pysam.view("-C", "--output-fmt-option", "no_ref=1", "-o", str(cram), str(reads), catch_stdout=False)
        reads = cram
    targets = folder / "collect-read-counts-test.interval_list"
    count_reads(reads, tmp_path / "c.tsv", targets=targets, padding=0, piece_size=0)

    lines = (folder / "collect-read-counts-NA12878-expected.tsv").read_text().splitlines()
    expected = [line.split("\t") for line in lines if line[0].isdigit()]
    assert len(expected) == 7
    table = read_counts(tmp_path / "c.tsv").astype(str)
    assert rows(table, "contig", "start", "end", "NA12878") == expected


@pytest.mark.parametrize("as_cram", [False, True])
def test_each_filter(lab, tmp_path, as_cram):
    kinds = COUNTED_KINDS + UNCOUNTED_KINDS
    targets = exons(len(kinds))
    reads = [Read(contig, start, **kind) for (contig, start, *_), kind in zip(targets, kinds, strict=True)]
    file = write_bam(tmp_path / "b.bam", reads)
    if as_cram:
        write_reference(tmp_path / "genome.fa")
        file = write_cram(file, tmp_path / "genome.fa", tmp_path / "b.cram")
    table = lab.count_files(file, targets, padding=0)
    assert table["S1"].tolist() == [1] * len(COUNTED_KINDS) + [0] * len(UNCOUNTED_KINDS)


def bases_in(intervals):
    bases = set()
    for contig, start, end in intervals:
        bases.update((contig, position) for position in range(start, end + 1))
    return bases


def distance(read, target):
    if read.contig != target.contig:
        return np.inf
    return max(target.start - read.start, read.start - target.end, 0)


@pytest.mark.parametrize("padding", [0, 1, 20, 60, 250, 5000])
def test_random_targets_match_a_plain_loop(lab, monkeypatch, padding):
    monkeypatch.setattr("covmodel.counting.bam.CHUNK_READS", 1)
    monkeypatch.setattr("covmodel.counting.matrix.PIECE_CELLS", 7)
    rng = np.random.default_rng(padding)
    contigs = {"chr2": 3000, "chrX": 2000, "chr1": 2500}
    given = []
    for contig, length in contigs.items():
        for start in rng.integers(1, length - 80, 20).tolist():
            given.append((contig, start, start + int(rng.integers(80))))
    reads = genome_reads(5000, rng, contigs)
    table = lab.count(reads, given, contigs, padding=padding)

    merged = list(table[["contig", "start", "end"]].itertuples(index=False))
    assert bases_in(merged) == bases_in(given)
    for left, right in pairwise(merged):
        assert left.contig != right.contig or left.end < right.start

    # Each read goes to the nearest target, and on a tie to the left one.
    expected = [0] * len(merged)
    for read in reads:
        distances = [distance(read, target) for target in merged]
        if min(distances) <= padding:
            expected[distances.index(min(distances))] += 1
    assert table["S1"].tolist() == expected


def test_overlapping_targets_merge_and_abutting_ones_do_not(lab):
    targets = [("chr1", 301, 400, "C"), ("chr1", 150, 300, "B"), ("chr1", 101, 200, "A"), ("chr1", 301, 400, "C")]
    reads = [Read("chr1", start) for start in (300, 301, 650, 651)]
    table = lab.count(reads, targets)
    assert rows(table, "start", "end", "name", "S1") == [[101, 300, "A,B", 1], [301, 400, "C", 2]]
    assert "left 2 of 4" in lab.last.notes[0]


@pytest.mark.parametrize("primer_length", [0, 22])
def test_each_read_goes_to_its_own_amplicon(lab, primer_length):
    pairs_by_amplicon = {(1001, 1200): 100, (1051, 1150): 200, (1140, 1330): 300, (1280, 1480): 400, (5001, 5200): 500}
    reads = [Read("chr1", 5195)] * 50  # of an amplicon that is not listed
    targets = []
    for (start, end), n_pairs in pairs_by_amplicon.items():
        reads += amplicon_reads([("chr1", start, end)], n_pairs, flag=DUPLICATE)
        targets.append(("chr1", start + primer_length, end - primer_length))
    table = lab.count(reads, targets, assay="amplicon")
    assert table["S1"].tolist() == [2 * n_pairs for n_pairs in pairs_by_amplicon.values()]


@pytest.mark.parametrize(("start", "expected"), [(1176, 1), (1177, 0)])
def test_half_of_a_read_must_lie_in_its_amplicon(lab, start, expected):
    table = lab.count([Read("chr1", start)], [("chr1", 1001, 1200)], assay="amplicon")
    assert table["S1"].tolist() == [expected]


def test_genome_bins_skip_gaps_and_extra_contigs(lab, tmp_path):
    contigs = {"chr1": 4500, "chrX": 1000, "chrM": 1000, "chr1_KI270706v1_random": 2000}
    reads = [Read("chr1", start) for start in (1, 1000, 1001, 3001, 4450)]
    reads += [Read("chrM", 5), Read("chrX", 5)]
    table = lab.count(reads, None, contigs, assay="genome")
    assert table["S1"].tolist() == [2, 1, 0, 1, 1, 1]

    write_reference(tmp_path / "genome.fa", contigs, gaps=[("chr1", 901, 3100)])
    table = lab.count(reads, None, contigs, assay="genome", reference=tmp_path / "genome.fa")
    assert rows(table, "start", "end", "S1") == [[1, 1000, 2], [3001, 4000, 1], [4001, 4500, 1], [1, 1000, 1]]

    table = lab.count(reads, [("chr1", 901, 1200)], contigs, assay="genome", bin_size=200)
    assert rows(table, "start", "end", "S1") == [[901, 1100, 2], [1101, 1200, 0]]


def test_gc_is_that_of_the_padded_targets_known_bases(lab, tmp_path):
    reference = tmp_path / "genome.fa"
    sequences = write_reference(reference, {"1": 2000}, gaps=[("1", 1, 120), ("1", 1400, 2000)])
    targets = [("chr1", 101, 200), ("chr1", 1601, 1700)]
    table = lab.count([Read("chr1", 5)], targets, {"chr1": 2000}, padding=10, reference=reference)
    bases = sequences["1"][120:210].upper()
    assert table["gc"][0] == pytest.approx((bases.count("G") + bases.count("C")) / len(bases), abs=1e-4)
    assert np.isnan(table["gc"][1])


def test_share_of_poorly_mapped_reads_is_over_all_samples(lab, tmp_path):
    targets = exons(3)
    reads_a = [Read("chr1", 10_000, mapq=0)] * 30 + [Read("chr1", 20_000)] * 10 + [Read("chr1", 30_000, mapq=0)] * 2
    reads_b = [Read("chr1", 10_000)] * 10
    reads_b += [Read("chr1", 20_000, flag=SECONDARY, mapq=0), Read("chr1", 20_000, flag=DUPLICATE, mapq=0)]
    files = [write_bam(tmp_path / "1.bam", reads_a, "A"), write_bam(tmp_path / "2.bam", reads_b, "B")]
    table = lab.count_files(files, targets)
    np.testing.assert_array_equal(table["duplicated"], [0.75, 0, np.nan])
    assert rows(table, "A", "B") == [[0, 10], [10, 0], [0, 0]]

    table = lab.count(reads_a, targets, min_mapq=0)
    assert table["S1"].tolist() == [30, 10, 2]
    assert table["duplicated"][0] == 1


def test_recipe_heads_the_file(lab):
    lab.count([Read("20", 5)], [("chr20", 1, 100)], {"20": 63025520})
    recipe = {"assay": "capture", "padding": 250, "bin_size": None, "min_mapq": 30, "genome": "GRCh37"}
    assert gzip.decompress(lab.last.path.read_bytes()).decode().splitlines() == [
        f"#covmodel-recipe {json.dumps(recipe)}",
        "contig\tstart\tend\tname\tduplicated\tS1",
        "20\t1\t100\t\t\t1",
    ]


def test_the_log_gives_files_reads_and_time(lab, tmp_path):
    reads = [Read("chr1", 10_000)] * 3 + [Read("chr2", 5), Read("chr2", 5, flag=UNMAPPED)]
    files = [write_bam(tmp_path / f"{name}.bam", reads, name) for name in "AB"]
    with RunLog().recording() as log:
        lab.count_files(files, exons(5))
    assert re.search(r"INFO +Counting 2 files on 5 targets", log.text)
    assert re.search(r"DEBUG .*B\.bam: 4 mapped reads gave 3 counts in [\d.]+ s", log.text)
    assert re.search(r"INFO +Counted 2 files with 8 mapped reads in [\d.]+ s", log.text)


def test_contigs_match_in_any_spelling_and_order(lab, tmp_path):
    contigs_a = {"1": 900, "MT": 16569}
    contigs_b = {"chrM": 16571, "chrY": 900, "chr1": 900}
    bam_a = write_bam(tmp_path / "1.bam", [Read("MT", 5), Read("1", 5), Read("1", 6)], "A", contigs_a)
    bam_b = write_bam(tmp_path / "2.bam", [Read("chrY", 5), Read("chr1", 5)], "B", contigs_b)
    table = lab.count_files([bam_a, bam_b], [("chr1", 1, 100), ("chrY", 1, 100), ("chrM", 1, 16571)])
    assert table["contig"].tolist() == ["1", "chrY", "MT"]
    np.testing.assert_array_equal(table[["A", "B"]], [[2, 1], [np.nan, 1], [1, 0]])
    assert "1.bam: it lacks the contigs of 1 of 3 targets, such as chrY" in lab.last.notes[0]
    with pytest.raises(InputError, match=r"lacks the contigs of 1 of 1 targets, such as NC_000067\.7; its first is 1"):
        lab.count_files(bam_a, [("NC_000067.7", 1, 100)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"assay": "exome"}, "not an assay"),
        ({"padding": -1}, "--padding is -1"),
        ({"assay": "amplicon", "padding": 10}, "--padding is for"),
        ({"bin_size": 500}, "--bin-size is for"),
        ({"assay": "genome", "bin_size": 0}, "--bin-size is 0"),
        ({"assay": "genome", "bin_size": 50}, "past the limit of 20,000,000"),
        ({}, "Give --targets"),
    ],
)
def test_bad_options_are_refused(lab, options, message):
    with pytest.raises(InputError, match=message):
        lab.count([Read("1", 5)], None, {"1": 2_000_000_000}, **options)
