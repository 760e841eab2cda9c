"""The count matrix and the store that 0.1.0 wrote, and the tutorial's way from reads to results."""

import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from covmodel import Result, Workspace, cohort_from_array, cohort_from_frame, count_reads, read_cohort
from tests.support.commands import command

pytestmark = pytest.mark.usefixtures("released_files")

SIMULATE_BAMS = Path(__file__).parents[2] / "examples" / "simulate_bams.py"
RECIPE = {"assay": "capture", "padding": 250, "bin_size": None, "min_mapq": 30, "genome": None}
PLANTED = ["S07", "GENE12", 3, 1]  # the sample, gene, number of targets and copy number of the panel's one event


@pytest.fixture(scope="module")
def reads(tmp_path_factory):
    """The folder of the BAM files, targets and reference from which 0.1.0 made counted.tsv.gz."""
    folder = tmp_path_factory.mktemp("reads")
    runpy.run_path(str(SIMULATE_BAMS))["main"](folder)
    return folder


def read_matrix(path):
    return pd.read_csv(path, sep="\t", skiprows=1)


def counts_of(cohort):
    return cohort.store.read(np.arange(len(cohort.targets)))


def passing(result):
    return result.calls.query("filter == 'PASS'")[["sample", "genes", "targets", "cn"]].to_numpy().tolist()


def test_the_matrix_opens_whole():
    stored = read_matrix("counted.tsv.gz")
    with read_cohort("counted.tsv.gz", threads=1) as cohort:
        assert cohort.recipe == RECIPE
        assert list(cohort.samples["sample"]) == list(stored.columns[6:])
        np.testing.assert_array_equal(counts_of(cohort), stored.iloc[:, 6:])
        for column in ("contig", "start", "end", "name"):
            assert list(cohort.targets[column]) == list(stored[column])
        np.testing.assert_allclose(cohort.targets["gc"], stored["gc"], rtol=1e-6)


def test_the_matrix_runs_directly_and_through_a_store():
    command("run counted.tsv.gz -o direct --device cpu --resume --checkpoint-every 0")
    command("store counted.tsv.gz -o cohort.zarr --exclude-samples S01 --exclude-regions chr1:1-50000")
    command("run cohort.zarr -o stored --regions chr1")
    for out in ("direct", "stored"):
        result = Result.load(out)
        assert passing(result) == [PLANTED]
        assert result.run["recipe"] == RECIPE
    assert Result.load("stored").power().shape == (174, 23)


def test_the_stages_in_python():
    with read_cohort("counted.tsv.gz") as cohort:
        assert isinstance(cohort.notes, list | tuple)
        cohort.save("cohort.zarr")
        workspace = Workspace(cohort, checkpoint="checkpoint")
        workspace.initialize()
        workspace.step()
        assert len(workspace.trace) == 1
        workspace.fit()
        assert workspace.converged
        assert passing(workspace.save("out")) == [PLANTED]
        with read_cohort("cohort.zarr") as reopened:
            assert reopened.fingerprint == cohort.fingerprint


def test_cohorts_in_memory():
    frame = read_matrix("counted.tsv.gz")
    names = list(frame.columns[6:])
    with (
        cohort_from_frame(frame, sex={"S01": "F"}) as from_frame,
        cohort_from_array(frame[names].to_numpy(), frame.iloc[:, :6], names, sex={"S01": "F"}) as from_array,
    ):
        assert from_frame.fingerprint == from_array.fingerprint
        assert from_frame.samples["declared_sex"][0] == "XX"


def test_reads_are_counted_as_they_were(reads):
    command(f"count {reads}/bams/S07.bam --targets {reads}/targets.bed --reference {reads}/genome.fa -o S07.tsv.gz")
    counted = count_reads([reads / "bams/S08.bam"], "S08.tsv.gz", targets=reads / "targets.bed", padding=250, threads=1)
    assert list(counted.samples) == ["S08"]
    assert isinstance(counted.notes, list | tuple)
    stored = read_matrix("counted.tsv.gz")
    for path in ("S07.tsv.gz", "S08.tsv.gz"):
        table = read_matrix(path)
        pd.testing.assert_frame_equal(table, stored[table.columns])


def test_new_reads_join_the_matrix(reads):
    counting = f"--targets {reads}/targets.bed --reference {reads}/genome.fa --name-by-file"
    Path("again.bam").symlink_to(reads / "bams/S07.bam")
    command(f"run counted.tsv.gz again.bam {counting} --exclude-samples S07 -o out")
    assert passing(Result.load("out")) == [["again", *PLANTED[1:]]]
    assert "Wrote the count matrix" in Path("out/run.log").read_text()


@pytest.mark.parametrize("verb", ["call", "update"])
def test_new_reads_are_counted_by_a_models_recipe(reads, verb):
    command(f"{verb} {reads}/bams/S07.bam --model model -o out")
    assert passing(Result.load("out")) == [PLANTED]
    assert list(read_matrix("out/counted.tsv.gz")["S07"]) == list(read_matrix("counted.tsv.gz")["S07"])


def test_the_store_opens_whole():
    provenance = json.loads(Path("format-1.zarr/zarr.json").read_text())["attributes"]["covmodel"]["provenance"]
    with read_cohort("format-1.zarr") as cohort:
        np.testing.assert_array_equal(counts_of(cohort), np.arange(1, 16).reshape(5, 3))
        assert list(cohort.samples["sample"]) == ["007", "B", "C,D"]
        assert list(cohort.samples["declared_sex"]) == ["XX", "XY", "unknown"]
        assert list(cohort.targets["contig"]) == ["chr1", "chr1", "chr1", "chrX", "HLA-A*01:01"]
        assert list(cohort.targets["start"]) == [1001, 1500, 3001, 1001, 1]
        assert list(cohort.targets["name"]) == ["a", "b", "", "d", "e"]
        np.testing.assert_allclose(cohort.targets["gc"], [0.5, np.nan, 0.1, 0.2, 0.3], rtol=1e-6)
        assert list(cohort.notes) == [f"format-1.zarr: {note}" for note in provenance["notes"]]


def test_the_store_can_be_run_called_and_updated():
    command("run format-1.zarr -o first")
    command("call format-1.zarr --model first/model -o called")
    command("update format-1.zarr --model first/model -o updated")
    for out in ("first", "called", "updated"):
        result = Result.load(out)
        assert list(result.samples["sample"]) == ["007", "B", "C,D"]
        assert len(result.targets) == 5


def test_the_store_can_be_selected_from_and_joined():
    command("store format-1.zarr -o first.zarr --exclude-samples B --exclude-samples C,D")
    command("store format-1.zarr -o rest.zarr --exclude-samples 007")
    command("store first.zarr rest.zarr -o joined.zarr --regions chr1")
    with read_cohort("joined.zarr") as cohort:
        np.testing.assert_array_equal(counts_of(cohort), np.arange(1, 10).reshape(3, 3))


def test_a_simulated_store_of_bins():
    command("simulate --store --tiled -o drawn --samples 3 --targets 200")
    with read_cohort("drawn/cohort.zarr") as cohort:
        assert counts_of(cohort).shape == (200, 3)
        assert set(cohort.targets["end"] - cohort.targets["start"]) == {999}
    assert Path("drawn/truth.tsv").exists()
