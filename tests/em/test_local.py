"""The guard against a factor that is a shared CNV."""

import numpy as np

from covmodel.em.local import local_targets
from covmodel.em.params import TargetParams


def local_rows(loading_n):
    """Return the rows that count as local, if one factor has these loadings from row 100 and almost none elsewhere."""
    coefficient_tp = np.random.default_rng(0).normal([5, 0, 0], [0.3, 0.1, 0.005], (900, 3))
    coefficient_tp[100 : 100 + len(loading_n), 2] += loading_n
    params = TargetParams(coefficient_tp=coefficient_tp, noise_t=np.full(900, 0.003))
    return list(np.flatnonzero(local_targets(params, np.ones(900, bool))))


def test_stretch_that_a_factor_moves_evenly_is_local():
    assert local_rows(np.full(23, 0.3)) == list(range(100, 123))


def test_stretch_that_a_factor_moves_unevenly_is_bias():
    assert local_rows(np.resize([0.12, 0.3, 0.6], 23)) == []
