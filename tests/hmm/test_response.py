"""An assay whose depth responds weakly to copies."""

import numpy as np
import pytest

from covmodel import Model
from tests.support.cohorts import Truth, events


def run_with_response(response):
    """Return a cohort's result, its long events, and its losses of single targets."""
    truth = Truth(n_samples=40)
    long_events = {(sample, 20 * sample, 20 * sample + 8, 1 + 2 * (sample % 2)) for sample in range(24)}
    single_losses = {(sample % 40, 7 * sample + 3, 7 * sample + 4, 1) for sample in range(70, 110)}
    for sample, first, stop, cn in long_events | single_losses:
        truth.copies[first:stop, sample] = 2 + response * (cn - 2)
    return truth.run(), long_events, single_losses


def test_a_full_response_is_left_at_one():
    result, _, _ = run_with_response(1.0)
    assert result.model.response == 1


def test_a_weak_response_is_learned_saved_and_used(tmp_path, monkeypatch):
    result, long_events, single_losses = run_with_response(0.72)
    result.model.save(tmp_path / "model")
    assert Model.load(tmp_path / "model").response == pytest.approx(0.75, abs=0.04)
    # So faint an event may be called a target short, but always as one call with its copy number.
    called_long = events(result) - single_losses
    assert sorted((sample, cn) for sample, _, _, cn in called_long) == sorted((s, cn) for s, _, _, cn in long_events)
    assert len(called_long - long_events) <= 2

    monkeypatch.setattr("covmodel.fit.updates.fit_response", lambda *_: 1.0)
    unaware, _, _ = run_with_response(0.72)
    assert np.nanmean(result.power()) < np.nanmean(unaware.power())
    assert len(events(result)) >= len(events(unaware))
