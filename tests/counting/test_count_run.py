"""From BAM files to calls, on the command line."""

import runpy
import shutil
from pathlib import Path

import pandas as pd
import pysam
import pytest
from typer.testing import CliRunner

from covmodel import InputError, read_cohort
from covmodel.cli.commands import app
from covmodel.counting import task
from covmodel.counting.sums import sum_reads

TUTORIAL = runpy.run_path(str(Path(__file__).parents[2] / "examples/simulate_bams.py"))
OPTIONS = "--targets targets.bed --reference genome.fa"


def covmodel(arguments):
    """Run a command, and return what it printed."""
    return CliRunner().invoke(app, arguments.split(), catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    """Return a folder with the tutorial's BAM files, and their result in out/."""
    folder = tmp_path_factory.mktemp("tutorial")
    TUTORIAL["main"](folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        covmodel(f"run bams {OPTIONS} -o out")
    return folder


@pytest.fixture
def tutorial(first_run, tmp_path, monkeypatch):
    """Work in a copy of the first run's folder."""
    monkeypatch.chdir(shutil.copytree(first_run, tmp_path / "copy"))


def test_one_command_finds_the_planted_deletion(tutorial):
    exons = pd.read_csv("targets.bed", sep="\t", names=["contig", "start", "end", "name"]).set_index("name")
    before = exons["start"]["GENE12_2"]  # BED and VCF both give the base before the deletion
    end = exons["end"]["GENE12_4"]
    calls = pd.read_csv("out/calls.tsv", sep="\t").query("filter == 'PASS'")
    assert calls[["sample", "start", "end", "cn", "genes"]].values.tolist() == [["S07", before + 1, end, 1, "GENE12"]]
    with pysam.VariantFile("out/calls.vcf.gz") as vcf:
        (record,) = vcf
        assert vcf.header.contigs["chr1"].length == pysam.FastaFile("genome.fa").get_reference_length("chr1")
    assert (record.contig, record.pos, record.stop, record.alts) == ("chr1", before, end, ("<DEL>",))
    assert [name for name, sample in record.samples.items() if 1 in sample["GT"]] == ["S07"]
    assert not Path("out.counting").exists()
    assert "Counted 24 files with" in Path("out/run.log").read_text()


def test_run_counts_as_count_does(tutorial):
    assert "24 samples" in covmodel(f"count bams {OPTIONS} -o counts.tsv.gz")
    assert Path("counts.tsv.gz").read_bytes() == Path("out/counted.tsv.gz").read_bytes()


def test_counts_join_bam_files_and_a_rerun_goes_on(tutorial, monkeypatch):
    first_calls = Path("out/calls.tsv").read_text()
    for name in ("S01", "S02"):
        covmodel(f"count bams/{name}.bam {OPTIONS} -o {name}.tsv.gz")
        Path(f"bams/{name}.bam").unlink()
    command = f"run S01.tsv.gz S02.tsv.gz bams {OPTIONS} -o out --overwrite"
    with pytest.raises(InputError, match=r'S01\.tsv\.gz has the recipe .*"padding": 250.*counted by .*"padding": 0'):
        covmodel(f"{command} --padding 0")
    whole = Path("bams/S09.bam").read_bytes()
    Path("bams/S09.bam").write_bytes(whole[:-100])
    with pytest.raises(InputError, match=r"S09\.bam: it is truncated"):
        covmodel(command)

    Path("bams/S09.bam").write_bytes(whole)
    counted = []

    def note_and_sum(file, *arguments):
        counted.append(file.sample)
        return sum_reads(file, *arguments)

    monkeypatch.setattr(task, "sum_reads", note_and_sum)
    covmodel(command)
    assert counted == ["S09"]
    assert Path("out/calls.tsv").read_text() == first_calls


def test_recipes_do_not_mix(tutorial):
    covmodel("count bams/S01.bam --targets targets.bed -o a.tsv")
    covmodel("count bams/S02.bam --targets targets.bed -o b.tsv --padding 100")
    with pytest.raises(InputError, match="padding"):
        read_cohort(["a.tsv", "b.tsv"])
    with pytest.raises(InputError, match="--padding is for counting BAM"):
        covmodel("run a.tsv -o other --padding 0")


def test_call_counts_by_the_models_recipe_and_targets(tutorial):
    covmodel("run bams --targets targets.bed --padding 40 --exclude-samples S07 -o panel")
    covmodel("call bams/S07.bam --model panel/model -o one")
    calls = pd.read_csv("one/calls.tsv", sep="\t").query("filter == 'PASS'")
    assert calls[["sample", "cn", "genes", "targets"]].values.tolist() == [["S07", 1, "GENE12", 3]]
    with pytest.raises(InputError, match=r'"padding": 250.*the model.s had.*"padding": 40'):
        covmodel("call out/counted.tsv.gz --model panel/model -o mixed")
