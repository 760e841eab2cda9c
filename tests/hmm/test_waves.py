"""The measure of a sample's waves, against the variance that its noise is known to have."""

import numpy as np
import pytest

from covmodel.hmm.waves import Waves

N_TARGETS = 2**14
NOISE_SD = 0.1
WAVE_TARGETS = 64


@pytest.mark.parametrize("window", [1, 4])
@pytest.mark.parametrize("wave_sd", [0, 0.03, 0.08])
def test_inflation_is_that_of_the_dense_covariance(window, wave_sd):
    rng = np.random.default_rng(0)
    white_t = rng.normal(size=N_TARGETS + WAVE_TARGETS - 1)
    wave_t = wave_sd * np.convolve(white_t, np.full(WAVE_TARGETS, WAVE_TARGETS**-0.5), "valid")
    ratio_w = (1 + wave_t + rng.normal(0, NOISE_SD, N_TARGETS)).reshape(-1, window).mean(axis=1)
    variance = NOISE_SD**2 + wave_sd**2

    waves = Waves.measure(ratio_w[None], np.full((1, len(ratio_w)), window / variance), window)

    for length in (1, 4, 16, 100):
        lag_tt = np.abs(np.subtract.outer(np.arange(length), np.arange(length)))
        covariance_tt = wave_sd**2 * (1 - lag_tt / WAVE_TARGETS).clip(0) + NOISE_SD**2 * np.eye(length)
        assert waves.inflation(0, np.array(length)) == pytest.approx(covariance_tt.sum() / length / variance, rel=0.35)
