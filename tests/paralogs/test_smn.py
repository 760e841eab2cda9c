"""SMN1 and SMN2, from reads to both reports, through every way in which their evidence travels."""

import gzip
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import covmodel
from covmodel.clinic.paralogs import SILENT_CARRIER
from tests.support.cohorts import SHARED, needs_shared
from tests.support.commands import command
from tests.support.paralogs import smn_design

# Most of these people have one SMN2, so that the median depth is not that of two copies.
COPIES = [(2, 2), (1, 2), (0, 3), (2, 0), (3, 1), (2, 2), (2, 1), (2, 1), (2, 1), (2, 1), (2, 1), (1, 1), (2, 1)]
LACKS_EXON_7 = [(2, 2)] * 6 + [(2, 1)]
TRUTH = {f"S{number:02}": copies for number, copies in enumerate([*COPIES, (2, 1)])}


def copies_in(out):
    table = covmodel.Result.load(out).paralogs
    return {sample: tuple(own["cn"].fillna(-1)) for sample, own in table.groupby("sample")}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("smn")
    (folder / "bams").mkdir()
    design = smn_design()
    for seed, (sample, copies) in enumerate(zip(TRUTH, [*COPIES, LACKS_EXON_7], strict=True)):
        design.write_sample(folder / "bams" / f"{sample}.bam", copies, seed)
    design.write_targets(folder / "targets.bed")
    command(f"run {folder}/bams --targets {folder}/targets.bed -o {folder}/out")
    return folder


@pytest.fixture(scope="module")
def result(folder):
    return covmodel.Result.load(folder / "out")


def test_exon_7_is_typed_at_the_defaults(folder):
    assert copies_in(folder / "out") == TRUTH
    table = pd.read_csv(folder / "out/paralogs.tsv", sep="\t")
    assert list(table.columns[:4]) == ["sample", "gene", "cn", "quality"]


def test_the_calls_and_the_vcf_have_the_typed_copies(folder, result):
    on_exon_7 = result.calls.query("contig == 'chr5' and start <= 70951946 <= end and filter == 'PASS'")
    expected = {sample: copies[0] for sample, copies in TRUTH.items() if copies[0] != 2}
    assert dict(zip(on_exon_7["sample"], on_exon_7["cn"], strict=True)) == expected
    smn1 = pd.DataFrame({"contig": ["chr5"], "start": [70_930_000], "end": [70_953_000]})
    genotyped = result.genotype(smn1).set_index("sample")["cn"].dropna().to_dict()
    assert genotyped.items() <= {sample: copies[0] for sample, copies in TRUTH.items()}.items()
    assert genotyped.keys() >= {"S00", "S01", "S02"}
    with gzip.open(folder / "out/calls.vcf.gz", "rt") as vcf:
        assert any(line.startswith("chr5") and "<DEL>" in line and "SMN1" in line for line in vcf)


def test_the_patients_page_gives_both_genes_and_the_limit_of_two_copies(result, tmp_path):
    normal = result.report("S00", ["smn1"], tmp_path / "normal")["genes"][0]
    assert normal["result"] != "cnv_found"
    assert [(each["gene"], each["cn"]) for each in normal["paralogs"]] == [("SMN1", 2), ("SMN2", 2)]
    assert SILENT_CARRIER in (tmp_path / "normal/report.html").read_text()
    affected = result.report("S02", ["SMN1"], tmp_path / "affected")["genes"][0]
    assert (affected["result"], [each["cn"] for each in affected["paralogs"]]) == ("cnv_found", [0, 3])
    assert "SMN" not in str(result.report("S02", ["G1"]))


def test_the_evidence_travels_with_a_matrix_and_a_store(folder, tmp_path):
    command(f"store {folder}/out/counted.tsv.gz -o {tmp_path}/counts.zarr")
    command(f"run {tmp_path}/counts.zarr --exclude-samples S05 -o {tmp_path}/out")
    assert copies_in(tmp_path / "out") == {sample: copies for sample, copies in TRUTH.items() if sample != "S05"}


def test_the_evidence_follows_columns_that_were_renamed_and_reordered(folder, tmp_path):
    with gzip.open(folder / "out/counted.tsv.gz", "rt") as file:
        first_line = file.readline()
        table = pd.read_csv(file, sep="\t")
    table = table.rename(columns={"S01": "S02", "S02": "S01"})
    (tmp_path / "counts.tsv").write_text(first_line + table.to_csv(sep="\t", index=False))
    command(f"run {tmp_path}/counts.tsv -o {tmp_path}/out")
    assert copies_in(tmp_path / "out") == TRUTH | {"S01": TRUTH["S02"], "S02": TRUTH["S01"]}


