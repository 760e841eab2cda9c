"""Which calls form a site, and whose extent the site takes."""

import numpy as np
import pytest

from covmodel.calls.grouping import NO_SITE, group_calls


def site_extents(extents, *, gains=(), filtered=()):
    """Return the extent of each call's site, or None. Calls are PASS deletions, but for the listed positions."""
    first, stop = np.array(extents).T
    index = np.arange(len(extents))
    site, founder = group_calls(first, stop, ~np.isin(index, gains), ~np.isin(index, filtered))
    return [None if number == NO_SITE else extents[founder[number]] for number in site]


def test_commonest_extent_stands_for_the_site():
    assert site_extents([(9, 22), (10, 20), (10, 20), (12, 20)]) == [(10, 20)] * 4


def test_longest_extent_wins_a_tie():
    assert site_extents([(10, 20), (9, 22)]) == [(9, 22)] * 2


@pytest.mark.parametrize("other", [(15, 25), (10, 15), (0, 20), (10, 30)])
def test_half_of_each_is_enough(other):
    assert site_extents([(10, 20), (10, 20), other]) == [(10, 20)] * 3


@pytest.mark.parametrize("other", [(16, 26), (10, 14), (10, 31), (20, 30)])
def test_less_than_half_of_either_is_another_site(other):
    assert site_extents([(10, 20), (10, 20), other]) == [(10, 20), (10, 20), other]


def test_losses_and_gains_have_their_own_sites():
    assert site_extents([(10, 20), (11, 20)], gains=[1]) == [(10, 20), (11, 20)]


def test_filtered_calls_join_a_site_but_found_none():
    extents = [(10, 20), (11, 20), (11, 20), (50, 60)]
    assert site_extents(extents, filtered=[1, 2, 3]) == [(10, 20), (10, 20), (10, 20), None]


def test_no_calls_give_no_sites():
    no_rows = np.zeros(0, np.int32)
    site, founder = group_calls(no_rows, no_rows, np.zeros(0, bool), np.zeros(0, bool))
    assert len(site) == len(founder) == 0


@pytest.mark.parametrize("seed", range(3))
def test_random_calls_match_their_sites_in_any_order(seed):
    rng = np.random.default_rng(seed)
    first = rng.integers(0, 100, 400)
    stop = first + rng.integers(1, 15, 400)
    is_loss = rng.random(400) < 0.5
    passes = rng.random(400) < 0.6
    site, founder = group_calls(first, stop, is_loss, passes)

    shared = np.minimum(stop[:, None], stop[founder]) - np.maximum(first[:, None], first[founder])
    longer = np.maximum((stop - first)[:, None], (stop - first)[founder])
    matches_ij = (2 * shared >= longer) & (is_loss[:, None] == is_loss[founder])
    has_site = site != NO_SITE
    assert has_site[passes].all()
    assert (has_site == matches_ij.any(axis=1)).all()
    assert matches_ij[has_site, site[has_site]].all()
    assert (matches_ij[founder] == np.eye(len(founder))).all()
    assert (np.diff(first[founder]) >= 0).all()

    order = rng.permutation(400)
    shuffled_site, _ = group_calls(first[order], stop[order], is_loss[order], passes[order])
    assert (shuffled_site == site[order]).all()
