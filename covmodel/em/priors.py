"""The update of what all targets share: the factors' basis, their relevance, and the trend of the noise.

Relevance is by automatic relevance determination (ARD). Each factor's loadings have a prior variance of their own,
which shrinks to nothing if the factor is not needed.
"""

from dataclasses import dataclass, replace

import numpy as np

from covmodel.core.arrays import F32, Array, Sums, changes
from covmodel.core.device import array_module, to_host
from covmodel.core.stats import Bins
from covmodel.em import packed
from covmodel.em.params import MAX_NOISE, MIN_NOISE, Priors, SampleParams
from covmodel.em.samples import SampleFit
from covmodel.em.targets import TargetFit

# By judgement: mean counts from 0.1 to a million, in steps of 28%.
BIAS_BINS = Bins(-2, 14, 64)
# By judgement: all the noise that a target may have, in steps of 12%.
LOG_NOISE_BINS = Bins(np.log(MIN_NOISE), np.log(MAX_NOISE), 96)
# By judgement: the trend is smooth, so few knots follow it.
MAX_TREND_KNOTS = 8
# By judgement: enough targets for a steady median.
MIN_TARGETS_PER_KNOT = 50
# By judgement: a factor is kept while it is this many times as strong as one that pure noise gives.
MIN_SIGNAL_TO_CHANCE = 2.0
# By judgement: MacKay's rule divides by the share of a factor that the data determine, which may be near 0.
MIN_DETERMINED_SHARE = 0.1


@dataclass(frozen=True)
class PriorSums(Sums):
    """What some training targets say about the priors. w_t is a target's `loading_weight_t`."""

    signal_kk: np.ndarray  # sum(w_t * loading_t loading_t')
    uncertainty_kk: np.ndarray  # sum(w_t * the posterior covariance of loading_t)
    noise_histogram: np.ndarray  # bias x log noise


@dataclass(frozen=True)
class Rebase:
    """New shared parameters, and the change that keeps each target's predictions as they were."""

    samples: SampleParams
    earlier: SampleParams  # before their last step, in the new basis
    priors: Priors
    change_pp: np.ndarray  # see `TargetParams.rebased`
    noise_scale: float


def prior_sums(fit: TargetFit, trains_t: Array) -> PriorSums:
    """Return the sums of a block whose targets have just been fitted."""
    weight_t = fit.loading_weight_t * trains_t
    bias_t = fit.params.coefficient_tp[:, 0]
    loading_tk = fit.params.coefficient_tp[:, 1:].astype(np.float64)
    covariance_pp = packed.unpack(to_host(fit.covariance_qt @ weight_t).astype(np.float64))
    return PriorSums(
        signal_kk=to_host((loading_tk.T * weight_t) @ loading_tk),
        uncertainty_kk=covariance_pp[1:, 1:],
        noise_histogram=noise_histogram(bias_t, fit.noise_vote_t, trains_t).astype(np.int32),
    )


def update_priors(fit: SampleFit, earlier: SampleParams, priors: Priors, sums: PriorSums) -> Rebase:
    """Move the factors to a standard basis, update their relevance, drop those that are spent, and refit the trend.

    The likelihood cannot tell one basis of the factors from another, nor the samples' noise from the targets'.
    So this change leaves every prediction as it was, but for the factors that are dropped:

        factor_sk = (factor_sk - centre_k) inverse(turn_kk)'
        loading_tk = loading_tk turn_kk
        bias_t += loading_tk . centre_k              with the old loadings
        noise_s /= noise_scale
        noise_t *= noise_scale

    `centre_k` is the training samples' mean, and `noise_scale` is their median noise.
    """
    samples = fit.params
    training_s = samples.trains_s > 0
    centre_k = samples.factor_sk[training_s].mean(axis=0, dtype=np.float64)
    centred_sk = samples.factor_sk - centre_k
    turn_kk = _standard_basis(centred_sk, training_s, fit.covariance_kk, sums)
    variance_k, kept_k = _relevance(turn_kk, priors, sums, training_s.sum())

    change_pp = np.zeros((len(kept_k) + 1, kept_k.sum() + 1))
    change_pp[:, 0] = np.r_[1, centre_k]
    change_pp[1:, 1:] = turn_kk[:, kept_k]
    inverse_kk = np.linalg.inv(turn_kk)[kept_k].T
    factor_sk = (centred_sk @ inverse_kk).astype(F32)
    earlier_factor_sk = ((earlier.factor_sk - centre_k) @ inverse_kk).astype(F32)

    noise_scale = float(np.median(samples.noise_s[training_s]))
    trend_bias, trend_noise = noise_trend(sums.noise_histogram)
    return Rebase(
        samples=replace(samples, factor_sk=factor_sk, noise_s=samples.noise_s / F32(noise_scale)),
        earlier=replace(earlier, factor_sk=earlier_factor_sk),
        priors=Priors(precision_k=1 / variance_k[kept_k], trend_bias=trend_bias, trend_noise=trend_noise * noise_scale),
        change_pp=change_pp,
        noise_scale=noise_scale,
    )


