"""Common CNVs. Left alone, the model settles between their clusters and takes them for noise.

So each suspect stretch of targets is summed into one row, and fitted again as a mixture from several baselines.
Axis j lists those rows.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from covmodel.blocks.block import cut
from covmodel.core.arrays import F32, Columns
from covmodel.core.stats import row_quantile
from covmodel.em.params import MAX_NOISE, Cells, TargetParams
from covmodel.em.targets import Regression, update_targets
from covmodel.hmm.emissions import Evidence, likelihoods
from covmodel.hmm.segments import COPIES
from covmodel.hmm.transitions import copy_priors


class Baseline(NamedTuple):
    """A guess that the sample at this quantile of depth has this copy ratio."""

    quantile: float
    ratio: float


# By judgement: the median sample has two copies, one or three, or else the deepest or the shallowest have two.
BASELINES = (
    Baseline(quantile=0.5, ratio=1.0),
    Baseline(quantile=0.5, ratio=0.5),
    Baseline(quantile=0.5, ratio=1.5),
    Baseline(quantile=0.9, ratio=1.0),
    Baseline(quantile=0.1, ratio=1.0),
)
# By judgement: the loadings may have learned the CNV, so a start keeps none, those of two factors, or all.
KEPT_LOADINGS = (0, 2, None)
# By judgement: a start needs only to reach its clusters, since the sweeps go on from there.
MIXTURE_ROUNDS = 6
# By judgement: both alleles start common and the noise starts wide, so that no cluster is ruled out at first.
START_FREQUENCY = 0.15
START_EXTRA_NOISE = 0.01
# By judgement: with more than this beyond typical noise, clusters half a copy ratio apart would overlap.
MAX_EXTRA_NOISE = 0.006
# By judgement: where most samples seem to gain, the baseline is more likely wrong.
MAX_GAIN_FREQUENCY = 0.4
# By judgement: a few samples at one level are normal, however well heterozygotes would fit.
PRIOR_NORMAL_ALLELES = 4
# By judgement: the share of samples with a rare event over part of a stretch, whose ratio may be anything.
PARTIAL_EVENT_SHARE = F32(0.01)
# In nats, by judgement. One noisy target among millions looks like a mixture by chance, and several that agree do not.
MIN_ADVANTAGE = 4.0
LONE_TARGET_ADVANTAGE = 14.0
# By judgement: mixtures are tried only where the variance is this many times the typical one.
MIN_VARIANCE_RATIO = 2
# Bounds the memory of the rows that are fitted together, each from all its starts.
CELLS_AT_ONCE = 8000


@dataclass(frozen=True)
class SummedStretches(Columns):
    """Each stretch as one target. Its mean count is exposure * exp(coefficients . design) * copies / 2."""

    counts_js: np.ndarray
    exposure_js: np.ndarray
    ploidy_js: np.ndarray
    coefficient_jp: np.ndarray
    noise_j: np.ndarray  # if its targets were typical
    n_targets_j: np.ndarray


@dataclass(frozen=True)
class Mixtures(Columns):
    """The fitted mixture of each stretch."""

    advantage_j: np.ndarray  # in nats, over the plain model
    coefficient_jp: np.ndarray
    copies_js: np.ndarray
    loss_j: np.ndarray  # allele frequencies
    gain_j: np.ndarray


@dataclass(frozen=True)
class _Posterior:
    """What a mixture says about each cell."""

    density_js: np.ndarray  # the likelihood of its count
    lost_js: np.ndarray  # the expected number of copies that it has lost, and that it has gained
    gained_js: np.ndarray
    copies_js: np.ndarray


def find_common(
    summed: SummedStretches, regression: Regression, rates: np.ndarray, tail_s: np.ndarray
) -> tuple[np.ndarray, Mixtures]:
    """Return the stretches that a mixture explains better than noise and rare events do, and those mixtures."""
    mean_js = _mean_counts(summed, summed.coefficient_jp, regression)
    counted_js = (summed.counts_js >= 0) * regression.samples.trains_s
    n_j = counted_js.sum(axis=1).clip(1)
    square_js = np.minimum(summed.counts_js / mean_js - 1, 1) ** 2
    variance_j = (square_js * counted_js).sum(axis=1) / n_j
    typical_j = (counted_js / mean_js).sum(axis=1) / n_j + summed.noise_j
    varied = np.flatnonzero(variance_j > MIN_VARIANCE_RATIO * typical_j)

    # The lists start with empty parts, so that they can be joined even if nothing is found.
    winners = [varied[:0]]
    found = [
        Mixtures(
            advantage_j=variance_j[:0],
            coefficient_jp=summed.coefficient_jp[:0],
            copies_js=mean_js[:0],
            loss_j=variance_j[:0],
            gain_j=variance_j[:0],
        )
    ]
    for chosen in cut(varied, max(1, CELLS_AT_ONCE // mean_js.shape[1])):
        mixtures = _best_mixtures(summed[chosen], regression, rates, tail_s)
        wins_j = mixtures.advantage_j > MIN_ADVANTAGE + LONE_TARGET_ADVANTAGE / summed.n_targets_j[chosen] ** 2
        winners.append(chosen[wins_j])
        found.append(mixtures[wins_j])
    return np.concatenate(winners), Mixtures.join(found)


def _mean_counts(summed: SummedStretches, coefficient_jp: np.ndarray, regression: Regression) -> np.ndarray:
    """Return the mean counts at each sample's ploidy."""
    mean_js = np.exp(coefficient_jp @ regression.design_sp.T) * summed.exposure_js * summed.ploidy_js.clip(1) / 2
    return mean_js.clip(1e-6)


