"""Cohorts too small to learn their biases, and models made from them."""

import numpy as np
import pytest

from covmodel import Workspace, cohort_from_array
from tests.support.cohorts import Truth, events, plant

TARGETS = {"1": 700, "2": 700, "3": 600}


def add_waves(truth, sample, deviation):
    """Give one sample a bias that each gene's ten targets share, as GC does."""
    truth.log_bias[:, sample] += np.repeat(truth.rng.normal(0, deviation, len(truth.targets) // 10), 10)


@pytest.mark.parametrize("n_samples", [4, 5, 8])
def test_waves_of_one_sample_are_not_called(n_samples):
    truth = Truth(TARGETS, n_samples, seed=n_samples)
    add_waves(truth, 0, 0.16)
    plant(truth, [(1, 200, 210, 1), (0, 900, 910, 0)])
    calls = truth.run().calls
    strong = calls[calls["quality"] >= 20]
    assert list(zip(strong["sample"], strong["cn"], strong["targets"], strict=True)) == [("s0", 0, 10), ("s1", 1, 10)]
    # One of the sample's 200 genes may well be high enough for a weak call.
    assert (calls["quality"] >= 10).sum() <= 3


def test_waves_that_a_small_model_has_not_seen_are_not_called():
    truth = Truth(TARGETS, 7)
    add_waves(truth, 5, 0.2)
    plant(truth, [(6, 200, 210, 1)])
    counts_ts = truth.counts()
    model = truth.run(counts_ts[:, :5]).model
    with cohort_from_array(counts_ts[:, 5:], truth.targets, ["s0", "s1"]) as batch:
        assert events(Workspace(batch, model=model).call()) == {(1, 200, 210, 1)}


@pytest.mark.parametrize("n_samples", [3, 4])
def test_noise_is_not_understated(n_samples):
    truth = Truth({"1": 3000}, n_samples)
    truth.log_bias[:] = np.log(2000)
    truth.dispersion[:] = 0.01
    model = truth.run().model
    assert np.median(model.priors.trend_noise) == pytest.approx(0.01, rel=0.12)


def calm_truth(n_samples):
    """Return a cohort whose samples have the same biases, so that two of them are enough to see a CNV."""
    truth = Truth(n_samples=n_samples, depth=1000)
    truth.log_bias[:] = truth.log_bias[:, :1]
    return truth


def test_two_samples_do_not_say_which_has_the_event():
    truth = calm_truth(2)
    stretches = [(100, 108), (200, 208), (400, 408)]
    plant(truth, [(0, *stretches[0], 1), (1, *stretches[1], 3), (0, *stretches[2], 4), (1, 500, 508, 0)])
    result = truth.run()
    assert events(result) == {(1, 500, 508, 0)}
    for first, stop in stretches:
        assert result.genotype(truth.interval(first, stop))["cn"].isna().all()
    assert (result.calls["filter"] == "unclear_baseline").sum() >= len(stretches)
    assert list(result.genotype(truth.interval(300, 308))["cn"]) == [2, 2]


def test_model_of_two_samples_makes_no_call_where_they_differed():
    truth = calm_truth(3)
    # Four copies in one sample look like one copy in the other.
    plant(truth, [(0, 100, 108, 4), (2, 400, 408, 1)])
    counts_ts = truth.counts()
    model = truth.run(counts_ts[:, :2]).model
    with cohort_from_array(counts_ts[:, 2:], truth.targets, ["s0"]) as batch:
        assert events(Workspace(batch, model=model).call()) == {(0, 400, 408, 1)}


@pytest.mark.parametrize("n_samples", [3, 4])
@pytest.mark.parametrize("cn", [1, 3])
def test_only_normal_member_of_a_family_does_not_get_the_opposite_event(n_samples, cn):
    truth = calm_truth(n_samples)
    shared = plant(truth, [(sample, 100, 110, cn) for sample in range(1, n_samples)])
    own = plant(truth, [(0, 400, 410, cn)])
    result = truth.run()
    assert own <= events(result) <= own | shared
    stated_s = result.genotype(truth.interval(100, 110))["cn"]
    assert (stated_s.isna() | (stated_s == truth.copies[100])).all()
