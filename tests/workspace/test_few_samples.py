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
    planted = plant(truth, [(1, 200, 210, 1), (0, 900, 910, 0)])
    assert events(truth.run()) == planted


def test_waves_that_a_small_model_has_not_seen_are_not_called():
    truth = Truth(TARGETS, 7)
    add_waves(truth, 5, 0.16)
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
