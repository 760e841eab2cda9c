"""The rule of counting, and the three recipes."""

import gzip
import json
from itertools import pairwise

import numpy as np
import pysam
import pytest

from covmodel import InputError
from covmodel.counting import matrix
from covmodel.counting import reads as reading
from covmodel.counting.job import count_reads
from tests.support.bams import (
    CONTIGS,
    Read,
    amplicon_reads,
    capture_reads,
    exons,
    genome_reads,
    read_counts,
    write_bam,
    write_bed,
    write_cram,
    write_reference,
)
from tests.support.cohorts import SHARED, needs_shared


@pytest.fixture
def count(tmp_path):
    """Counts one sample's reads, or some files, and gives the matrix."""

    def run(reads, targets=None, contigs=CONTIGS, **options):
        files = (
            reads if reads and not isinstance(reads[0], Read) else write_bam(tmp_path / "a.bam", reads, "S1", contigs)
        )
        bed = targets and write_bed(tmp_path / "targets.bed", targets)
        run.last = count_reads(files, tmp_path / "counts.tsv.gz", targets=bed, overwrite=True, **options)
        return read_counts(run.last.path)

    return run


@needs_shared
@pytest.mark.parametrize("as_cram", [False, True])
def test_counts_equal_gatks(tmp_path, as_cram):
    folder = SHARED / "data/formats/gatk"
    reads = folder / "collect-read-counts-NA12878.bam"
    if as_cram:
        options = "-C", "--output-fmt-option", "no_ref=1", "-o", str(tmp_path / "reads.cram")
        pysam.view(*options, str(reads), catch_stdout=False)
        reads = tmp_path / "reads.cram"
    count_reads(reads, tmp_path / "c.tsv", targets=folder / "collect-read-counts-test.interval_list", padding=0)
    lines = (folder / "collect-read-counts-NA12878-expected.tsv").read_text().splitlines()
    expected = [line.split("\t") for line in lines if line[0].isdigit()]
    assert len(expected) == 7
    assert (
        read_counts(tmp_path / "c.tsv")[["contig", "start", "end", "NA12878"]].astype(str).values.tolist() == expected
    )


RULE = [
    ({}, 1),
    ({"flag": 16}, 1),
    ({"flag": 256}, 1),  # secondary
    ({"flag": 2048}, 1),  # supplementary
    ({"flag": 512}, 1),  # failed QC
    ({"flag": 1 | 8 | 64}, 1),  # mate unmapped
    ({"mapq": 30}, 1),
    ({"mapq": 255}, 1),
    ({"cigar": "5H20S10=1X4I3D20M"}, 1),
    ({"flag": 4}, 0),
    ({"flag": 1024}, 0),
    ({"mapq": 29}, 0),
    ({"cigar": "20M100N30M"}, 0),
    ({"cigar": "20S30I"}, 0),
    ({"flag": 256, "has_bases": False}, 0),
    ({"has_group": False}, 0),
]


def test_each_filter_in_bam_and_cram(count, tmp_path):
    targets = exons(len(RULE))
    reads = [Read("chr1", target[1], **fields) for target, (fields, _) in zip(targets, RULE, strict=True)]
    write_reference(tmp_path / "genome.fa")
    cram = write_cram(write_bam(tmp_path / "b.bam", reads), tmp_path / "genome.fa", tmp_path / "b.cram")
    for source in (reads, [cram]):
        assert count(source, targets, padding=0)["S1"].tolist() == [expected for _, expected in RULE]


@pytest.mark.parametrize("seed", range(6))
def test_random_targets_match_a_plain_loop(count, monkeypatch, seed):
    monkeypatch.setattr(reading, "CHUNK_READS", 1)
    monkeypatch.setattr(matrix, "PIECE_CELLS", 7)
    random, contigs = np.random.default_rng(seed), {"chr2": 3000, "chrX": 2000, "chr1": 2500}
    padding = [0, 1, 20, 60, 250, 5000][seed]
    targets = [
        (name, start, start + int(random.integers(80)))
        for name, length in contigs.items()
        for start in random.integers(1, length - 80, 20).tolist()
    ]
    reads = genome_reads(5000, random, contigs)
    table = count(reads, targets, contigs, padding=padding)

    def bases(rows):
        return {(contig, base) for contig, start, end in rows for base in range(start, end + 1)}

    rows = list(table[["contig", "start", "end"]].itertuples(index=False))
    assert bases(rows) == bases(targets)
    assert all(left.contig != right.contig or left.end < right.start for left, right in pairwise(rows))
    expected = [0] * len(rows)
    for read in reads:  # each goes to the nearest target, and on a tie to the left one
        distances = [
            max(row.start - read.start, read.start - row.end, 0) if row.contig == read.contig else np.inf
            for row in rows
        ]
        expected[distances.index(min(distances))] += min(distances) <= padding
    assert table["S1"].tolist() == expected


