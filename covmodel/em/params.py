"""The model's parameters: per target on the workers, per sample and global on the driver."""

from dataclasses import dataclass

import numpy as np

from covmodel.core.arrays import F32, Array, Columns
from covmodel.core.device import array_module

MIN_NOISE = 1e-4
MAX_NOISE = 4.0


@dataclass(frozen=True)
class TargetParams(Columns):
    coefficient_tp: Array  # the bias, then the loadings
    noise_t: Array

    def rebased(self, change_pp: np.ndarray, noise_scale: float) -> "TargetParams":
        """The same model, after the driver has changed the factors' basis and the samples' noise scale."""
        change_pp = array_module(self.noise_t).asarray(change_pp, F32)
        return TargetParams(self.coefficient_tp @ change_pp, self.noise_t * F32(noise_scale))


@dataclass(frozen=True)
class SampleParams(Columns):
    covariate_sb: Array  # log read depth, then the weights of the targets' other covariates
    factor_sk: Array
    noise_s: Array
    trains_s: Array  # 1 for a sample that shapes the targets' parameters, else 0
    seen_s: Array  # 1 if the sample's counts shape them, if only through an identical sample

    @property
    def design_sp(self) -> Array:
        xp = array_module(self.factor_sk)
        return xp.concatenate([xp.ones((len(self.factor_sk), 1), F32), self.factor_sk], axis=1)


@dataclass(frozen=True)
class Priors:
    precision_k: np.ndarray  # of the loadings (ARD)
    trend_bias: np.ndarray  # the typical noise of a target, by its bias
    trend_noise: np.ndarray
    kept: float = 1.0  # the share of a saved model's evidence that is not forgotten

    def typical_noise(self, bias_t: Array) -> Array:
        xp = array_module(bias_t)
        bias_t = xp.ascontiguousarray(bias_t)  # CuPy's `interp` refuses a strided array, such as a column
        return xp.interp(bias_t, xp.asarray(self.trend_bias), xp.asarray(self.trend_noise)).astype(F32)


@dataclass(frozen=True)
class Cells(Columns):
    """What an update takes as given."""

    counts_ts: Array  # negative where masked
    copies_ts: Array  # expected copy number
    covariate_tb: Array


@dataclass(frozen=True)
class SavedTargets(Columns):
    """What a saved model knows about each target.

    Its factors are white over the samples that it learned, so one number gives the precision of all coefficients.
    """

    coefficient_tp: Array
    noise_t: Array
    information_t: Array  # the summed weights of the cells
    noise_samples_t: Array  # how many samples the noise is worth
    loss_t: Array
    gain_t: Array
    continues_t: Array
