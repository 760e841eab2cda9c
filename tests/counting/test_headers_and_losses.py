"""What a file's header tells of its genome, and why a file gives few counts."""

import numpy as np
import pytest

from covmodel import InputError, Workspace, read_cohort
from covmodel.genome.builds import BUILDS
from tests.support.bams import DUPLICATE, UNMAPPED, Read, capture_reads, exons, write_bam, write_bed
from tests.support.commands import refusal

TARGETS = exons(20)


@pytest.mark.parametrize(("length", "genome"), [(BUILDS["CHM13"].lengths[0], "CHM13"), (2_000_000, None)])
def test_the_headers_build_and_lengths_reach_the_result(lab, tmp_path, length, genome):
    rng = np.random.default_rng(0)
    contigs = {"chr1": length}
    files = [
        write_bam(tmp_path / f"{name}.bam", capture_reads(TARGETS, 50, rng), name, contigs) for name in "ABCDEFGHIJ"
    ]
    lab.count_files(files, TARGETS)
    with read_cohort(lab.last.path) as cohort:
        cohort.save(tmp_path / "cohort.zarr")
    with read_cohort(tmp_path / "cohort.zarr") as cohort:
        result = Workspace(cohort, threads=1).call()
    assert result.run["genome"] == result.model.genome == genome
    assert result.run["contig_lengths"]["1"] == length


def test_two_contigs_of_one_name_matter_only_under_targets(lab):
    contigs = {"chr1": 900, "chrM": 16571, "chrMT": 16569, "chr2": 900, "2": 900}
    reads = [Read("chr1", 5), Read("chrM", 5), Read("chrMT", 5)]
    assert lab.count(reads, [("chr1", 1, 100), ("chrM", 1, 100)], contigs)["S1"].tolist() == [1, 2]
    with pytest.raises(InputError, match="both the contigs chr2 and 2"):
        lab.count(reads, [("chr2", 1, 100)], contigs)


@pytest.mark.parametrize(
    ("in_reads", "others", "in_targets", "expected"),
    [
        ("NC_000023.11", [], "chrX", "NC_000023.11"),
        ("chrX", [], "23", "chrX"),
        ("23", [], "chrX", "X"),
        ("23", ["29", "X"], "23", "23"),
    ],
)
def test_the_reads_genome_decides_what_23_is(lab, in_reads, others, in_targets, expected):
    contigs = dict.fromkeys([in_reads, *others], 900)
    assert lab.count([Read(in_reads, 5)], [(in_targets, 1, 100)], contigs)["S1"].tolist() == [1]
    with read_cohort(lab.last.path) as cohort:
        assert list(cohort.targets["contig"]) == [expected]


@pytest.mark.parametrize(
    ("lost", "words"),
    [
        (Read("chr1", 10_000, mapq=25), "mapping quality under 30 (--min-mapq"),
        (Read("chr1", 10_000, flag=DUPLICATE), "marked as duplicates"),
        (Read("chr1", 10_000, flag=UNMAPPED), "no read is mapped"),
        (Read("chr2", 10_000), "no read lies on a target"),
    ],
)
def test_the_filter_that_takes_most_reads_is_named(lab, tmp_path, lost, words):
    good = write_bam(tmp_path / "good.bam", [Read("chr1", 10_000)] * 30 + [lost] * 10, "A")
    lab.count_files([good, write_bam(tmp_path / "bad.bam", [lost] * 30, "B")], TARGETS)
    (note,) = lab.last.notes
    assert words in note
    assert "bad.bam" in note
    assert "good.bam" not in note


def test_a_run_that_fails_for_lack_of_reads_names_the_filter(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_bed(tmp_path / "targets.bed", TARGETS)
    for name in "AB":
        write_bam(f"{name}.bam", [Read("chr1", 10_000, mapq=25)] * 30, name)
    assert "--min-mapq" in refusal("run A.bam B.bam --targets targets.bed -o out")
