"""The arithmetic of no-calls, against a dense matrix of flags."""

import numpy as np
import pytest

from covmodel.data.no_calls import EVERY_SAMPLE, NoCalls, Reason

N_TARGETS = 60
N_SAMPLES = 5


def random_no_calls(rng, reason):
    """Return no-calls that may overlap, and their cells. A sample's own never overlap those of every sample."""
    first = rng.integers(0, 25, 12)
    sample = rng.integers(EVERY_SAMPLE, N_SAMPLES, 12)
    first += 30 * (sample == EVERY_SAMPLE)
    no_calls = NoCalls.of(reason, sample=sample, first=first, stop=first + rng.integers(1, 6, 12))
    inside_ts = np.zeros((N_TARGETS, N_SAMPLES), bool)
    for i in range(len(no_calls)):
        inside_ts[no_calls.first[i] : no_calls.stop[i], slice(None) if sample[i] == EVERY_SAMPLE else sample[i]] = True
    return no_calls, inside_ts


@pytest.mark.parametrize("seed", range(20))
def test_cells_and_genotypes_agree_with_the_dense_form(seed):
    rng = np.random.default_rng(seed)
    no_calls, inside_ts = random_no_calls(rng, Reason.BATCH_EFFECT)
    rows = np.flatnonzero(rng.random(N_TARGETS) < 0.7)
    for samples in (np.arange(N_SAMPLES), np.arange(1, N_SAMPLES, 2)):
        assert (no_calls.cells(rows, samples) == inside_ts[rows][:, samples]).all()

    first_j = rng.integers(0, 50, 40)
    stop_j = first_j + rng.integers(1, 10, 40)
    mostly_inside_js = [inside_ts[first:stop].mean(axis=0) >= 0.5 for first, stop in zip(first_j, stop_j, strict=True)]
    assert (no_calls.forbid_genotypes(first_j, stop_j, np.ones((40, N_SAMPLES))) == mostly_inside_js).all()


def test_an_unclear_baseline_spares_a_sample_without_reads():
    def forbidden(reason):
        no_calls = NoCalls.of(reason, sample=EVERY_SAMPLE, first=np.array([3]), stop=np.array([9]))
        return no_calls.forbid_genotypes(np.array([3]), np.array([9]), np.array([[0, 1, 2]]))[0].tolist()

    assert forbidden(Reason.UNCLEAR_BASELINE) == [False, True, True]
    assert forbidden(Reason.BATCH_EFFECT) == [True, True, True]
