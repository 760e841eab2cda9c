"""Cheap estimates of what a stretch could gain from another explanation. Most cannot gain enough to be worth a fit."""

import numpy as np

from covmodel.core.arrays import F32
from covmodel.em.targets import Regression
from covmodel.fit.common.copy_priors import site_cost
from covmodel.fit.common.extents import GAIN_SHIFT, LOSS_SHIFT
from covmodel.fit.common.groups import MIN_ABSORBED_SHARE, Groups
from covmodel.fit.common.mixture import mean_counts, noise_cost, prior_distance
from covmodel.fit.common.summing import Summed

# These are tuned for speed. The first two are in nats, beyond the cost of a site.
LEAST_CARRIER_COST = 4.0
LEAST_FAMILY_COST = -3.0  # a family need not win, since a sample is not called normal if it comes close
MIN_VARIANCE_RATIO = 1.8
MIN_CARRIER_COPIES = 0.5
MAX_RARE_CARRIERS = 2
MAX_RARE_SHARE = 0.1
MAX_DISTANCE_RATIO = 3  # of the loadings' squared distance under their prior, to its typical value
MIN_LATTICE_SAMPLES = 60
MIN_LATTICE_DEVIATE = 1.8
# A wrong baseline or a leak makes a copy look like anything from 0.6 to 3 copies.
LATTICE_FREQUENCIES = (2 * np.pi * np.linspace(1 / 3, 1 / 0.6, 12)).astype(F32)


def varies_too_much(summed: Summed, groups: Groups, regression: Regression) -> np.ndarray:
    """Tell which stretches would pay for a common CNV, if that explained all their excess of noise."""
    trains_js = summed.trains_js
    n_j = trains_js.sum(axis=1).clip(1)
    mean_js = mean_counts(summed, summed.coefficient_jp, regression) * summed.ploidy_js.clip(1) / 2
    variance_js = 1 / mean_js + summed.noise_j[:, None] * regression.samples.noise_s
    square_js = 9 * (np.cbrt(summed.counts_js.clip(0) / mean_js) - 1) ** 2 / variance_js
    # A few rare events that the fit has found need no other explanation.
    is_carrier_js = (np.abs(summed.copies_js - summed.ploidy_js) > MIN_CARRIER_COPIES) * trains_js
    are_few_j = is_carrier_js.sum(axis=1) <= np.minimum(MAX_RARE_CARRIERS, MAX_RARE_SHARE * n_j)
    square_js = np.where(is_carrier_js * are_few_j[:, None] > 0, 1, square_js)
    variance_ratio_j = ((square_js * trains_js).sum(axis=1) / n_j).clip(1)
    excess_j = np.log(variance_ratio_j)
    gain_j = n_j / 2 * excess_j + noise_cost(excess_j) + _loading_gain(summed, groups, regression)
    varies_j = (variance_ratio_j > MIN_VARIANCE_RATIO) & (gain_j > site_cost(summed) + LEAST_CARRIER_COST)

    # Most of those are single noisy targets. Many samples show that, unless the factors blur their copy numbers.
    is_unblurred_j = prior_distance(summed, summed.coefficient_jp) < MAX_DISTANCE_RATIO * summed.coefficient_jp.shape[1]
    tested = np.flatnonzero(varies_j & is_unblurred_j & (n_j >= MIN_LATTICE_SAMPLES) & (summed.n_targets_j == 1))
    copies_js = summed.counts_js[tested] / mean_js[tested] * summed.ploidy_js[tested]
    varies_j[tested] = _lie_on_a_lattice(copies_js, summed.ploidy_js[tested], trains_js[tested])
    return varies_j


def _lie_on_a_lattice(copies_js: np.ndarray, ploidy_js: np.ndarray, trains_js: np.ndarray) -> np.ndarray:
    """Tell which rows' depths cluster at equal steps, more than normal noise with their variance would.

    The length of the mean of exp(i * frequency * depth) is near 1 if 2 pi / frequency is the step. For normal noise it
    is exp(-frequency^2 * variance / 2).
    """
    n_j = trains_js.sum(axis=1)
    change_js = (copies_js - ploidy_js) * trains_js
    variance_j = np.vecdot(change_js, change_js) / n_j - (change_js.sum(axis=1) / n_j) ** 2
    is_lattice_j = np.zeros(len(n_j), bool)
    for frequency in LATTICE_FREQUENCIES:
        angle_js = frequency * change_js
        length_j = np.hypot(np.vecdot(np.cos(angle_js), trains_js), np.vecdot(np.sin(angle_js), trains_js)) / n_j
        is_lattice_j |= (length_j - np.exp(-(frequency**2) * variance_j / 2)) * np.sqrt(n_j) > MIN_LATTICE_DEVIATE
    return is_lattice_j


def may_hide_a_cnv(summed: Summed, groups: Groups, regression: Regression) -> np.ndarray:
    """Tell which stretches would nearly pay for a CNV, if that took the place of what the factors do to a group."""
    return _loading_gain(summed, groups, regression) > site_cost(summed) + LEAST_FAMILY_COST


def _loading_gain(summed: Summed, groups: Groups, regression: Regression) -> np.ndarray:
    """Return the most that the loadings' log prior could rise, if some samples' shift were put down to a CNV.

    Those samples are a group, or all whom the factors move by more than half a loss, or half a gain.
    """
    loading_jk = summed.coefficient_jp[:, 1:]
    precision_jkk = summed.precision_jpp[:, 1:, 1:]
    moved_js = loading_jk @ regression.samples.factor_sk.T
    own = []
    for size in (LOSS_SHIFT, GAIN_SHIFT):
        is_moved_js = (moved_js / size > 0.5) * summed.trains_js
        direction_jk = is_moved_js @ groups.pull_sk
        absorbed_j = np.vecdot(direction_jk @ regression.samples.factor_sk.T, is_moved_js)
        own.append(direction_jk * (absorbed_j > MIN_ABSORBED_SHARE * is_moved_js.sum(axis=1))[:, None])
    shared_jkg = np.broadcast_to(groups.loading_kg, (len(loading_jk), *groups.loading_kg.shape))
    direction_jkg = np.concatenate([shared_jkg, np.stack(own, axis=2)], axis=2)

    weight_jkg = precision_jkk @ direction_jkg
    precision_jg = (weight_jkg * direction_jkg).sum(axis=1).clip(1e-9)
    shift_jg = np.vecmat(loading_jk, weight_jkg) / precision_jg
    # The factors may have taken up only part of the CNV.
    size_jg = np.where(shift_jg < 0, LOSS_SHIFT, GAIN_SHIFT)
    left_jg = np.where(np.abs(shift_jg) > np.abs(size_jg), 0, (shift_jg - size_jg) / 2)
    saved_j = ((shift_jg**2 - left_jg**2) * precision_jg).max(axis=1, initial=0)
    before_j = summed.degrees_j + prior_distance(summed, summed.coefficient_jp)
    after_j = np.maximum(before_j - saved_j, summed.degrees_j)
    return (summed.degrees_j + loading_jk.shape[1]) / 2 * np.log(before_j / after_j)
