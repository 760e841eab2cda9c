"""What the mean ratio of a stretch says: whether it fits a whole copy number, and if not, whether it is a mosaic."""

import numpy as np

from covmodel.hmm.levels import level_variance

# By judgement: a stretch that is nearer than this to a whole copy number has that copy number.
MIN_MOSAIC_FRACTION = 0.2
# Measured: a whole copy moves the depth by 0.72 of a copy on some panels. This is the standard deviation of that share.
RESPONSE_SD = 0.12
NO_COPY_SD = 0.04  # by judgement: without any copy only stray reads are left, whatever the assay
MOSAIC_SHARE = 0.1  # by judgement: of all long events
# The log of the prior odds that a given stretch of a sample is a mosaic. Tuned: real cohorts then have next to none.
LOG_MOSAIC_ODDS = -7.0
# By judgement: no stretch, however long, has its depth predicted better than this.
MIN_RATIO_SD = 0.015
# The degrees of freedom of Student's t. By judgement: a few of a sample's waves are far larger than most, and the
# noise of a mean of independent targets is all but normal.
WAVE_DEGREES = 6
MAX_DEGREES = 40


def ratio_variance(weight: np.ndarray, inflation: np.ndarray) -> np.ndarray:
    """Return the variance of the mean ratio of neutral stretches."""
    return inflation / weight.clip(1e-9) + MIN_RATIO_SD**2


def is_fractional(ratio: np.ndarray, variance: np.ndarray, ploidy: np.ndarray) -> np.ndarray:
    """Tell which shifted stretches fit a part of one copy better than they fit a whole copy, lost or gained."""
    change = np.abs(ratio - 1) * ploidy
    response_sd = np.where((ploidy == 1) & (ratio < 1), NO_COPY_SD, RESPONSE_SD)
    change_variance = variance * level_variance(ratio) * ploidy**2 + response_sd**2
    whole_density = np.exp(-((change - 1) ** 2) / (2 * change_variance)) / np.sqrt(2 * np.pi * change_variance)
    return (change < 1 - MIN_MOSAIC_FRACTION) & (whole_density < MOSAIC_SHARE)


def deviate(ratio: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Return how many standard deviations each ratio lies from 1, on the scale where noise is the same at any level."""
    return np.abs(ratio - 1) / np.sqrt(variance * level_variance((2 + ratio) / 3))


def mosaic_log_odds(ratio: np.ndarray, weight: np.ndarray, inflation: np.ndarray, ploidy: np.ndarray) -> np.ndarray:
    """Return the log of the posterior odds that each stretch is a mosaic, and not noise or a wave.

    A mosaic's change is uniform from a copy lost to a copy gained. Without one, the ratio has Student's t distribution
    around 1. By Satterthwaite's rule, its degrees are WAVE_DEGREES over the square of the waves' share of the variance.
    """
    variance = ratio_variance(weight, inflation)
    wave_share = (inflation - 1) / weight.clip(1e-9) / variance
    degrees = np.minimum(WAVE_DEGREES / wave_share.clip(1e-3) ** 2, MAX_DEGREES)
    misfit = (degrees + 1) / 2 * np.log1p(deviate(ratio, variance) ** 2 / degrees)
    return LOG_MOSAIC_ODDS + misfit + np.log(np.sqrt(2 * np.pi * variance) * ploidy.clip(1) / 2)
