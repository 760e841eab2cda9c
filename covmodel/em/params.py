"""The model's parameters. The workers hold those of the targets, and the driver holds all others."""

from dataclasses import dataclass, field

import numpy as np

from covmodel.core.arrays import F32, Array, Columns
from covmodel.core.device import array_module

# A target's noise is its squared coefficient of variation beyond counting noise. Both bounds are by judgement.
MIN_NOISE = 1e-4  # no assay is trusted to better than 1%
MAX_NOISE = 4.0  # a target that varies by 200% says nothing, however much more it varies


@dataclass(frozen=True)
class TargetParams(Columns):
    """The parameters of each target."""

    coefficient_tp: Array  # the bias, then the loadings
    noise_t: Array

    def rebased(self, change_pp: np.ndarray, noise_scale: float) -> "TargetParams":
        """Return the same model, after the driver has changed the factors' basis and the samples' noise scale."""
        change_pp = array_module(self.noise_t).asarray(change_pp, F32)
        return TargetParams(coefficient_tp=self.coefficient_tp @ change_pp, noise_t=self.noise_t * F32(noise_scale))


@dataclass(frozen=True)
class SampleParams(Columns):
    """The parameters of each sample, and its part in the fit."""

    covariate_sb: Array  # log read depth, then the weights of the targets' other covariates
    factor_sk: Array
    noise_s: Array  # scales the targets' noise; the training samples' median is 1
    widening_s: Array  # scales the dispersion of its predictions; see covmodel.em.widening
    trains_s: Array  # 1 for a sample that shapes the targets' parameters, else 0
    seen_s: Array  # 1 if the sample's counts shape them, if only through an identical sample

    @property
    def design_sp(self) -> Array:
        """The design matrix of every target's regression: a column of ones for the bias, then the factors."""
        xp = array_module(self.factor_sk)
        return xp.concatenate([xp.ones((len(self.factor_sk), 1), F32), self.factor_sk], axis=1)


@dataclass(frozen=True)
class Priors:
    """The priors that all targets share."""

    precision_k: np.ndarray  # of each factor's loadings, from automatic relevance determination (ARD)
    trend_bias: np.ndarray  # the knots of the trend of the targets' noise over their bias
    trend_noise: np.ndarray  # the typical noise at each knot
    kept: float = 1.0  # the share of a saved model's evidence that is not forgotten
    # The moments of a saved model's added targets; see covmodel.data.model.added.
    moment_gpp: np.ndarray = field(default_factory=lambda: np.zeros((0, 0, 0)))

    def typical_noise(self, bias_t: Array) -> Array:
        """Return the trend's noise at each bias. It is linear between the knots, and flat beyond them."""
        xp = array_module(bias_t)
        bias_t = xp.ascontiguousarray(bias_t)  # CuPy's `interp` refuses a strided array, such as a column
        return xp.interp(bias_t, xp.asarray(self.trend_bias), xp.asarray(self.trend_noise)).astype(F32)


@dataclass(frozen=True)
class Cells(Columns):
    """The data that an update takes as given."""

    counts_ts: Array  # negative where masked
    copies_ts: Array  # expected copy number
    covariate_tb: Array


@dataclass(frozen=True)
class SavedTargets(Columns):
    """What a saved model knows about each target.

    Its factors are white over the samples that it learned, so one number gives the precision of all coefficients.
    At a target that an update has added, that number is multiplied by a matrix in `Priors.moment_gpp`.
    """

    coefficient_tp: Array
    noise_t: Array
    information_t: Array  # that precision: the summed weights of the cells
    noise_samples_t: Array  # how many samples the estimate of the noise is worth
    group_t: Array | None = None  # that matrix's place, or negative for none
