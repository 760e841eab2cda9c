"""Samples and targets that must be found out, and must not change the others' calls."""

import logging

import numpy as np
import pandas as pd
import pytest

from covmodel import InputError
from tests.support.cohorts import AUTOSOMES, WITH_SEX, Truth, events, flags, layout, passing, plant

# Twelve samples have an event of three targets each. Deletions and duplications take turns.
PLANTED = [(s, 11 + 30 * s, 14 + 30 * s, 3 if s % 2 else 1) for s in range(12)]
# How to spoil one sample's counts, and the status that it should then get.
EXTRA_SAMPLES = {
    "no reads": (lambda counts, rng: 0 * counts, "empty"),
    "water": (lambda counts, rng: rng.poisson(0.3, len(counts)), "empty"),
    "a few reads": (lambda counts, rng: rng.binomial(counts, 0.01), "empty"),
    "no cells": (lambda counts, rng: np.nan * counts, "empty"),
    "a tenth of the depth": (lambda counts, rng: rng.binomial(counts, 0.1), "low_depth"),
    "failed capture": (lambda counts, rng: rng.poisson(counts * rng.lognormal(0, 0.8, len(counts))), "noisy"),
    "another assay": (lambda counts, rng: rng.permutation(counts), "noisy"),
}


@pytest.mark.parametrize("kind", EXTRA_SAMPLES)
def test_failed_sample_is_flagged_and_changes_nothing_else(kind):
    spoil, status = EXTRA_SAMPLES[kind]
    truth = Truth(n_samples=31)
    planted = plant(truth, PLANTED)
    counts = truth.counts()
    result = truth.run(np.column_stack([counts[:, :30], spoil(counts[:, 30], truth.rng)]))
    assert flags(result) == {30: status}
    assert events(result) == planted
    assert result.samples["callable"][30] == 0
    assert result.genotype().query("sample == 's30'")["cn"].isna().all()
    if status == "empty":
        assert "s30" not in set(result.calls["sample"])


def test_copy_of_a_sample_is_flagged_and_both_are_called():
    truth = Truth(n_samples=20)
    planted = plant(truth, PLANTED)
    counts = truth.counts()
    result = truth.run(np.column_stack([counts, counts[:, 2]]))
    assert flags(result) == {20: "duplicate"}
    assert result.samples["same_as"][20] == "s2"
    assert events(result) == planted | {(20, *PLANTED[2][1:])}


def test_sample_with_far_more_calls_than_its_peers():
    truth = Truth({"1": 1500, "2": 1500})
    plant(truth, [(5, first, first + 2, 1) for first in range(3, 3000, 70)])
    result = truth.run()
    assert flags(result) == {5: "many_calls"}
    assert not events(result)
    assert (result.calls["filter"] == "failed_sample").sum() > 35


@pytest.mark.parametrize("lacking", [np.arange(5, 800, 9), np.arange(420, 460)], ids=["scattered", "whole genes"])
@pytest.mark.parametrize("n_other_kit", [20, 40])
def test_targets_that_one_kit_lacks_are_no_calls(lacking, n_other_kit):
    truth = Truth(n_samples=64)
    other = np.arange(64) >= 64 - n_other_kit
    truth.log_bias += truth.rng.normal(0, 0.4, (800, 1)) * other
    truth.log_bias[np.ix_(lacking, other)] = np.log(0.5)
    planted = plant(truth, [(0, 422, 426, 1), (1, 100, 104, 0), (60, 204, 207, 0), (61, 231, 237, 3)])
    result = truth.run()
    assert events(result) == planted
    assert not flags(result)
    assert (result.power().to_numpy()[np.ix_(lacking, other)] == 0).all()


def test_one_sample_of_another_kit_gives_no_flood():
    truth = Truth()
    truth.log_bias[:, 9] += truth.rng.normal(0, 0.5, 800)
    truth.log_bias[::7, 9] = -3
    result = truth.run()
    assert flags(result) == {9: "noisy"}
    assert not events(result)


def test_many_homozygous_deletions_in_one_sample_are_not_a_kit():
    truth = Truth()
    planted = plant(truth, [(3, first, first + 2, 0) for first in range(3, 800, 90)])
    assert events(truth.run()) == planted


@pytest.mark.parametrize("n_samples", [3, 4, 6, 10])
def test_few_samples_run_and_say_that_power_is_low(n_samples):
    truth = Truth(n_samples=n_samples, depth=1000)
    planted = plant(truth, [(1, 100, 110, 0), (2, 400, 410, 1)])
    result = truth.run()
    assert planted <= events(result)
    false_places = {first for _, first, _, _ in events(result) - planted}
    assert len(false_places) <= 1
    assert any("Power is low" in note for note in result.notes)


