"""Reads that do not fit the stated assay or its targets."""

import numpy as np
import pytest

from covmodel import InputError
from covmodel.counting.options import ASSAYS
from tests.support.bams import DUPLICATE, Read, amplicon_reads, capture_reads, exons, genome_reads, write_bam

TARGETS = exons(40)


def reads_of(assay):
    rng = np.random.default_rng(0)
    if assay == "amplicon":
        return amplicon_reads(TARGETS, 50, flag=DUPLICATE)
    if assay == "capture":
        return capture_reads(TARGETS, 100, rng) + genome_reads(1000, rng)
    return genome_reads(10_000, rng)


@pytest.mark.parametrize("true_assay", ASSAYS)
@pytest.mark.parametrize("assay", ASSAYS)
def test_only_another_assay_gets_a_message(lab, true_assay, assay):
    reads = reads_of(true_assay)
    targets = None if assay == "genome" else TARGETS
    if true_assay == assay:
        lab.count(reads, targets, assay=assay)
    else:
        with pytest.raises(InputError, match=f"(?s)a.bam: .*se --assay {true_assay}.*--trust-assay"):
            lab.count(reads, targets, assay=assay)
        lab.count(reads, targets, assay=assay, trust_assay=True)
    loses_duplicates = true_assay == "amplicon" and assay != "amplicon"
    assert ["marked as duplicates" in note for note in lab.last.notes] == ([True] if loses_duplicates else [])


def test_very_deep_capture_is_not_taken_for_amplicons(lab):
    reads = capture_reads(exons(2), 20_000, np.random.default_rng(0))
    assert lab.count(reads, exons(2))["S1"].sum() == len(reads)


def test_targets_of_another_build_get_a_message(lab):
    shifted = [(contig, start + 4000, end + 4000) for contig, start, end, _ in TARGETS]
    with pytest.raises(InputError, match=r"not enriched.*genome build"):
        lab.count(reads_of("capture"), shifted)
    with pytest.raises(InputError, match=r"chr2:999901-1000001 lies past the end.*another genome build"):
        lab.count([Read("chr1", 5)], [("chr2", 999_901, 1_000_001)])


def test_one_failed_capture_is_a_note_and_a_blank_is_counted(lab, tmp_path):
    reads_by_sample = {"A": reads_of("capture"), "B": reads_of("genome"), "water": []}
    files = [write_bam(tmp_path / f"{name}.bam", reads, name) for name, reads in reads_by_sample.items()]
    table = lab.count_files(files, TARGETS)
    assert table["water"].eq(0).all()
    on_blank, note = lab.last.notes
    assert "water.bam: no read is mapped" in on_blank
    assert note.startswith(f"{tmp_path / 'B.bam'}: its targets are not enriched")


def test_a_cohort_of_another_assay_is_refused_early(lab, tmp_path, monkeypatch):
    monkeypatch.setattr("covmodel.counting.job.MISMATCHES_TO_STOP", 2)
    files = [write_bam(tmp_path / f"{name}.bam", reads_of("capture"), name) for name in "ABCD"]
    with pytest.raises(InputError, match="counted so far: 2"):
        lab.count_files(files, TARGETS, assay="amplicon")
