"""A stretch that is fitted with its sample's own parameters, against plain least squares."""

import numpy as np
import pytest

from covmodel.hmm.absorption import OwnFit


def test_shift_and_its_precision_are_those_of_the_joint_regression():
    rng = np.random.default_rng(0)
    inside_w = np.arange(60) // 20 == 1
    design_wu = rng.normal(0, 0.1, (60, 4)) + 0.1 * inside_w[:, None]
    weight_w = rng.uniform(50, 200, 60)
    log_ratio_w = design_wu @ rng.normal(0, 0.5, 4) + 0.2 * inside_w + rng.normal(0, weight_w**-0.5)

    found = OwnFit(np.exp(log_ratio_w), weight_w, design_wu).shift(slice(20, 40))

    joint_wu = np.c_[inside_w, design_wu]
    covariance_uu = np.linalg.inv((joint_wu.T * weight_w) @ joint_wu + np.diag([0, 1, 1, 1, 1]))
    assert np.log(found.ratio) == pytest.approx(covariance_uu[0] @ ((weight_w * log_ratio_w) @ joint_wu))
    assert found.kept_share * weight_w[inside_w].sum() == pytest.approx(1 / covariance_uu[0, 0])