def test_outcome_of_the_survey_is_logged(caplog):
    truth = Truth(WITH_SEX, n_samples=20)
    truth.log_bias[np.ix_(range(20, 800, 30), range(4, 14))] = -3
    counts = truth.counts()
    counts[:, 0] = 0
    counts[:, 1] //= 10
    counts[7] = 0
    with caplog.at_level(logging.INFO, "covmodel"):
        truth.run(np.column_stack([counts, counts[:, 2]]))
    assert "Surveyed 21 samples against one another" in caplog.text
    assert "1 empty, 1 of low depth, 1 duplicated." in caplog.text
    assert "Sex: 10 XY, 10 XX." in caplog.text
    assert "Targets: 935 PASS, 1 no_reads." in caplog.text
    assert "A kit of 10 samples lacks 26 targets." in caplog.text


def test_one_sample_needs_a_model():
    with pytest.raises(InputError, match="One sample alone needs a model"):
        Truth(n_samples=1).run()


def test_unusable_targets_are_listed_with_their_reasons():
    truth = Truth(AUTOSOMES | {"MT": 2, "HLA-A*01:01": 1, "chr1_KI270706v1_random": 3, "22": 1})
    genome_order = [*range(800), 806, 800, 801, 803, 804, 805, 802]
    truth.targets = truth.targets.iloc[genome_order].reset_index(drop=True)
    planted = plant(truth, [(1, 10, 16, 1)])
    counts = truth.counts().astype(float)
    counts[801:803] *= truth.rng.integers(1, 50, 40)
    counts[12] = 0
    counts[20] = truth.rng.poisson(0.4, 40)
    counts[30] = 77
    counts[40, 1:] = np.nan
    result = truth.run(counts)
    status = result.targets["status"]
    assert status[status != "PASS"].to_dict() == {
        12: "no_reads",
        20: "low_coverage",
        30: "constant",
        40: "too_few_samples",
        801: "mitochondrial",
        802: "mitochondrial",
    }
    assert events(result) == planted
    assert passing(result)["targets"].item() == 5
    assert not result.calls.isna().any(axis=None)


def test_masked_cells_weigh_nothing():
    truth = Truth()
    plant(truth, PLANTED)
    counts = truth.counts().astype(float)
    counts[truth.rng.random(counts.shape) < 0.05] = np.nan
    counts[500] = 0
    counts[:, 39] = 0
    # These few reads leave that target and that sample masked.
    other = counts.copy()
    other[500, :20] = 1
    other[::50, 39] = 2
    first = truth.run(counts)
    second = truth.run(other)
    assert flags(first) == {39: "empty"}
    assert len(passing(first)) == len(PLANTED)
    pd.testing.assert_frame_equal(first.calls, second.calls, rtol=1e-3, atol=0.11)


def test_row_order_overlaps_and_repeats_do_not_matter():
    targets = layout(AUTOSOMES)
    targets.loc[targets.index % 3 == 0, "end"] += 5000
    truth = Truth(pd.concat([targets, targets[100:103]]).sort_index().reset_index(drop=True))
    plant(truth, PLANTED)
    counts = truth.counts()
    order = truth.rng.permutation(803)
    ordered = truth.run(counts)
    truth.targets = truth.targets.iloc[order].reset_index(drop=True)
    assert len(passing(ordered)) == len(PLANTED)
    pd.testing.assert_frame_equal(truth.run(counts[order]).calls, ordered.calls)


def test_misleading_targets_caution_their_calls_and_are_blind_spots():
    truth = Truth(depth=2000)
    truth.targets["mappability"] = np.where(truth.targets.index == 12, 0.4, 1)
    truth.targets["duplicated"] = np.where(truth.targets["name"].str.startswith("G1x4_"), 1, 0.0)
    plant(truth, PLANTED[:3])
    result = truth.run()
    assert list(passing(result)["caution"]) == ["low_mappability", "duplicated_in_genome", ""]
    blind = result.blind_spots.groupby("gene")["blind_targets"]
    assert (blind.size()[["G1x1", "G1x4"]] == 40).all()
    assert list(blind.min()[["G1x1", "G1x4"]]) == [1, 10]


@pytest.mark.parametrize(("n_targets", "n_samples"), [(1, 5), (2, 2), (5, 3), (3, 200), (30, 2)])
def test_tiny_matrices_run(n_targets, n_samples):
    result = Truth({"1": n_targets}, n_samples).run()
    assert len(result.targets) == n_targets
    assert len(result.samples) == n_samples
    assert not events(result)


@pytest.mark.parametrize("depth", [3, 2e7])
def test_extreme_depths(depth):
    truth = Truth(depth=depth)
    truth.copies[100:200, 3] = 0
    [(sample, first, stop, cn)] = events(truth.run())
    assert (sample, cn) == (3, 0)
    assert (first, stop) == pytest.approx((100, 200), abs=3)
