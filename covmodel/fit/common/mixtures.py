"""Common CNVs. Left alone, the model settles between their clusters and takes them for noise.

So each suspect run of targets is summed into one row, and fitted again as a mixture from several baselines.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from covmodel.blocks.block import cut, tiles
from covmodel.core.arrays import F32, Array, Columns
from covmodel.core.device import array_module
from covmodel.core.kernels import Kernel, lanes, rows
from covmodel.core.stats import row_quantile
from covmodel.em.params import MAX_NOISE, Cells, Priors, SampleParams, TargetParams
from covmodel.em.targets import Regression, update_targets
from covmodel.hmm.emissions import Evidence, likelihoods
from covmodel.hmm.segments import COPIES
from covmodel.hmm.transitions import copy_priors

NEAR, FAR = F32(0.2), F32(0.35)  # distances of a copy ratio from 1: a noisy target's shoulder, and a carrier
SHOULDER_WEIGHT = F32(0.3)
MIN_CARRIERS, MIN_CARRIER_SHARE = 2.1, 0.03
ONE_CARRIER = 0.25  # what it adds to the sum of squares
MIN_EXCESS = 0.025  # variance of the copy ratio beyond noise
MIN_EXCESS_SHARE = 0.8  # of the typical variance
SAME_SITE_SLOPE = (0.55, 1.8)
MAX_SKIPPED = 2  # targets without a say inside a site
# The sample at this quantile of depth is taken to have this copy ratio.
BASELINES = ((0.5, 1.0), (0.5, 0.5), (0.5, 1.5), (0.9, 1.0), (0.1, 1.0))
KEPT_LOADINGS = (0, 2, None)  # none, those of the strongest factors, or all
ROUNDS = 6
START_FREQUENCY = 0.15
START_NOISE = 0.01
SHARED_NOISE = 0.25  # the share of a target's noise that does not average out over a site
MAX_EXTRA_NOISE = 0.006  # with more, clusters half a copy ratio apart would overlap
MAX_GAIN_FREQUENCY = 0.4  # where most samples seem to gain, the baseline is more likely wrong
PRIOR_NORMAL_ALLELES = 4  # a few samples at one level are normal, however well heterozygotes would fit
OTHER_SHARE = F32(0.01)
# In nats. One noisy target among millions looks like a mixture by chance, and several that agree do not.
MIN_ADVANTAGE, LONE_TARGET_ADVANTAGE = 4.0, 14.0
MIN_SITE_VARIANCE = 2  # times the typical one, for mixtures to be tried
BATCH_CELLS = 8000


@Kernel
def _departures(
    counts_ts: Array,
    expected_ts: Array,
    ploidy_ts: Array,
    counting_ts: Array,
    square_ts: Array,
    side_ts: Array,
    counted_ts: Array,
) -> None:
    for t in rows(counts_ts.shape[0]):
        for s in lanes(counts_ts.shape[1]):
            counting = F32(2) / (expected_ts[t, s] * max(ploidy_ts[t, s], F32(1)))
            distance = min(abs(F32(counts_ts[t, s]) * counting - F32(1)), F32(1))
            counted = F32(counts_ts[t, s] >= 0)
            counted_ts[t, s] = counted
            counting_ts[t, s] = counting * counted
            square_ts[t, s] = distance * distance * counted
            side_ts[t, s] = (
                F32(distance > FAR) - SHOULDER_WEIGHT * F32((distance > NEAR) & (distance <= FAR))
            ) * counted


def suspect_targets(
    evidence: Evidence, ploidy_ts: Array, params: TargetParams, samples: SampleParams, priors: Priors
) -> Array:
    """Targets whose copy ratios vary far beyond typical noise, or have more outliers than a noisy one's tails hold."""
    xp = array_module(ploidy_ts)
    trains_s, sums_4t = xp.asarray(samples.trains_s), xp.empty((4, len(ploidy_ts)), F32)
    for tile in tiles(ploidy_ts, least=1):
        cells_4ts = xp.empty((4, *ploidy_ts[tile].shape), F32)
        _departures(
            evidence.counts_ts[tile], evidence.expected_ts[tile], ploidy_ts[tile], *(cells_4ts[i] for i in range(4))
        )
        sums_4t[:, tile] = (cells_4ts.reshape(-1, len(trains_s)) @ trains_s).reshape(4, -1)
    counting_t, square_t, carriers_t, n_t = sums_4t[0], sums_4t[1], sums_4t[2], xp.maximum(sums_4t[3], 1)
    typical_t = counting_t / n_t + priors.typical_noise(params.coefficient_tp[:, 0])
    excess_t = (square_t - ONE_CARRIER) / n_t - typical_t
    has_carriers_t = (carriers_t >= xp.maximum(MIN_CARRIERS, MIN_CARRIER_SHARE * n_t)) & (excess_t > typical_t / 4)
    return has_carriers_t | (excess_t > xp.maximum(MIN_EXCESS, MIN_EXCESS_SHARE * typical_t))