def _best_mixtures(summed: SummedStretches, regression: Regression, rates: np.ndarray, tail_s: np.ndarray) -> Mixtures:
    """Return each stretch's best mixture. All starts are fitted together, after the plain model as the first."""
    n_stretches = len(summed.noise_j)
    starts = [(BASELINES[0], None), *product(BASELINES, KEPT_LOADINGS)]
    tried = SummedStretches.join([_start_from(summed, baseline, kept, regression) for baseline, kept in starts])
    is_mixture_j = np.arange(len(tried.noise_j)) >= n_stretches
    params, posterior, loss_j, gain_j = _fit(tried, is_mixture_j, regression, rates, tail_s)

    counted_js = (tried.counts_js >= 0) * regression.samples.trains_s
    score_j = (np.log(posterior.density_js) * counted_js).sum(axis=1, dtype=np.float64)
    score_j[gain_j > MAX_GAIN_FREQUENCY] = -np.inf
    log_prior_j = PRIOR_NORMAL_ALLELES * np.log((1 - loss_j - gain_j).clip(1e-3))

    # Axis i lists the starts, and n the stretches.
    score_in = score_j.reshape(len(starts), n_stretches)
    log_posterior_in = score_in + log_prior_j.reshape(score_in.shape)
    best_start_n = 1 + log_posterior_in[1:].argmax(axis=0)
    mixtures = Mixtures(
        advantage_j=(score_in - score_in[0]).ravel(),
        coefficient_jp=params.coefficient_tp,
        copies_js=posterior.copies_js,
        loss_j=loss_j,
        gain_j=gain_j,
    )
    return mixtures[best_start_n * n_stretches + np.arange(n_stretches)]


def _start_from(
    summed: SummedStretches, baseline: Baseline, n_kept: int | None, regression: Regression
) -> SummedStretches:
    """Return the stretches with only their first `n_kept` loadings, and with the bias that a baseline implies."""
    coefficient_jp = summed.coefficient_jp.copy()
    if n_kept is not None:
        coefficient_jp[:, 1 + n_kept :] = 0
    ratio_js = summed.counts_js / _mean_counts(summed, coefficient_jp, regression)
    counted_js = (summed.counts_js >= 0) & (regression.samples.trains_s > 0)
    # Samples without a copy say nothing about the baseline.
    top_j = row_quantile(np.where(counted_js, ratio_js, np.nan), 0.95)
    has_copy_js = counted_js & (ratio_js > 0.1 * top_j[:, None])
    level_j = row_quantile(np.where(has_copy_js, ratio_js, np.nan), baseline.quantile)
    coefficient_jp[:, 0] += np.log(level_j.clip(1e-3) / baseline.ratio)
    return replace(summed, coefficient_jp=coefficient_jp)


