"""Which groups of samples with shared zeros are kits, and which carry homozygous deletions."""

import numpy as np
import pytest

from covmodel.core.arrays import F32
from covmodel.survey.kits import Dropouts, find_kits, lacking_targets
from covmodel.survey.masks import TargetCounts

N_TARGETS = 600
N_SAMPLES = 60
THREE_LOCI = [20, 21, 200, 400]


def draw_counts(copies_ts, depth=300):
    """Return counts with a bias for each target, and a few stray reads where there is no copy."""
    rng = np.random.default_rng(0)
    mean_ts = depth * rng.lognormal(0, 0.2, (N_TARGETS, 1)) * np.maximum(copies_ts, 0.01) / 2
    return rng.poisson(mean_ts * rng.lognormal(0, 0.05, copies_ts.shape)).astype(np.int32)


def with_zeros(rows, samples):
    copies_ts = np.full((N_TARGETS, N_SAMPLES), 2.0)
    copies_ts[np.ix_(rows, samples)] = 0
    return copies_ts


def kits_in(counts_ts, bad_samples=()):
    """Return the members of each kit, among samples of equal depth."""
    good_s = ~np.isin(np.arange(N_SAMPLES), bad_samples)
    rows = np.arange(N_TARGETS)
    scale_s = good_s.astype(F32)
    dropouts = Dropouts.of(rows, rows // 20, counts_ts, scale_s, TargetCounts.of(counts_ts, scale_s), rows >= 0)
    kit_gs = find_kits(dropouts, good_s, lambda rows: np.where(counts_ts < 0, np.nan, counts_ts)[rows].astype(F32))
    return [list(np.flatnonzero(member_s)) for member_s in kit_gs]


def test_samples_that_lack_the_same_three_loci_are_a_kit():
    members = [3, 8, 30, 41, 55]
    assert kits_in(draw_counts(with_zeros(THREE_LOCI, members))) == [members]


@pytest.mark.parametrize(
    ("rows", "samples"),
    [
        pytest.param([], [], id="no zeros"),
        pytest.param([20, 21, 200], range(5), id="two loci"),
        pytest.param([20, 25, 30], range(5), id="loci that are close"),
        pytest.param(THREE_LOCI, [0, 1], id="two siblings"),
        pytest.param(range(0, 570, 30), [7], id="one sample with 19 deletions"),
        pytest.param(range(100, 200), range(9), id="a long deletion in nine samples"),
        pytest.param(range(100, 120), range(15), id="one locus in many samples"),
        pytest.param(range(100, 120), range(50), id="one locus in most samples"),
    ],
)
def test_zeros_that_deletions_explain_are_no_kit(rows, samples):
    assert kits_in(draw_counts(with_zeros(rows, samples))) == []


def test_one_sample_that_lacks_very_many_loci_is_a_kit():
    assert kits_in(draw_counts(with_zeros(range(0, 600, 30), [7]))) == [[7]]


def test_large_group_that_lacks_several_loci_side_by_side_is_a_kit_unless_others_are_heterozygotes():
    members = list(range(15))
    copies_ts = with_zeros(range(100, 160), members)
    assert kits_in(draw_counts(copies_ts)) == [members]
    copies_ts[100:160, 15:45] = 1
    assert kits_in(draw_counts(copies_ts)) == []


def test_deletion_is_no_kit_where_other_samples_break_its_pattern():
    copies_ts = with_zeros(range(100, 300), [7])
    copies_ts[range(103, 300, 4), range(10, 60)] = 0
    assert kits_in(draw_counts(copies_ts)) == []


def test_zeros_at_shallow_targets_mean_nothing():
    assert kits_in(draw_counts(with_zeros(THREE_LOCI, range(5)), depth=12)) == []


def test_masked_cells_and_bad_samples_are_no_dropouts():
    counts_ts = draw_counts(with_zeros(THREE_LOCI, range(7)))
    counts_ts[THREE_LOCI, 5] = -1
    assert kits_in(counts_ts, bad_samples=[6]) == [[0, 1, 2, 3, 4]]


def test_kits_come_in_the_order_of_the_targets_that_they_lack():
    more_loci = [50, 51, 52, 300, 500]
    counts_ts = draw_counts(np.minimum(with_zeros(THREE_LOCI, range(5)), with_zeros(more_loci, range(50, 56))))
    kits = kits_in(counts_ts)
    assert kits == [list(range(50, 56)), list(range(5))]

    member_gs = np.array([np.isin(np.arange(N_SAMPLES), members) for members in kits])
    lacking_tg = lacking_targets(counts_ts.astype(F32), member_gs)
    assert [list(np.flatnonzero(lacking_t)) for lacking_t in lacking_tg.T] == [more_loci, THREE_LOCI]
