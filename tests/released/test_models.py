"""The models that 0.1.0 wrote open whole, and work in everything that takes a model."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import covmodel
from covmodel import Model, Result, Workspace, read_cohort
from tests.support.commands import command

pytestmark = pytest.mark.usefixtures("released_files")

PANEL_MODELS = ["model", "updated-model"]  # of counted.tsv.gz
ALL_MODELS = [*PANEL_MODELS, "result/model"]
PLANTED = ("S07", 544_001, 560_150, 1)  # the sample, start, end and copy number of the panel's one event


def stored_header(folder):
    return json.loads(Path(folder, "model.json").read_text())


def passing(result):
    calls = result.calls.query("filter == 'PASS'")
    return list(calls[["sample", "start", "end", "cn"]].itertuples(index=False, name=None))


@pytest.mark.parametrize("folder", ALL_MODELS)
def test_a_model_opens_whole_and_can_be_saved_again(folder):
    model = Model.load(folder)
    assert model.checksum == stored_header(folder)["checksum"]
    model.save("again")
    assert stored_header("again")["model"].items() >= stored_header(folder)["model"].items()
    with np.load(f"{folder}/arrays.npz") as stored, np.load("again/arrays.npz") as saved:
        for name in stored:
            np.testing.assert_array_equal(saved[name], stored[name], err_msg=name)


@pytest.mark.parametrize("folder", ALL_MODELS)
def test_info(folder):
    header = stored_header(folder)
    printed = command(f"info {folder}")
    assert header["checksum"] in printed
    assert f"{header['model']['n_samples']} seen" in printed


@pytest.mark.parametrize("folder", PANEL_MODELS)
def test_call(folder):
    command(f"call counted.tsv.gz --model {folder} -o out")
    result = Result.load("out")
    assert passing(result) == [PLANTED]
    assert result.run["called_against"] == stored_header(folder)["checksum"]


def test_call_against_the_model_in_a_result():
    command("call counts.tsv.gz --model result/model --samples family.ped --annotation genes.gtf -o out")
    result = Result.load("out")
    assert set(passing(result)) >= {("S01", 4_204_000, 4_210_149, 1), ("S08", 3_604_000, 3_612_149, 0)}
    assert list(result.samples["sex"][:18]) == ["XX", "XY"] * 9


@pytest.mark.parametrize("folder", PANEL_MODELS)
def test_update_trains_on_the_samples_that_are_new(folder):
    command(f"update counted.tsv.gz --model {folder} --half-life 100 -o out")
    assert passing(Result.load("out")) == [PLANTED]
    stored = stored_header(folder)
    updated = stored_header("out/model")["model"]
    assert updated["n_samples"] == 24  # so the model still knows the samples that 0.1.0 trained it on
    assert updated["history"][:-1] == stored["model"]["history"]
    assert updated["history"][-1]["parent"] == stored["checksum"]


@pytest.mark.parametrize("folder", ALL_MODELS)
def test_samples_that_are_drawn_from_a_model_can_update_it(folder):
    command(f"simulate --model {folder} --samples 10 --depth 600 -o drawn")
    command(f"update drawn/counts.tsv.gz --model {folder} -o out")
    truth = pd.read_csv("drawn/truth.tsv", sep="\t")
    result = Result.load("out")
    assert len(truth) >= 5
    assert len(truth.merge(result.calls, on=["sample", "start", "end", "type"])) >= 0.6 * len(truth)
    assert result.model.training.n_samples == stored_header(folder)["model"]["n_samples"] + 10


def test_validate():
    Path("known.tsv").write_text("sample\tcontig\tstart\tend\ttype\nS07\tchr1\t544001\t560150\tDEL\n")
    command(
        "validate counted.tsv.gz --model updated-model --against model --truth known.tsv --replicates S07,S08 "
        "--rounds 1 --seed 2"
    )
    known = pd.read_csv("validation/known.tsv", sep="\t")
    assert known[["found", "found_before"]].all(axis=None)
    assert list(pd.read_csv("validation/samples.tsv", sep="\t").query("used")["sample"]) == ["S07"]
    assert pd.read_csv("validation/replicates.tsv", sep="\t")["agreement"].item() == 0
    notes = Path("validation/notes.txt").read_text()
    assert all(stored_header(folder)["checksum"] in notes for folder in PANEL_MODELS)


@pytest.mark.parametrize("folder", PANEL_MODELS)
def test_in_python(folder):
    model = Model.load(folder)
    with read_cohort("counted.tsv.gz") as cohort:
        called = Workspace(cohort, model=model).call()
        updated = Workspace(cohort, model=model, update=True).call()
        validation = covmodel.validate(cohort, model, rounds=1)
    assert passing(called) == [PLANTED]
    assert passing(updated) == [PLANTED]
    assert called.model.checksum == model.checksum
    assert updated.model.training.n_samples == 24
    assert set(validation.tables["planted"]["sample"]) <= {"S07", "S21", "S22", "S23", "S24"}
