"""Validation of an assay: events planted in real counts, known events, replicates, and an earlier model."""

import re

import numpy as np
import pandas as pd
import pytest

from covmodel import InputError, cohort_from_array, validate
from tests.support.cohorts import WITH_SEX, Truth, plant
from tests.support.commands import try_command
from tests.support.family import covmodel, family_folder


@pytest.fixture(scope="module")
def tables():
    """Validate a model of s0 to s39 on s39 to s61. s60 and s61 are replicates."""
    truth = Truth({"1": 800, "2": 800}, 62, depth=200)
    truth.log_bias[:800] -= 3  # so that some events are missed
    truth.log_bias[:, 61] = truth.log_bias[:, 60]
    plant(truth, [(60, 1002, 1008, 1), (61, 1002, 1008, 1), (61, 1302, 1308, 1), (50, 1202, 1208, 3)])
    counts = truth.counts()
    earlier_model = truth.run(counts[:, :4]).model
    model = truth.run(counts[:, :40]).model
    known = pd.concat([truth.interval(1202, 1208), truth.interval(1402, 1408)])
    known = known.assign(sample="s50", type="DUP", contig="chr2")
    with cohort_from_array(counts[:, 39:], truth.targets, truth.names[39:]) as cohort:
        return validate(cohort, model, truth=known, replicates=[("s60", "s61")], against=earlier_model, rounds=2).tables


def test_events_are_planted_only_in_samples_that_are_new_to_the_model(tables):
    assert set(tables["planted"]["sample"]) == {f"s{i}" for i in range(40, 62)}


def test_an_event_is_found_if_a_call_of_its_type_overlaps_it(tables):
    calls = tables["planted_calls"]
    keys = ["sample", "round", "type", "contig"]
    for _, event in tables["planted"][::7].iterrows():
        alike = calls[(calls[keys] == event[keys]).all(axis=1)]
        overlapping = (alike["start"] <= event["end"]) & (alike["end"] >= event["start"])
        assert event["found"] == overlapping.any()


def test_events_are_missed_where_depth_is_low(tables):
    deletions = tables["planted"].query("type == 'DEL' and targets >= 3")
    share_found = deletions.groupby("contig")["found"].mean()
    assert share_found["1"] < 0.7
    assert share_found["2"] > 0.97


def test_sensitivity_is_the_share_found_with_its_interval(tables):
    row = tables["sensitivity"].query("by == 'all' and type == 'DEL'").iloc[0]
    share = tables["planted"].query("type == 'DEL'")["found"].mean()
    standard_error = np.sqrt(share * (1 - share) / row["events"])
    assert row["sensitivity"] == pytest.approx(share, abs=1e-3)
    assert row["high"] - row["low"] == pytest.approx(2 * 1.96 * standard_error, rel=0.05)
    assert row["found_before"] < row["found"]


def test_known_events_and_replicates_are_compared(tables):
    assert list(tables["known"]["found"]) == [True, False]
    assert tables["replicates"][["calls", "in_both"]].to_numpy().tolist() == [[3, 2]]
    assert tables["samples"].set_index("sample")["other_calls"][["s50", "s61"]].tolist() == [0, 2]


def test_the_validate_command(tmp_path_factory, tmp_path):
    truth = Truth(WITH_SEX, 43, depth=900)
    plant(truth, [(40, 12, 16, 1)])
    counts = truth.counts()
    truth.run(counts[:, :40]).model.save(tmp_path / "model")
    batch = truth.targets.join(pd.DataFrame(counts[:, 40:], columns=truth.names[40:]))
    batch.to_csv(tmp_path / "new.tsv", sep="\t", index=False)
    (tmp_path / "known.csv").write_text("Sample,Chr,Start,End,Type\ns40,1,3604000,3610149,deletion\n")

    earlier = family_folder(tmp_path_factory) / "out"
    options = ["--model", tmp_path / "model", "--truth", tmp_path / "known.csv", "--against", earlier, "--rounds", 1]
    printed = covmodel("validate", tmp_path / "new.tsv", *options, "-o", tmp_path / "validation")
    assert re.search(r"known +DEL +1 +1 ", printed)
    changes = pd.read_csv(tmp_path / "validation/changes.tsv", sep="\t")
    assert set(changes["change"]) >= {"status: noisy to PASS", "gained"}


@pytest.mark.parametrize(
    ("options", "status", "outcome"),
    [
        ("--require 50%", 0, "Met"),
        ("--require 0.999", 3, "Not shown"),
        ("--require 0.5 --truth known.csv", 3, "Not met"),
    ],
)
def test_a_pass_mark_decides_the_exit_status_and_the_page(tmp_path, monkeypatch, options, status, outcome):
    monkeypatch.chdir(tmp_path)
    truth = Truth(n_samples=34, depth=900)
    counts = truth.counts()
    truth.run(counts[:, :30]).model.save("model")
    truth.targets.join(pd.DataFrame(counts[:, 30:], columns=["<b>", *"xyz"])).to_csv("new.tsv", sep="\t", index=False)
    (tmp_path / "known.csv").write_text("Sample,Chr,Start,End,Type\n<b>,1,3604000,3610149,deletion\n")
    assert try_command(f"validate new.tsv --model model --rounds 1 --min-exons 2 {options}").status == status
    page = (tmp_path / "validation/validation.html").read_text()
    assert f">{outcome}<" in page
    assert ("NOT passed" in page) == bool(status)
    assert "<b>" not in page


def test_a_model_is_not_validated_on_its_own_samples(tmp_path_factory, tmp_path):
    folder = family_folder(tmp_path_factory)
    with pytest.raises(InputError, match="the model has learned"):
        covmodel("validate", folder / "counts.tsv", "--model", folder / "out", "-o", tmp_path / "own")