def test_overlapping_targets_merge_and_abutting_ones_do_not(count):
    targets = [("chr1", 301, 400, "C"), ("chr1", 150, 300, "B"), ("chr1", 101, 200, "A"), ("chr1", 301, 400, "C")]
    table = count([Read("chr1", 300), Read("chr1", 301), Read("chr1", 650), Read("chr1", 651)], targets)
    assert table[["start", "end", "name", "S1"]].values.tolist() == [[101, 300, "A", 1], [301, 400, "C", 2]]
    assert "left 2 of 4" in count.last.notes[0]


@pytest.mark.parametrize("primer", [0, 22])
def test_each_read_goes_to_its_own_amplicon(count, primer):
    amplicons = [(1001, 1200), (1051, 1150), (1140, 1330), (1280, 1480), (5001, 5200)]
    depths = [100, 200, 300, 400, 500]
    reads = [
        read
        for (start, end), depth in zip(amplicons, depths, strict=True)
        for read in amplicon_reads([("chr1", start, end)], depth, flag=1024)
    ]
    reads += [Read("chr1", 5195)] * 50  # of an amplicon that is not listed
    table = count(reads, [("chr1", start + primer, end - primer) for start, end in amplicons], assay="amplicon")
    assert table["S1"].tolist() == [2 * depth for depth in depths]


def test_genome_bins_skip_gaps_and_extra_contigs(count, tmp_path):
    contigs = {"chr1": 4500, "chrX": 1000, "chrM": 1000, "chr1_KI270706v1_random": 2000}
    write_reference(tmp_path / "genome.fa", contigs, gaps=[("chr1", 901, 3100)])
    reads = [Read("chr1", start) for start in (1, 1000, 1001, 3001, 4450)] + [Read("chrM", 5), Read("chrX", 5)]
    assert count(reads, None, contigs, assay="genome")["S1"].tolist() == [2, 1, 0, 1, 1, 1]
    table = count(reads, None, contigs, assay="genome", reference=tmp_path / "genome.fa")
    assert table[["start", "end", "S1"]].values.tolist() == [
        [1, 1000, 2],
        [3001, 4000, 1],
        [4001, 4500, 1],
        [1, 1000, 1],
    ]
    table = count(reads, [("chr1", 901, 1200)], contigs, assay="genome", bin_size=200)
    assert table[["start", "end", "S1"]].values.tolist() == [[901, 1100, 2], [1101, 1200, 0]]


def test_gc_is_that_of_the_counted_bases(count, tmp_path):
    bases = write_reference(tmp_path / "genome.fa", {"1": 2000}, gaps=[("1", 1, 120), ("1", 1400, 2000)])["1"].upper()
    targets = [("chr1", 101, 200), ("chr1", 1601, 1700)]
    table = count([Read("chr1", 5)], targets, {"chr1": 2000}, padding=10, reference=tmp_path / "genome.fa")
    assert table["gc"][0] == pytest.approx(sum(base in "GC" for base in bases[120:210]) / 90, abs=1e-4)
    assert np.isnan(table["gc"][1])


def test_share_of_poorly_mapped_reads_is_over_all_samples(count, tmp_path):
    targets = exons(3)
    first = [Read("chr1", 10_000, mapq=0)] * 30 + [Read("chr1", 20_000)] * 10 + [Read("chr1", 30_000, mapq=0)] * 2
    second = [Read("chr1", 10_000)] * 10 + [Read("chr1", 20_000, flag, 0) for flag in (256, 1024)]
    table = count([write_bam(tmp_path / "1.bam", first, "A"), write_bam(tmp_path / "2.bam", second, "B")], targets)
    np.testing.assert_array_equal(table["duplicated"], [0.75, 0, np.nan])
    assert table[["A", "B"]].values.tolist() == [[0, 10], [10, 0], [0, 0]]
    table = count(first, targets, min_mapq=0)
    assert (table["S1"].tolist(), table["duplicated"][0]) == ([30, 10, 2], 1)


