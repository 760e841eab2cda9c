"""The update of what all targets share: the factors' basis, their relevance (ARD) and the trend of the noise."""

from dataclasses import dataclass, replace

import numpy as np

from covmodel.core.arrays import F32, Array, Sums, changes
from covmodel.core.device import array_module, to_host
from covmodel.core.stats import Bins
from covmodel.em import packed
from covmodel.em.params import MAX_NOISE, MIN_NOISE, Priors, SampleParams
from covmodel.em.samples import SampleFit
from covmodel.em.targets import TargetFit

BIAS_BINS = Bins(-2, 14, 64)
LOG_NOISE_BINS = Bins(np.log(MIN_NOISE), np.log(MAX_NOISE), 96)
TREND_KNOTS = 8
TARGETS_PER_KNOT = 50
# Pure noise yields factors whose loadings' variance is sqrt(samples / targets) times their uncertainty.
MIN_SIGNAL_TO_CHANCE = 2.0


@dataclass(frozen=True)
class PriorSums(Sums):
    """Sums over the targets that teach."""

    signal_kk: np.ndarray
    uncertainty_kk: np.ndarray
    noise_histogram: np.ndarray  # bias x log noise


def noise_histogram(bias_t: Array, noise_t: Array, counted_t: Array = None) -> np.ndarray:
    log_noise_t = array_module(noise_t).log(noise_t.clip(MIN_NOISE, None))
    return LOG_NOISE_BINS.histogram(log_noise_t, BIAS_BINS.index(bias_t), BIAS_BINS.count, counted_t)


def prior_sums(fit: TargetFit, trains_t: Array) -> PriorSums:
    weight_t, coefficient_tp = fit.loading_weight_t * trains_t, fit.params.coefficient_tp
    loading_tk = coefficient_tp[:, 1:].astype(np.float64)
    return PriorSums(
        to_host((loading_tk.T * weight_t) @ loading_tk),
        packed.unpack(to_host(fit.covariance_qt @ weight_t).astype(np.float64))[1:, 1:],
        noise_histogram(coefficient_tp[:, 0], fit.own_noise_t, trains_t).astype(np.int32),
    )


def noise_trend(histogram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean bias and median noise, in groups of equally many targets."""
    count_j = histogram.sum(axis=1)
    if not count_j.any():
        return np.zeros(1), np.full(1, MIN_NOISE)
    n_knots = np.clip(count_j.sum() // TARGETS_PER_KNOT, 1, TREND_KNOTS)
    # A bin that straddles two groups is shared between them, so that the trend does not jump from sweep to sweep.
    upto_j, edges = count_j.cumsum(), np.linspace(0, count_j.sum(), n_knots + 1)[:, None]
    inside_gj = (np.minimum(upto_j, edges[1:]) - np.maximum(upto_j - count_j, edges[:-1])).clip(0)
    bias_g = inside_gj @ BIAS_BINS.centres / inside_gj.sum(axis=1)
    noise_g = np.exp(LOG_NOISE_BINS.median(inside_gj / np.maximum(count_j, 1) @ histogram))
    distinct = changes(bias_g)
    return bias_g[distinct], noise_g[distinct]


@dataclass(frozen=True)
class Rebase:
    """New shared parameters, and the change that keeps each target's predictions as they were."""

    samples: SampleParams
    earlier: SampleParams  # before their last step, in the new basis
    priors: Priors
    change_pp: np.ndarray
    noise_scale: float


def update_priors(fit: SampleFit, earlier: SampleParams, priors: Priors, sums: PriorSums) -> Rebase:
    """Centre and whiten the factors, turn them to the loadings' principal axes, and drop those that are spent."""
    samples, training = fit.params, fit.params.trains_s > 0
    n_targets = max(sums.noise_histogram.sum(), 1)
    centre_k = samples.factor_sk[training].mean(axis=0, dtype=np.float64)
    centred_sk = samples.factor_sk - centre_k
    root_kk = np.linalg.cholesky(centred_sk[training].T @ centred_sk[training] / training.sum() + fit.covariance_kk)
    axes_kk = np.linalg.eigh(root_kk.T @ (sums.signal_kk + sums.uncertainty_kk) @ root_kk)[1][:, ::-1]
    turn_kk = root_kk @ axes_kk
    signal_k, uncertainty_k = (
        np.einsum("jk,jl,lk->k", turn_kk, total_kk, turn_kk) / n_targets
        for total_kk in (sums.signal_kk, sums.uncertainty_kk)
    )
    # MacKay's rule has EM's fixed point, and switches a factor off in far fewer sweeps.
    old_variance_k = (turn_kk**2).T @ (1 / priors.precision_k)
    variance_k = signal_k / (1 - uncertainty_k / old_variance_k).clip(0.1)
    chance = np.sqrt(training.sum() / n_targets)
    kept = signal_k > MIN_SIGNAL_TO_CHANCE * chance * uncertainty_k

    change_pp = np.zeros((len(kept) + 1, kept.sum() + 1))
    change_pp[:, 0] = np.r_[1, centre_k]
    change_pp[1:, 1:] = turn_kk[:, kept]
    inverse_kk = np.linalg.inv(turn_kk)[kept].T
    noise_scale = float(np.median(samples.noise_s[training]))
    trend_bias, trend_noise = noise_trend(sums.noise_histogram)
    return Rebase(
        replace(samples, factor_sk=(centred_sk @ inverse_kk).astype(F32), noise_s=samples.noise_s / F32(noise_scale)),
        replace(earlier, factor_sk=((earlier.factor_sk - centre_k) @ inverse_kk).astype(F32)),
        Priors(1 / variance_k[kept], trend_bias, trend_noise * noise_scale),
        change_pp,
        noise_scale,
    )