def _fit(
    tried: SummedStretches, is_mixture_j: np.ndarray, regression: Regression, rates: np.ndarray, tail_s: np.ndarray
) -> tuple[TargetParams, _Posterior, np.ndarray, np.ndarray]:
    """Fit each row by EM. Return its parameters, its cells' posterior, and its frequencies of loss and of gain.

        loss = sum(lost_js) / sum(ploidy_js)        over the training samples, and likewise the gain

    A row that is not a mixture has the plain model, with free noise and frequencies of 0.
    """
    noise_s = regression.samples.noise_s
    counted_js = (tried.counts_js >= 0) * regression.samples.trains_s
    n_alleles_j = (tried.ploidy_js * counted_js).sum(axis=1).clip(1)
    max_noise_j = np.where(is_mixture_j, tried.noise_j + MAX_EXTRA_NOISE, MAX_NOISE).astype(F32)
    no_covariates_jb = np.zeros((len(is_mixture_j), 0), F32)
    change_jcs = COPIES[:, None].astype(F32) - tried.ploidy_js[:, None, :]
    lost_jcs = np.maximum(-change_jcs, 0)
    gained_jcs = np.maximum(change_jcs, 0)

    loss_j = START_FREQUENCY * is_mixture_j
    gain_j = START_FREQUENCY * is_mixture_j
    params = TargetParams(coefficient_tp=tried.coefficient_jp, noise_t=tried.noise_j + F32(START_EXTRA_NOISE))
    expected_js = np.exp(params.coefficient_tp @ regression.design_sp.T)
    dispersion_js = params.noise_t[:, None] * noise_s
    for n_rounds in range(MIXTURE_ROUNDS + 1):
        evidence = Evidence(
            counts_ts=tried.counts_js,
            expected_ts=(expected_js * tried.exposure_js).clip(1e-6),
            dispersion_ts=dispersion_js,
        )
        prior_jcs = copy_priors(tried.ploidy_js, loss_j, gain_j, rates)
        posterior = _posterior(evidence, tail_s, prior_jcs, tried.ploidy_js, lost_jcs, gained_jcs)
        loss_j = (posterior.lost_js * counted_js).sum(axis=1) / n_alleles_j * is_mixture_j
        gain_j = (posterior.gained_js * counted_js).sum(axis=1) / n_alleles_j * is_mixture_j
        gain_j = np.minimum(gain_j, 1 - loss_j)
        if n_rounds == MIXTURE_ROUNDS:
            break

        copies_js = posterior.copies_js
        if n_rounds < MIXTURE_ROUNDS // 2:  # the plain model first gets the chance to explain it all as noise
            copies_js[~is_mixture_j] = tried.ploidy_js[~is_mixture_j]
        cells = Cells(counts_ts=tried.counts_js, copies_ts=copies_js * tried.exposure_js, covariate_tb=no_covariates_jb)
        fit = update_targets(cells, params, regression)
        noise_j = fit.own_noise_t.clip(tried.noise_j, max_noise_j)
        params = replace(fit.params, noise_t=noise_j)
        expected_js = fit.expected_ts
        dispersion_js = fit.dispersion_ts + (noise_j - fit.params.noise_t)[:, None] * noise_s
    return params, posterior, loss_j, gain_j


def _posterior(
    evidence: Evidence,
    tail_s: np.ndarray,
    prior_jcs: np.ndarray,
    ploidy_js: np.ndarray,
    lost_jcs: np.ndarray,
    gained_jcs: np.ndarray,
) -> _Posterior:
    """Return each cell's posterior. The last two arrays give the copies that each copy number loses and gains."""
    joint_jcs, best_js = likelihoods(evidence, tail_s)
    joint_jcs *= prior_jcs
    reads_js = evidence.counts_ts.clip(0).astype(F32)
    # Likelihoods are relative to a perfect fit, whose own height falls as the dispersion grows.
    height_js = np.exp(best_js.clip(-30)) / np.sqrt(1 + evidence.dispersion_ts * reads_js)
    # A partial event has a flat density, which is put on the same scale.
    partial_js = PARTIAL_EVENT_SHARE * np.sqrt(F32(2 * np.pi) * (reads_js + 1)) / (2 * evidence.expected_ts + 5)
    density_js = joint_jcs.sum(axis=1) * height_js + partial_js

    scale_js = height_js / density_js
    lost_js = np.einsum("jcs,jcs->js", joint_jcs, lost_jcs) * scale_js
    gained_js = np.einsum("jcs,jcs->js", joint_jcs, gained_jcs) * scale_js
    observed_change_js = (2 * reads_js / evidence.expected_ts).clip(0, int(COPIES[-1])) - ploidy_js
    copies_js = ploidy_js + gained_js - lost_js + partial_js / density_js * observed_change_js
    return _Posterior(density_js=density_js, lost_js=lost_js, gained_js=gained_js, copies_js=copies_js.astype(F32))
