"""The emissions against SciPy's negative binomial."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.support.chains import TAIL_S, random_chain, reference_logs


@pytest.mark.parametrize("seed", range(3))
def test_log_likelihoods_match_the_reference(seed):
    evidence, _ = random_chain(seed)
    target_n, sample_n = np.nonzero(np.ones_like(evidence.counts_ts))

    logs_nc = evidence.cells(target_n, sample_n).log_likelihoods(TAIL_S[sample_n])

    assert_allclose(logs_nc, reference_logs(evidence)[target_n, :, sample_n], rtol=1e-3, atol=2e-3)