def link_targets(
    ratio_ts: np.ndarray, weight_ts: np.ndarray, seed_t: np.ndarray, linked_t: np.ndarray
) -> list[tuple[int, int]]:
    """Runs of targets that have the same carriers, grown both ways from the seeds that vary most clearly."""
    counted_ts = weight_ts > 0
    n_t = counted_ts.sum(axis=1).clip(1)
    ratio_ts = np.minimum(ratio_ts, 2.5) * counted_ts
    centred_ts = (ratio_ts / (ratio_ts.sum(axis=1) / n_t).clip(1e-3)[:, None] - 1) * counted_ts
    precision_t = (weight_ts.sum(axis=1) / n_t).clip(1e-6)
    free_t, sites = np.ones(len(seed_t), bool), []
    for seed in np.argsort(-(centred_ts**2).sum(axis=1) / n_t * precision_t * seed_t, kind="stable")[: seed_t.sum()]:
        if not free_t[seed]:
            continue
        total_s, precision, ends = centred_ts[seed] * precision_t[seed], precision_t[seed], {-1: seed, 1: seed}
        for step in ends:
            t = seed + step
            while 0 <= t < len(free_t) and free_t[t] and linked_t[max(t, t - step)]:
                profile_s = total_s / precision * counted_ts[t]
                signal = profile_s @ profile_s - n_t[t] / precision
                says_little = signal * precision_t[t] < 16
                if not says_little and SAME_SITE_SLOPE[0] < centred_ts[t] @ profile_s / signal < SAME_SITE_SLOPE[1]:
                    total_s, precision = total_s + centred_ts[t] * precision_t[t], precision + precision_t[t]
                    ends[step] = t
                elif not says_little or abs(t - ends[step]) > MAX_SKIPPED:
                    break
                t += step
        free_t[ends[-1] : ends[1] + 1] = False
        sites.append((int(ends[-1]), int(ends[1]) + 1))
    return sorted(sites)


@dataclass(frozen=True)
class Summed(Columns):
    """Each site as one target. Its mean count is exposure * exp(coefficients . design) * copies / 2."""

    counts_js: np.ndarray
    exposure_js: np.ndarray
    ploidy_js: np.ndarray
    coefficient_jp: np.ndarray
    noise_j: np.ndarray  # if its targets were typical
    targets_j: np.ndarray


@dataclass(frozen=True)
class Mixtures(Columns):
    advantage_j: np.ndarray  # in nats, over the plain model
    coefficient_jp: np.ndarray
    copies_js: np.ndarray
    loss_j: np.ndarray
    gain_j: np.ndarray


