"""The guesses at a shared CNV's ends."""

import numpy as np

from covmodel.core.arrays import F32
from covmodel.fit.common.guesses import LOSS_SHIFT, stretches_moved_by_factors, stretches_with_same_carriers
from covmodel.fit.common.summing import Stretches


def pairs(found):
    found = Stretches.distinct([found])
    return list(zip(found.first_j.tolist(), found.stop_j.tolist(), strict=True))


def test_seeds_grow_over_the_same_carriers_and_silent_targets_but_not_over_a_break():
    ratio_ts = np.random.default_rng(0).normal(1, 0.03, (20, 40)).astype(F32)
    weight_ts = np.full(ratio_ts.shape, 1000, F32)
    ratio_ts[2:12, :10] /= 2
    ratio_ts[12:14, 20:30] /= 2
    ratio_ts[4] = 1
    weight_ts[4] = 1
    linked_t = ~np.isin(np.arange(20), [0, 9])
    seed_t = np.isin(np.arange(20), [3, 6, 10, 13])
    assert pairs(stretches_with_same_carriers(ratio_ts, weight_ts, seed_t, linked_t)) == [(2, 9), (9, 12), (12, 14)]
    assert pairs(stretches_with_same_carriers(ratio_ts, weight_ts, seed_t & False, linked_t)) == []


def test_both_sides_of_the_best_moved_stretch_are_searched_again():
    shift_tg = np.zeros((40, 2))
    shift_tg[[2, 3, 15, 16, 17, 18, 30, 31], 1] = LOSS_SHIFT
    seed_t = np.ones(40, bool)
    linked_t = np.arange(40) > 0
    assert pairs(stretches_moved_by_factors(shift_tg, np.full(2, 0.02), seed_t, linked_t)) == [
        (2, 4),
        (15, 19),
        (30, 32),
    ]
    assert pairs(stretches_moved_by_factors(shift_tg[:, :0], np.zeros(0), ~seed_t, linked_t)) == []
