"""Cheap estimates of what a stretch could gain from another explanation. Most cannot gain enough to be worth a fit."""

import numpy as np

from covmodel.core.arrays import F32, Array
from covmodel.core.device import array_module, to_host
from covmodel.core.rows import row_sums
from covmodel.fit.common.copy_priors import site_cost
from covmodel.fit.common.design import Design
from covmodel.fit.common.groups import MIN_ABSORBED_SHARE, Groups
from covmodel.fit.common.guesses import GAIN_SHIFT, LOSS_SHIFT
from covmodel.fit.common.likelihoods import cube_roots
from covmodel.fit.common.mixture import noise_cost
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


def screen(summed: Summed, groups: Groups, design: Design) -> tuple[np.ndarray, np.ndarray]:
    """Tell which stretches vary too much, and which may hide a CNV in their loadings.

    The first would pay for a common CNV, if that explained all their excess of noise. The second would nearly pay for
    a CNV, if that took the place of what the factors do to a group.
    """
    distance_j = design.prior_distance(summed.coefficient_jp, summed.precision_ji)
    profit_j = _loading_gain(summed, distance_j, groups, design) - site_cost(summed.n_targets_j)
    return _varies_too_much(summed, distance_j, profit_j, design), to_host(profit_j > LEAST_FAMILY_COST)


def _varies_too_much(summed: Summed, distance_j: Array, profit_j: Array, design: Design) -> np.ndarray:
    """Tell which stretches vary too much, given what their loadings could gain beyond the cost of a site."""
    xp = design.xp
    trains_js = summed.trains_js
    n_j = xp.maximum(row_sums(trains_js), 1)
    mean_js = design.mean_counts(summed.coefficient_jp, summed.exposure_js) * xp.maximum(summed.ploidy_js, 1) / 2
    variance_js = 1 / mean_js + summed.noise_j[:, None] * design.noise_s
    ratio_js = xp.maximum(summed.counts_js, 0) / mean_js
    square_js = 9 * (cube_roots(ratio_js) - 1) ** 2 / variance_js
    # A few rare events that the fit has found need no other explanation.
    is_carrier_js = (xp.abs(summed.copies_js - summed.ploidy_js) > MIN_CARRIER_COPIES) * trains_js
    are_few_j = row_sums(is_carrier_js) <= xp.minimum(MAX_RARE_CARRIERS, MAX_RARE_SHARE * n_j)
    square_js = xp.where((is_carrier_js > 0) & are_few_j[:, None], F32(1), square_js)
    variance_ratio_j = xp.maximum(row_sums(square_js * trains_js) / n_j, 1)
    excess_j = xp.log(variance_ratio_j)
    pays_j = n_j / 2 * excess_j + noise_cost(excess_j) + profit_j > LEAST_CARRIER_COST
    varies_j = (variance_ratio_j > MIN_VARIANCE_RATIO) & pays_j

    # Most of those are single noisy targets. Many samples show that, unless the factors blur their copy numbers.
    is_unblurred_j = distance_j < MAX_DISTANCE_RATIO * summed.coefficient_jp.shape[1]
    tested = xp.flatnonzero(varies_j & is_unblurred_j & (n_j >= MIN_LATTICE_SAMPLES) & (summed.n_targets_j == 1))
    if len(tested):
        varies_j[tested] = _lie_on_a_lattice((ratio_js[tested] - 1) * summed.ploidy_js[tested], trains_js[tested])
    return to_host(varies_j)


def _lie_on_a_lattice(change_js: Array, trains_js: Array) -> Array:
    """Tell which rows' changes of depth cluster at equal steps, more than normal noise with their variance would.

    The length of the mean of exp(i * frequency * depth) is near 1 if 2 pi / frequency is the step. For normal noise it
    is exp(-frequency^2 * variance / 2).
    """
    xp = array_module(change_js)
    n_j = row_sums(trains_js)
    change_js = change_js * trains_js
    variance_j = row_sums(change_js**2) / n_j - (row_sums(change_js) / n_j) ** 2
    is_lattice_j = xp.zeros(len(n_j), bool)
    for frequency in LATTICE_FREQUENCIES:
        angle_js = change_js * frequency
        length_j = xp.hypot(row_sums(xp.cos(angle_js) * trains_js), row_sums(xp.sin(angle_js) * trains_js)) / n_j
        is_lattice_j |= (length_j - xp.exp(variance_j * -(frequency**2) / 2)) * xp.sqrt(n_j) > MIN_LATTICE_DEVIATE
    return is_lattice_j


def _loading_gain(summed: Summed, distance_j: Array, groups: Groups, design: Design) -> Array:
    """Return the most that the loadings' log prior could rise, if some samples' shift were put down to a CNV.

    Those samples are a group, or all whom the factors move by more than half a loss, or half a gain.
    """
    xp = design.xp
    loading_jk = summed.coefficient_jp[:, 1:]
    factor_sk = design.design_sp[:, 1:]
    axis_ki = design.axis_pi[1:]
    pull_ji = loading_jk @ axis_ki * summed.precision_ji
    direction_ig = axis_ki.T @ xp.asarray(groups.loading_kg, F32)
    pulls = [direction_ig.T @ pull_ji.T]
    precisions = [direction_ig.T**2 @ summed.precision_ji.T]

    moved_js = loading_jk @ factor_sk.T
    pull_sk = xp.asarray(groups.pull_sk)
    for size in (LOSS_SHIFT, GAIN_SHIFT):
        is_moved_js = (moved_js / size > 0.5) * summed.trains_js
        direction_jk = is_moved_js @ pull_sk
        is_absorbed_j = row_sums((direction_jk @ factor_sk.T - MIN_ABSORBED_SHARE) * is_moved_js) > 0
        direction_ji = direction_jk @ axis_ki * is_absorbed_j[:, None]
        pulls.append((direction_ji * pull_ji).sum(axis=1)[None])
        precisions.append((direction_ji**2 * summed.precision_ji).sum(axis=1)[None])

    precision_gj = xp.maximum(xp.concatenate(precisions), 1e-9)
    shift_gj = xp.concatenate(pulls) / precision_gj
    # The factors may have taken up only part of the CNV.
    left_gj = xp.maximum(xp.where(shift_gj < 0, shift_gj - LOSS_SHIFT, GAIN_SHIFT - shift_gj), 0) / 2
    saved_j = xp.maximum(((shift_gj**2 - left_gj**2) * precision_gj).max(axis=0), 0)
    before_j = summed.degrees_j + distance_j
    after_j = xp.maximum(before_j - saved_j, summed.degrees_j)
    return (summed.degrees_j + loading_jk.shape[1]) / 2 * xp.log(before_j / after_j)