def find_common(sites: Summed, side: Regression, rates: np.ndarray, tail_s: np.ndarray) -> tuple[np.ndarray, Mixtures]:
    """The sites that a mixture explains better than noise and rare events do, and those mixtures."""
    mean_js = _mean_counts(sites, sites.coefficient_jp, side)
    counted_js = (sites.counts_js >= 0) * side.samples.trains_s
    n_j = counted_js.sum(axis=1).clip(1)
    observed_j = (np.minimum(sites.counts_js / mean_js - 1, 1) ** 2 * counted_js).sum(axis=1) / n_j
    typical_j = (counted_js / mean_js).sum(axis=1) / n_j + sites.noise_j
    varied = np.flatnonzero(observed_j > MIN_SITE_VARIANCE * typical_j)
    found = [(varied[:0], Mixtures(observed_j, sites.coefficient_jp, mean_js, observed_j, observed_j)[:0])]
    for batch in cut(varied, max(1, BATCH_CELLS // mean_js.shape[1])):
        mixtures = _fit_mixtures(sites[batch], side, rates, tail_s)
        wins_j = mixtures.advantage_j > MIN_ADVANTAGE + LONE_TARGET_ADVANTAGE / sites.targets_j[batch] ** 2
        found.append((batch[wins_j], mixtures[wins_j]))
    return np.concatenate([batch for batch, _ in found]), Mixtures.join([mixtures for _, mixtures in found])


def _mean_counts(sites: Summed, coefficient_jp: np.ndarray, side: Regression) -> np.ndarray:
    return (np.exp(coefficient_jp @ side.design_sp.T) * sites.exposure_js * sites.ploidy_js.clip(1) / 2).clip(1e-6)


def _fit_mixtures(sites: Summed, side: Regression, rates: np.ndarray, tail_s: np.ndarray) -> Mixtures:
    """Each site's best. The first start is the plain model, with free noise and no frequencies."""
    starts = [(BASELINES[0], None), *product(BASELINES, KEPT_LOADINGS)]
    n_sites, trains_s = len(sites.noise_j), side.samples.trains_s
    tried = Summed.join([_start_from(sites, *baseline, kept, side) for baseline, kept in starts])
    is_mixture_j = np.arange(len(tried.noise_j)) >= n_sites
    loss_j = gain_j = START_FREQUENCY * is_mixture_j
    most_noise_j = np.where(is_mixture_j, tried.noise_j + MAX_EXTRA_NOISE, MAX_NOISE).astype(F32)
    params = TargetParams(tried.coefficient_jp, tried.noise_j + F32(START_NOISE))
    expected_js = np.exp(params.coefficient_tp @ side.design_sp.T)
    dispersion_js = params.noise_t[:, None] * side.samples.noise_s
    counted_js, no_covariates_jb = (tried.counts_js >= 0) * trains_s, np.zeros((len(loss_j), 0), F32)
    change_jcs = COPIES[:, None].astype(F32) - tried.ploidy_js[:, None, :]
    sides = np.maximum(-change_jcs, 0), np.maximum(change_jcs, 0)
    alleles_j = (tried.ploidy_js * counted_js).sum(axis=1).clip(1)

    for round_ in range(ROUNDS + 1):
        evidence = Evidence(tried.counts_js, (expected_js * tried.exposure_js).clip(1e-6), dispersion_js)
        posterior_jcs, best_js = likelihoods(evidence, tail_s)
        posterior_jcs *= copy_priors(tried.ploidy_js, loss_j, gain_j, rates)
        fit_js = posterior_jcs.sum(axis=1)
        # Likelihoods are relative to a perfect fit, whose own height falls as the dispersion grows.
        reads_js = tried.counts_js.clip(0).astype(F32)
        height_js = np.exp(best_js.clip(-30)) / np.sqrt(1 + dispersion_js * reads_js)
        # A rare event that covers part of the site has a ratio between those of whole copies.
        other_js = OTHER_SHARE * np.sqrt(F32(2 * np.pi) * (reads_js + 1)) / (2 * evidence.expected_ts + 5)
        density_js = fit_js * height_js + other_js
        lost_js, gained_js = (np.einsum("jcs,jcs->js", posterior_jcs, jcs) * (height_js / density_js) for jcs in sides)
        observed_js = (2 * reads_js / evidence.expected_ts).clip(0, int(COPIES[-1])) - tried.ploidy_js
        copies_js = (tried.ploidy_js + gained_js - lost_js + other_js / density_js * observed_js).astype(F32)
        loss_j, gain_j = ((js * counted_js).sum(axis=1) / alleles_j * is_mixture_j for js in (lost_js, gained_js))
        gain_j = np.minimum(gain_j, 1 - loss_j)
        if round_ == ROUNDS:
            break
        if round_ < ROUNDS // 2:  # the plain model first gets the chance to explain it all as noise
            copies_js[~is_mixture_j] = tried.ploidy_js[~is_mixture_j]
        cells = Cells(tried.counts_js, copies_js * tried.exposure_js, no_covariates_jb)
        fit = update_targets(cells, params, side)
        noise_j = fit.own_noise_t.clip(tried.noise_j, most_noise_j)
        dispersion_js = fit.dispersion_ts + (noise_j - fit.params.noise_t)[:, None] * side.samples.noise_s
        params, expected_js = replace(fit.params, noise_t=noise_j), fit.expected_ts

    score_j = (np.log(density_js) * counted_js).sum(axis=1, dtype=np.float64)
    score_j[gain_j > MAX_GAIN_FREQUENCY] = -np.inf
    by_start = score_j.reshape(len(starts), n_sites)
    prior = PRIOR_NORMAL_ALLELES * np.log((1 - loss_j - gain_j).clip(1e-3)).reshape(by_start.shape)
    best_j = (1 + (by_start + prior)[1:].argmax(axis=0)) * n_sites + np.arange(n_sites)
    advantage_j = (by_start - by_start[0]).ravel()
    return Mixtures(advantage_j, params.coefficient_tp, copies_js, loss_j, gain_j)[best_j]


def _start_from(sites: Summed, quantile: float, ratio: float, kept: int | None, side: Regression) -> Summed:
    coefficient_jp = sites.coefficient_jp.copy()
    if kept is not None:
        coefficient_jp[:, 1 + kept :] = 0
    ratio_js = sites.counts_js / _mean_counts(sites, coefficient_jp, side)
    counted_js = (sites.counts_js >= 0) & (side.samples.trains_s > 0)
    # Samples without a copy say nothing about the baseline.
    top_j = row_quantile(np.where(counted_js, ratio_js, np.nan), 0.95)
    level_j = row_quantile(np.where(counted_js & (ratio_js > 0.1 * top_j[:, None]), ratio_js, np.nan), quantile)
    coefficient_jp[:, 0] += np.log(level_j.clip(1e-3) / ratio)
    return replace(sites, coefficient_jp=coefficient_jp)
