"""The emissions against SciPy's negative binomial."""

import pytest
from numpy.testing import assert_allclose

from covmodel.hmm.emissions import log_likelihoods
from tests.support.chains import TAIL_S, random_chain, reference_logs


@pytest.mark.parametrize("seed", range(3))
def test_log_likelihoods_match_the_reference(seed):
    evidence, _ = random_chain(seed)
    assert_allclose(log_likelihoods(evidence, TAIL_S), reference_logs(evidence), rtol=1e-3, atol=2e-3)
