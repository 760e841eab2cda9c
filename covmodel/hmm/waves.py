"""Waves: the part of a sample's noise that neighbouring targets share, and that so does not average out.

The *inflation* of a length is the variance of a mean over that many adjacent targets, relative to what independent
targets would give. Evidence from a stretch is worth that many times less than its targets' evidence adds up to.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.core.arrays import F32, Columns
from covmodel.core.stats import MAD_TO_SD, row_quantile

# Measured on exomes, panels and genomes: inflation - 1 grows about as (length - 1) to this power. It only bridges the
# lengths that a sample has too few windows of.
GROWTH = 0.7
# The lengths at which the strength is kept, as powers of two. The longest is beyond any chromosome's targets.
OCTAVES = np.arange(20)
PRIOR_WINDOWS = 8  # by judgement: the weights that the fit gives are worth this many windows
MIN_WINDOWS = 4  # by judgement: the median of fewer says nothing
# By judgement: a length's own windows count this many times as much as those of twice or half that length.
NEARNESS = 4.0
# The prior of a strength. Measured: the samples of capture assays have about this mean and standard deviation.
TYPICAL_STRENGTH = 0.05
STRENGTH_SD = 0.15
# Derived: a variance that is estimated from the median of m distances has this relative variance, divided by m.
MEDIAN_VARIANCE = 5.4
FULL_WIDENING_TARGETS = 3  # tuned: a stretch of this many targets takes all of its sample's widening


@dataclass(frozen=True)
class Waves(Columns):
    """How large each sample's waves are. Axis j lists OCTAVES.

    inflation = max(single * (1 + strength * (length - 1)^GROWTH), 1)
    """

    single_s: np.ndarray  # the variance of a single target, relative to what its weight says
    strength_sj: np.ndarray

    @classmethod
    def none(cls, n_samples: int) -> Self:
        """Return the record of samples whose targets are independent."""
        return cls(single_s=np.ones(n_samples, F32), strength_sj=np.zeros((n_samples, len(OCTAVES)), F32))

    @classmethod
    def measure(cls, ratio_sw: np.ndarray, weight_sw: np.ndarray, window_targets: int) -> Self:
        """Measure the waves in windows of copy ratios, in their pairs, in the pairs of those, and so on.

        Each length gives an estimate of the strength. At each octave those are averaged, by their precision and by how
        near they lie.
        """
        score_sw = weight_sw * (ratio_sw - 1)
        length = window_targets
        total_sj = np.full((len(score_sw), len(OCTAVES)), TYPICAL_STRENGTH / STRENGTH_SD**2)
        precision_sj = np.full(total_sj.shape, 1 / STRENGTH_SD**2)
        single_s = noise_scales(score_sw, weight_sw) if length == 1 else np.ones(len(score_sw))
        estimates = []
        while score_sw.shape[1] >= MIN_WINDOWS:
            if length > 1:
                inflation_s = _variance(score_sw, weight_sw) / single_s
                estimates.append((length, inflation_s, (weight_sw > 0).sum(axis=1)))
            score_sw = _paired(score_sw)
            weight_sw = _paired(weight_sw)
            length *= 2

        for length, inflation_s, n_windows_s in estimates:
            growth = (length - 1) ** GROWTH
            # An estimate that is low by chance must not seem the surer for it.
            expected_s = np.maximum(inflation_s, 1 + TYPICAL_STRENGTH * growth)
            own_precision_s = n_windows_s * growth**2 / (MEDIAN_VARIANCE * expected_s**2)
            octaves_j = OCTAVES.clip(np.log2(estimates[0][0]), np.log2(estimates[-1][0]))
            counted_sj = own_precision_s[:, None] / NEARNESS ** np.abs(octaves_j - np.log2(length))
            total_sj += counted_sj * ((inflation_s - 1) / growth)[:, None]
            precision_sj += counted_sj
        return cls(single_s=single_s.astype(F32), strength_sj=(total_sj / precision_sj).clip(0).astype(F32))

    def inflation(self, sample: np.ndarray, length: np.ndarray) -> np.ndarray:
        """Return the inflation of stretches with these numbers of targets. The arguments broadcast."""
        length = np.maximum(length, 1)
        octave = np.minimum(np.log2(length), OCTAVES[-1] - 1)
        below = octave.astype(np.int64)
        strength = self.strength_sj[sample, below]
        strength = strength + (self.strength_sj[sample, below + 1] - strength) * (octave - below)
        return np.maximum(self.single_s[sample] * (1 + strength * (length - 1) ** GROWTH), 1)

    def with_widening(self, growth_s: np.ndarray) -> Self:
        """Return the waves relative to predictions that are no longer widened, if that raised their variance so much.

        A single target has no neighbour to share its noise with, and so takes none of the widening.
        """
        # The first octave is a single target, whose strength has no effect.
        length_j = np.maximum(2.0**OCTAVES, 2)
        share_j = np.minimum((length_j - 1) / (FULL_WIDENING_TARGETS - 1), 1)
        inflation_sj = self.inflation(np.arange(len(growth_s))[:, None], length_j)
        inflation_sj = inflation_sj * (1 + (growth_s[:, None] - 1) * share_j)
        strength_sj = ((inflation_sj - 1) / (length_j - 1) ** GROWTH).astype(F32)
        is_widened_s = growth_s > 1
        return type(self)(
            single_s=np.where(is_widened_s, F32(1), self.single_s),
            strength_sj=np.where(is_widened_s[:, None], strength_sj, self.strength_sj),
        )


def noise_scales(score_sw: np.ndarray, weight_sw: np.ndarray) -> np.ndarray:
    """Return the variance of each sample's deviates, drawn towards 1 if it has few."""
    n_windows_s = (weight_sw > 0).sum(axis=1)
    return _variance(score_sw, weight_sw).clip(1e-3) ** (n_windows_s / (n_windows_s + PRIOR_WINDOWS))


def _variance(score_sw: np.ndarray, weight_sw: np.ndarray) -> np.ndarray:
    """Return the robust variance of each sample's deviates, over the windows that have a weight."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return MAD_TO_SD**2 * row_quantile(score_sw**2 / weight_sw)


def _paired(values_sw: np.ndarray) -> np.ndarray:
    return values_sw[:, :-1:2] + values_sw[:, 1::2]
