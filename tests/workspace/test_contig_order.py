"""The names of the contigs, and so their order, say nothing about the counts."""

import numpy as np
import pytest

from tests.support.cohorts import Truth, layout


@pytest.mark.parametrize("block_targets", [None, 45])
def test_fit_does_not_depend_on_the_order_of_the_contigs(block_targets):
    truth = Truth({"1": 40, "2": 30, "3": 1, "4": 50}, n_samples=24)
    # With many weak factors, the start decides which of them are found.
    truth.log_bias += truth.rng.normal(0, 0.02, (121, 12)) @ truth.rng.normal(size=(12, 24))
    counts_ts = truth.counts()
    forward = truth.run(counts_ts).to_xarray()["copy_ratio"].to_numpy()

    order = np.r_[70, 71:121, 40:70, 0:40]
    truth.targets = layout({"1": 1, "2": 50, "3": 30, "4": 40})
    shuffled = truth.run(counts_ts[order], block_targets=block_targets).to_xarray()["copy_ratio"].to_numpy()

    np.testing.assert_allclose(shuffled, forward[order], rtol=0.003)
