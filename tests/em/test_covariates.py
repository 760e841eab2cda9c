"""Which covariates a set of targets gets."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from covmodel.em.covariates import choose_covariates


def covariates_of(n_targets, **columns):
    """Return the covariates of random targets, with some columns replaced."""
    rng = np.random.default_rng(0)
    targets = pd.DataFrame(
        {"start": 0, "end": rng.integers(50, 500, n_targets), "gc": rng.uniform(0.3, 0.7, n_targets)}
    )
    level_t = rng.uniform(50, 500, n_targets)
    return choose_covariates(targets.assign(**columns), level_t, np.ones(n_targets, bool))


def test_covariates_are_a_constant_and_then_standardized():
    covariates = covariates_of(500)
    assert covariates.names == ("depth", "gc1", "gc2", "gc3", "level", "length")
    assert_allclose(covariates.values_tb.mean(axis=0), [1, 0, 0, 0, 0, 0], atol=0.01)
    assert_allclose(covariates.values_tb.std(axis=0), [0, 1, 1, 1, 1, 1], atol=0.01)


def test_unknown_and_constant_covariates_are_left_out():
    assert covariates_of(500, gc=np.nan, end=120).names == ("depth", "level")


def test_few_targets_get_few_covariates():
    assert covariates_of(60).names == ("depth", "gc1", "gc2")
