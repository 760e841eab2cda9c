"""The figures of qc.html."""

from dataclasses import replace

import pytest

from covmodel.callset.page import quality_page
from covmodel.callset.quality import measure_quality
from tests.support.cohorts import passing
from tests.support.study import BATCHES


def test_the_figures_are_those_of_the_planted_study(merged):
    quality = measure_quality(merged)
    calls = passing(merged)
    batches = quality.batches
    assert batches[["batch", "samples", "failed"]].to_numpy().tolist() == [
        [name, len(columns), int(name == "called")] for name, columns in BATCHES.items()
    ]
    assert batches["loss_share"][1] == 1
    assert batches["rare"][3] == pytest.approx(1 / 14)
    for table in (quality.by_bases, quality.by_targets):
        assert [table["losses"].sum(), table["gains"].sum()] == list(calls["type"].value_counts()[["DEL", "DUP"]])
    assert quality.by_targets.set_index("label").loc["Over 100", "gains"] == 1
    assert quality.by_frequency["losses"].tolist() == [4, 0, 0, 1, 2]
    assert quality.hwe["sites"].sum() == 3
    assert quality.differing[["batch", "batch_carriers", "batch_samples"]].to_numpy().tolist() == [["called", 8, 13]]
    assert quality.n_trios == 1
    assert quality.trios.iloc[0][["traced", "errors", "on_one", "handed_on"]].tolist() == [2, 1, 1, 1]


def test_a_sample_with_far_more_calls_is_named_as_text(merged):
    samples = merged.samples.copy()
    samples.loc[3, ["sample", "calls"]] = "<b>x</b>", 40
    calls = merged.calls.replace({"sample": {"s3": "<b>x</b>"}})
    page = quality_page(replace(merged, samples=samples, calls=calls)).decode()
    assert "&lt;b&gt;x&lt;/b&gt; (40)." in page
    assert "<b>" not in page
