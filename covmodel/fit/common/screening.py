"""Cheap estimates of what a stretch could gain from another explanation. Most cannot gain enough to be worth a fit."""

import numpy as np

from covmodel.em.targets import Regression
from covmodel.fit.common.copy_priors import site_cost
from covmodel.fit.common.extents import GAIN_SHIFT, LOSS_SHIFT
from covmodel.fit.common.groups import Groups
from covmodel.fit.common.mixture import mean_counts, noise_cost, prior_distance
from covmodel.fit.common.summing import Summed

# These are tuned for speed. The first two are in nats, beyond the cost of a site.
LEAST_CARRIER_COST = 4.0
LEAST_FAMILY_COST = -3.0  # a family need not win, since a sample is not called normal if it comes close
MIN_VARIANCE_RATIO = 1.8


def varies_too_much(summed: Summed, groups: Groups, regression: Regression) -> np.ndarray:
    """Tell which stretches would pay for a common CNV, if that explained all their excess of noise."""
    trains_js = summed.trains_js
    n_j = trains_js.sum(axis=1).clip(1)
    mean_js = mean_counts(summed, summed.coefficient_jp, regression) * summed.ploidy_js.clip(1) / 2
    variance_js = 1 / mean_js + summed.noise_j[:, None] * regression.samples.noise_s
    square_js = 9 * (np.cbrt(summed.counts_js.clip(0) / mean_js) - 1) ** 2 / variance_js
    variance_ratio_j = ((square_js * trains_js).sum(axis=1) / n_j).clip(1)
    excess_j = np.log(variance_ratio_j)
    gain_j = n_j / 2 * excess_j + noise_cost(excess_j) + _loading_gain(summed, groups)
    return (variance_ratio_j > MIN_VARIANCE_RATIO) & (gain_j > site_cost(summed) + LEAST_CARRIER_COST)


def may_hide_a_cnv(summed: Summed, groups: Groups) -> np.ndarray:
    """Tell which stretches would nearly pay for a CNV, if that took the place of what the factors do to a group."""
    return _loading_gain(summed, groups) > site_cost(summed) + LEAST_FAMILY_COST


def _loading_gain(summed: Summed, groups: Groups) -> np.ndarray:
    """Return the most that the loadings' log prior could rise, if one group's shift were put down to a CNV."""
    weight_jkg, variance_jg = groups.shifts(summed.precision_jpp[:, 1:, 1:])
    shift_jg = np.vecmat(summed.coefficient_jp[:, 1:], weight_jkg)
    # The factors may have taken up only part of the CNV.
    size_jg = np.where(shift_jg < 0, LOSS_SHIFT, GAIN_SHIFT)
    left_jg = np.where(np.abs(shift_jg) > np.abs(size_jg), 0, (shift_jg - size_jg) / 2)
    saved_j = ((shift_jg**2 - left_jg**2) / variance_jg).max(axis=1, initial=0)
    before_j = summed.degrees_j + prior_distance(summed, summed.coefficient_jp)
    after_j = np.maximum(before_j - saved_j, summed.degrees_j)
    return (summed.degrees_j + len(groups.loading_kg)) / 2 * np.log(before_j / after_j)