@pytest.mark.parametrize("verb", ["call", "update"])
def test_one_sample_is_typed_against_a_model(folder, tmp_path, verb):
    # Only the model's depth tells one copy of each gene from two.
    smn_design().write_sample(tmp_path / "NEW.bam", (1, 1), seed=99)
    command(f"{verb} {tmp_path}/NEW.bam --model {folder}/out/model -o {tmp_path}/out")
    assert copies_in(tmp_path / "out") == {"NEW": (1, 1)}
    command(f"call {folder}/bams/S03.bam --model {tmp_path}/out/model -o {tmp_path}/again")
    assert copies_in(tmp_path / "again") == {"S03": (2, 0)}
    assert "SMN1 and SMN2" in command(f"info {tmp_path}/out/model")


def test_a_selection_of_regions_keeps_the_copies(folder, tmp_path):
    command(f"run {folder}/out/counted.tsv.gz --regions chr5:70900000-71000000 -o {tmp_path}/smn1")
    assert copies_in(tmp_path / "smn1") == TRUTH
    command(f"run {folder}/out/counted.tsv.gz --regions chr1 -o {tmp_path}/other")
    assert not (tmp_path / "other/paralogs.tsv").exists()


def test_a_kit_that_targets_smn1_alone_types_both(folder, tmp_path):
    smn_design().write_targets(tmp_path / "targets.bed", members=[0])
    command(f"run {folder}/bams --targets {tmp_path}/targets.bed -o {tmp_path}/out")
    assert copies_in(tmp_path / "out") == TRUTH
    assert covmodel.Result.load(tmp_path / "out").report("S03", ["SMN2"])["genes"][0]["result"] == "cnv_found"


def plain_counts(folder, out, min_mapq):
    """Write a matrix as another tool would: without the first line, which has the paralogues' reads."""
    command(f"count {folder}/bams --targets {folder}/targets.bed --min-mapq {min_mapq} -o {out}.gz")
    pd.read_csv(f"{out}.gz", sep="\t", skiprows=1).to_csv(out, sep="\t", index=False)
    return out


def test_counts_alone_give_no_wrong_copy_number(folder, tmp_path):
    command(f"run {plain_counts(folder, tmp_path / 'counts.tsv', 0)} -o {tmp_path}/out")
    typed = np.array(list(copies_in(tmp_path / "out").values()))
    is_right = typed == np.array(list(TRUTH.values()))
    assert (is_right | (typed == -1)).all()
    assert is_right.any()  # most of these short reads miss c.840, so that much is unknown


def test_counts_that_lack_the_ambiguous_reads_are_no_calls(folder, tmp_path):
    summary = command(f"run {plain_counts(folder, tmp_path / 'counts.tsv', 30)} -o {tmp_path}/out")
    result = covmodel.Result.load(tmp_path / "out")
    assert set(result.paralogs["reason"]) == {"not_counted"}
    assert "could not be typed" in summary
    assert result.report("S02", ["SMN1"])["genes"][0]["result"] == "incomplete"


def test_a_few_samples_cannot_tell_one_copy_of_each_from_two(folder, tmp_path):
    (tmp_path / "bams").mkdir()
    for sample in ("S00", "S05", "S11"):
        shutil.copy(folder / "bams" / f"{sample}.bam", tmp_path / "bams")
    command(f"run {tmp_path}/bams --targets {folder}/targets.bed -o {tmp_path}/out")
    assert set(copies_in(tmp_path / "out").values()) == {(-1, -1)}


@needs_shared
def test_real_exomes_have_the_copies_that_their_genomes_show(tmp_path):
    subprocess.run([sys.executable, "-B", SHARED / "bench/smn.py", tmp_path], check=True)
    command(f"run {tmp_path}/bams --targets {tmp_path}/targets.bed -o {tmp_path}/out")
    truth = pd.read_csv(SHARED / "data/smn-12/copies.tsv", sep="\t")
    assert copies_in(tmp_path / "out") == {row.sample: (row.smn1, row.smn2) for row in truth.itertuples()}