def _standard_basis(
    centred_sk: np.ndarray, training_s: np.ndarray, covariance_kk: np.ndarray, sums: PriorSums
) -> np.ndarray:
    """Return the turn that makes the factors white and the loadings uncorrelated, with the strongest factor first.

    Both hold under the posterior, so each second moment includes its uncertainty:

        root root' = mean over the training samples of (centred_s centred_s') + covariance_kk
        axes = the eigenvectors of root' (signal_kk + uncertainty_kk) root
        turn = root axes
    """
    moment_kk = centred_sk[training_s].T @ centred_sk[training_s] / training_s.sum() + covariance_kk
    root_kk = np.linalg.cholesky(moment_kk)
    _, axes_kk = np.linalg.eigh(root_kk.T @ (sums.signal_kk + sums.uncertainty_kk) @ root_kk)
    return root_kk @ axes_kk[:, ::-1]


def _relevance(turn_kk: np.ndarray, priors: Priors, sums: PriorSums, n_samples: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the prior variance of each turned factor's loadings, and whether the factor is kept.

    `signal` is the loadings' mean square, and `uncertainty` their mean posterior variance. EM would set the variance
    to their sum. MacKay's rule has the same fixed point, and switches a factor off in far fewer sweeps:

        variance = signal / (1 - uncertainty / old variance)

    A factor that is fitted to pure noise has signal = sqrt(samples / targets) * uncertainty.
    """
    n_targets = max(sums.noise_histogram.sum(), 1)
    signal_k = np.einsum("jk,jl,lk->k", turn_kk, sums.signal_kk, turn_kk) / n_targets
    uncertainty_k = np.einsum("jk,jl,lk->k", turn_kk, sums.uncertainty_kk, turn_kk) / n_targets
    old_variance_k = (turn_kk**2).T @ (1 / priors.precision_k)
    determined_k = (1 - uncertainty_k / old_variance_k).clip(MIN_DETERMINED_SHARE)
    chance = np.sqrt(n_samples / n_targets)
    return signal_k / determined_k, signal_k > MIN_SIGNAL_TO_CHANCE * chance * uncertainty_k


def noise_histogram(bias_t: Array, noise_t: Array, counted_t: Array = None) -> np.ndarray:
    """Return the number of targets in each of BIAS_BINS x LOG_NOISE_BINS."""
    log_noise_t = array_module(noise_t).log(noise_t.clip(MIN_NOISE, None))
    return LOG_NOISE_BINS.histogram(log_noise_t, BIAS_BINS.index(bias_t), BIAS_BINS.count, counted_t)


def noise_trend(histogram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the trend's knots: the mean bias and the median noise, in groups of equally many targets by bias."""
    # Axis j lists the bins of the bias, and g the groups.
    count_j = histogram.sum(axis=1)
    if not count_j.any():
        return np.zeros(1), np.full(1, MIN_NOISE)
    n_knots = np.clip(count_j.sum() // MIN_TARGETS_PER_KNOT, 1, MAX_TREND_KNOTS)

    # A bin that straddles two groups is shared between them, so that the trend does not jump from sweep to sweep.
    upto_j = count_j.cumsum()
    edges = np.linspace(0, count_j.sum(), n_knots + 1)[:, None]
    count_gj = (np.minimum(upto_j, edges[1:]) - np.maximum(upto_j - count_j, edges[:-1])).clip(0)
    share_gj = count_gj / np.maximum(count_j, 1)

    bias_g = count_gj @ BIAS_BINS.centres / count_gj.sum(axis=1)
    noise_g = np.exp(LOG_NOISE_BINS.median(share_gj @ histogram))
    is_distinct_g = changes(bias_g)
    return bias_g[is_distinct_g], noise_g[is_distinct_g]
