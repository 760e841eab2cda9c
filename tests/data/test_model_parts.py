"""The parts of a model that follow new biases and recognise the samples that trained it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from covmodel.data.model.tracker import HALF_LIFE, Tracker
from covmodel.data.model.trained import TrainedSamples


@pytest.mark.parametrize("seed", range(3))
def test_tracker_follows_the_dense_covariance(seed):
    rng = np.random.default_rng(seed)
    tracker = Tracker.empty(300)
    covariance = np.zeros((300, 300))
    new_biases = rng.normal(size=(300, 2)) * [0.9, 0.5]
    for number in range(30):
        has_biases = number >= 20
        batch = rng.normal(size=(300, 8)) + has_biases * new_biases @ rng.normal(size=(2, 8))
        batch /= np.linalg.norm(batch, axis=0)
        tracker = tracker.updated(batch)
        covariance = 0.5 ** (8 / HALF_LIFE) * covariance + batch @ batch.T
        if not has_biases:
            assert len(tracker.standing_out()) == 0

    values, vectors = np.linalg.eigh(covariance)
    largest = [-1, -2]
    assert list(tracker.standing_out()) == [0, 1]
    assert_allclose(tracker.excess_r[:2] + tracker.floor, values[largest], rtol=0.05)
    assert_allclose(np.abs(vectors[:, largest].T @ tracker.basis_lr[:, :2]), np.eye(2), atol=0.1)
    assert tracker.excess_r.sum() + 300 * tracker.floor == pytest.approx(np.trace(covariance))
    assert_allclose(tracker.basis_lr.T @ tracker.basis_lr, np.diag(tracker.excess_r > 0), atol=1e-5)


@pytest.mark.parametrize("n_samples", [1, 2, 8])
def test_tracker_keeps_nothing_of_one_sample_or_a_pair(n_samples):
    batch = np.random.default_rng(0).normal(size=(4000, n_samples))
    batch[:, :2] += batch[:, :1]
    batch /= np.linalg.norm(batch, axis=0)
    assert not Tracker.empty(4000).updated(batch).basis_lr.any()


def test_trained_samples_are_known_under_their_salt_alone():
    fingerprints = np.random.default_rng(0).integers(2**64, size=20_000, dtype=np.uint64)
    trained = TrainedSamples.empty(fingerprints)
    trained = trained.including(fingerprints[:5000])
    trained = trained.including(fingerprints[5000:10_000])
    assert list(trained.holds(fingerprints)) == [True] * 10_000 + [False] * 10_000
    assert not TrainedSamples(bits=trained.bits, salt="bb").holds(fingerprints).any()
