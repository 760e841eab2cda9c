"""Long targets are cut into pieces, and earlier counts and models keep their own way."""

from pathlib import Path

import numpy as np
import pytest

from covmodel import Result, read_cohort
from tests.support.bams import Read, capture_reads, exons, read_counts, write_bam, write_bed
from tests.support.commands import command, refusal

LONG = ("chr1", 500_001, 504_800, "LONG_11")
TARGETS = [*exons(30), LONG]


def test_pieces_tile_their_target_and_keep_its_reads_and_names(lab):
    targets = [("chr1", 1001, 1700, "A_2"), ("chr1", 1651, 2000, "B_1"), ("chr1", 9001, 9800, "B_2")]
    reads = [Read("chr1", start) for start in range(1, 10_000, 20)]
    whole = lab.count(reads, targets, piece_size=0)
    assert whole["name"].tolist() == ["A_2,B_1", "B_2"]
    cut = lab.count(reads, targets)
    assert cut[["start", "end", "name"]].values.tolist() == [
        [1001, 1333, "A_2"],
        [1334, 1666, "A_2,B_1"],
        [1667, 2000, "A_2,B_1"],
        [9001, 9800, "B_2"],
    ]
    assert cut["S1"][:3].sum() == whole["S1"][0]
    assert len(lab.count(reads, targets, assay="amplicon")) == 3


def test_pieces_take_their_targets_annotations(lab, tmp_path):
    lab.count([Read("chr1", 5)], [LONG])
    table = tmp_path / "table.tsv"
    table.write_text("contig\tstart\tend\tmappability\nchr1\t500001\t504800\t0.5\n")
    with read_cohort(lab.last.path, targets=table) as cohort:
        assert cohort.recipe["piece_size"] == 400
        assert list(cohort.targets["mappability"]) == [0.5] * 12


@pytest.fixture
def bams(tmp_path, monkeypatch):
    """Work in a folder of BAM files, of which S0 has lost one copy of the middle quarter of the long target."""
    monkeypatch.chdir(tmp_path)
    Path("bams").mkdir()
    write_bed(Path("targets.bed"), TARGETS)
    rng = np.random.default_rng(0)
    for sample in range(10):
        starts = rng.integers(LONG[1], LONG[2], rng.poisson(2400))
        is_lost = (sample == 0) & (starts > 502_000) & (starts <= 503_200) & (rng.random(len(starts)) < 0.5)
        reads = capture_reads(TARGETS[:-1], 150, rng) + [Read("chr1", start) for start in starts[~is_lost].tolist()]
        write_bam(f"bams/S{sample}.bam", reads, f"S{sample}")


def test_a_deletion_inside_a_long_exon_is_found(bams):
    command("run bams --targets targets.bed -o out")
    command("call bams/S0.bam --model out/model -o again")
    for out in ("out", "again"):
        calls = Result.load(out).calls.query("filter == 'PASS'")
        assert calls[["sample", "start", "end", "cn"]].values.tolist() == [["S0", 502_001, 503_200, 1]]


def test_uncut_counts_and_models_keep_their_recipe(bams):
    command("run bams --targets targets.bed --piece-size 0 -o old")
    write_bam("new.bam", capture_reads(TARGETS, 150, np.random.default_rng(1)), "new")
    command("call new.bam --targets targets.bed --model old/model -o called")
    command("run old/counted.tsv.gz new.bam --targets targets.bed -o joined")
    for out in ("called", "joined"):
        assert len(read_counts(f"{out}/counted.tsv.gz")) == len(TARGETS)
    command("count new.bam --targets targets.bed -o cut.tsv")
    assert "--piece-size 0" in refusal("call cut.tsv --model old/model -o refused")
