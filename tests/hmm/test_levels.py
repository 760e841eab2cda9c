"""The chain of free levels against a dense Viterbi, and the joining of its stretches."""

import numpy as np
import pytest

from covmodel.core.arrays import F32
from covmodel.hmm import levels
from covmodel.hmm.levels import LEVELS, Stretch, Stretches, find_stretches, gap_savings, join_stretches


def dense_path(ratio_n, weight_n, leak_n, saving_n):
    """Return the levels of one chain's cheapest path, from full matrices of costs."""
    level_j = LEVELS.astype(np.float64)
    entry_j = levels.SWITCH_COST + levels.MOSAIC_COST * (level_j % 0.5 != 0)
    cost_j = np.where(level_j == 1, 0, np.inf)
    origins = []
    for ratio, weight, leak, saving in zip(ratio_n, weight_n, leak_n, np.r_[0, saving_n[1:]], strict=True):
        move_jj = np.tile(entry_j - saving, (len(level_j), 1))
        np.fill_diagonal(move_jj, np.minimum(saving / 2 * (level_j != 1), entry_j - saving))
        mean_j = leak + (1 - leak) * level_j
        middle_j = ((2 * mean_j + ratio) / 3).clip(0.02)
        variance_j = levels.level_variance(middle_j) / weight + levels.RESPONSE_VARIANCE * (level_j - 1) ** 2
        total_jj = cost_j[:, None] + move_jj
        origins.append(total_jj.argmin(axis=0))
        cost_j = total_jj.min(axis=0) + np.minimum((ratio - mean_j) ** 2 / (2 * variance_j), levels.MAX_STEP_COST)
    path = [cost_j.argmin()]
    for origin_j in origins[:0:-1]:
        path.append(origin_j[path[-1]])
    return level_j[path[::-1]]


@pytest.mark.parametrize("seed", range(3))
def test_stretches_are_those_of_a_dense_viterbi(seed):
    rng = np.random.default_rng(seed)
    level_n = np.repeat(rng.choice([1, 1, 0, 0.5, 0.75, 1.25, 2], 20), 15)
    leak_n = np.repeat(rng.choice([0, 0, 0.3], 30), 10).astype(F32)
    weight_n = rng.uniform(30, 300, 300)
    ratio_n = (leak_n + (1 - leak_n) * level_n) * rng.lognormal(0, weight_n**-0.5)
    saving_n = gap_savings(rng.lognormal(9, 2, 300))

    found = find_stretches(ratio_n, weight_n, leak_n, saving_n, np.arange(300) % 100 == 0)

    chains = [slice(first, first + 100) for first in (0, 100, 200)]
    path_n = np.concatenate([dense_path(ratio_n[own], weight_n[own], leak_n[own], saving_n[own]) for own in chains])
    assert list(found.first) == sorted({0, 100, 200, *(np.flatnonzero(np.diff(path_n)) + 1)})
    assert list(found.is_shifted) == list(path_n[found.first] != 1)
    is_long = found.stop - found.first >= 10
    np.testing.assert_allclose(found.ratio[is_long], path_n[found.first][is_long], atol=0.1)


def join(*stretches, gap_share=0.25, wide_gap=None):
    """Return the extents that stretches are joined into. Each is given as its first step, its stop and its ratio."""
    rows = [Stretch(chain=0, first=a, stop=b, is_shifted=True, ratio=ratio, weight=b - a) for a, b, ratio in stretches]
    saving_n = gap_savings(10_000_000 * (np.arange(300) == wide_gap))
    joined = join_stretches(Stretches.of(rows), np.arange(301), saving_n, np.full(len(rows), gap_share))
    return list(zip(joined.first, joined.stop, strict=True))


def test_gap_may_be_a_share_of_both_sides():
    assert join((0, 50, 0.5), (52, 102, 0.5), gap_share=0.02) == [(0, 102)]
    assert join((0, 50, 0.5), (53, 103, 0.5), gap_share=0.02) == [(0, 50), (53, 103)]


def test_one_join_allows_the_next():
    assert join((0, 20, 0.8), (30, 40, 0.8), (41, 90, 0.8)) == [(0, 90)]


def test_event_within_a_joined_one_is_kept():
    assert join((0, 40, 1.3), (40, 44, 0), (44, 90, 1.3)) == [(0, 90), (40, 44)]


def test_other_copy_numbers_stay_apart():
    assert len(join((0, 20, 0), (20, 40, 0.5), (60, 80, 1.5), (80, 100, 2))) == 4


def test_levels_must_be_closer_across_a_wide_gap():
    assert join((0, 20, 0.5), (20, 30, 0.68)) == [(0, 30)]
    assert join((0, 20, 0.5), (20, 30, 0.68), wide_gap=20) == [(0, 20), (20, 30)]
