"""A sample's widening, as part of its waves."""

import numpy as np
from numpy.testing import assert_allclose

from covmodel.hmm.waves import Waves


def test_long_stretches_take_the_widening_and_single_targets_do_not():
    waves = Waves(single_s=np.ones(2, np.float32), strength_sj=np.full((2, 20), 0.2, np.float32))
    widened = waves.with_widening(np.array([1.0, 2.5]))
    length = np.array([1, 2, 4, 64])
    assert_allclose(widened.inflation(0, length), waves.inflation(0, length))
    assert_allclose(widened.inflation(1, length) / waves.inflation(1, length), [1, 1.75, 2.5, 2.5], rtol=1e-5)