def test_recipe_heads_the_file(count):
    count([Read("20", 5)], [("chr20", 1, 100)], {"20": 63025520})
    first, header, row = gzip.decompress(count.last.path.read_bytes()).decode().splitlines()
    recipe = {"assay": "capture", "padding": 250, "bin_size": None, "min_mapq": 30, "genome": "GRCh37"}
    assert first == f"#covmodel-recipe {json.dumps(recipe)}"
    assert (header, row) == ("contig\tstart\tend\tname\tduplicated\tS1", "20\t1\t100\t\t\t1")


def reads_of(assay, depth=100):
    random, targets = np.random.default_rng(0), exons(40)
    if assay == "amplicon":
        return amplicon_reads(targets, depth // 2, flag=1024)
    if assay == "capture":
        return capture_reads(targets, depth, random) + genome_reads(10 * depth, random)
    return genome_reads(100 * depth, random)


@pytest.mark.parametrize("truth", ["capture", "amplicon", "genome"])
@pytest.mark.parametrize("assay", ["capture", "amplicon", "genome"])
def test_another_assay_gets_a_message(count, truth, assay):
    reads, targets = reads_of(truth), None if assay == "genome" else exons(40)
    if truth == assay:
        count(reads, targets, assay=assay)
        assert not count.last.notes
    else:
        with pytest.raises(InputError, match=f"(?s)a.bam: .*se --assay {truth}.*--trust-assay"):
            count(reads, targets, assay=assay)
        assert len(count(reads, targets, assay=assay, trust_assay=True))


def test_very_deep_capture_is_not_taken_for_amplicons(count):
    reads = capture_reads(exons(2), 20_000, np.random.default_rng(0))
    assert count(reads, exons(2))["S1"].sum() == len(reads)


def test_targets_of_another_build_get_a_message(count):
    with pytest.raises(InputError, match=r"not enriched.*genome build"):
        count(reads_of("capture"), [(contig, start + 4000, end + 4000) for contig, start, end, _ in exons(40)])
    with pytest.raises(InputError, match=r"chr2:999901-1000001 lies past the end.*another genome build"):
        count([Read("chr1", 5)], [("chr2", 999_901, 1_000_001)])


def test_one_failed_capture_is_a_note_and_a_blank_is_counted(count, tmp_path):
    kinds = {"A": reads_of("capture"), "B": reads_of("genome"), "water": []}
    table = count([write_bam(tmp_path / f"{name}.bam", reads, name) for name, reads in kinds.items()], exons(40))
    assert table["water"].eq(0).all()
    assert [note.partition(":")[0] for note in count.last.notes] == [str(tmp_path / "B.bam")]


def test_contigs_match_in_any_spelling_and_order(count, tmp_path):
    first = write_bam(tmp_path / "1.bam", [Read("MT", 5), Read("1", 5), Read("1", 6)], "A", {"1": 900, "MT": 16569})
    contigs = {"chrM": 16571, "chrY": 900, "chr1": 900}
    second = write_bam(tmp_path / "2.bam", [Read("chrY", 5), Read("chr1", 5)], "B", contigs)
    table = count([first, second], [("chr1", 1, 100), ("chrY", 1, 100), ("chrM", 1, 16571)])
    assert table["contig"].tolist() == ["1", "chrY", "MT"]
    np.testing.assert_array_equal(table[["A", "B"]], [[2, 1], [np.nan, 1], [1, 0]])
    assert "1.bam: it lacks the contigs of 1 of 3 targets, such as chrY" in count.last.notes[0]
    with pytest.raises(InputError, match=r"lacks the contigs of 1 of 1 targets, such as NC_000001\.11; its first is 1"):
        count([first], [("NC_000001.11", 1, 100)])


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
def test_bad_options(count, options, message):
    with pytest.raises(InputError, match=message):
        count([Read("1", 5)], None, {"1": 2_000_000_000}, **options)
