"""The search for aneuploidies and mosaics, on simulated counts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from covmodel.core.arrays import changes, stretches
from covmodel.hmm.broad import Windows, WindowSums, assign_windows, find_broad_events
from tests.support.chains import even_evidence

# Regions 0 and 1 have 100 windows of 8 targets each. Region 2 has only 3.
REGION_T = np.repeat([0, 1, 2], [800, 800, 24])
WINDOW_T = assign_windows(REGION_T)
N_SAMPLES = 3
EXPECTED = 400
DISPERSION = 0.005


@pytest.fixture
def copies_ts():
    return np.full((len(REGION_T), N_SAMPLES), 2.0)


@pytest.fixture
def ploidy_rs():
    return np.full((3, N_SAMPLES), 2, np.int8)


def sums_of(copies_ts, ploidy_rs, rows=slice(None)):
    """Return the window sums of some rows. The same copies always give the same counts."""
    rng = np.random.default_rng(0)
    counts_ts = rng.poisson(EXPECTED * copies_ts / 2 * rng.gamma(1 / DISPERSION, DISPERSION, copies_ts.shape))
    evidence = even_evidence(counts_ts[rows], EXPECTED, DISPERSION)
    counted_t = np.ones(len(REGION_T), bool)
    return WindowSums.of(evidence, ploidy_rs, REGION_T[rows], WINDOW_T[rows], counted_t[rows])


def search(copies_ts, ploidy_rs, rows=slice(None), whole_r=(True, True, True)):
    first_w, stop_w = stretches(changes(WINDOW_T))
    windows = Windows(first_w=first_w, stop_w=stop_w, region_w=REGION_T[first_w])
    sums = sums_of(copies_ts, ploidy_rs, rows)
    return find_broad_events(sums, np.arange(N_SAMPLES), windows, ploidy_rs, np.array(whole_r))


def places(events):
    return list(zip(events.sample, events.first, events.stop, strict=True))


def test_windows_never_cross_a_region():
    assert list(assign_windows(np.repeat([4, 7], [10, 3]))) == [0] * 8 + [1] * 2 + [2] * 3


def test_sums_of_blocks_merge_within_a_window(copies_ts, ploidy_rs):
    whole = sums_of(copies_ts, ploidy_rs)
    parts = [sums_of(copies_ts, ploidy_rs, rows) for rows in (slice(0, 13), slice(13, None))]

    merged = WindowSums.merge(parts)

    assert list(merged.window_w) == list(whole.window_w)
    assert_allclose(merged.sums_w2s, whole.sums_w2s, rtol=1e-5)


def test_samples_at_their_ploidy_have_no_event(copies_ts, ploidy_rs):
    copies_ts[800:1600, 0] = 1
    ploidy_rs[1, 0] = 1
    assert places(search(copies_ts, ploidy_rs)) == []


@pytest.mark.parametrize("copies", [1, 3, 4])
@pytest.mark.parametrize(("first", "stop"), [(800, 1600), (1600, 1624)])
def test_aneuploidy_has_a_whole_copy_number_however_short_its_chromosome(copies_ts, ploidy_rs, first, stop, copies):
    copies_ts[first:stop, 1] = copies

    events = search(copies_ts, ploidy_rs)

    assert places(events) == [(1, first, stop)]
    assert events.copies[0] == copies
    assert events.ratio[0] == pytest.approx(copies / 2, rel=0.05)
    assert not events.is_mosaic[0]


def test_aneuploidy_takes_in_the_windows_that_were_not_searched(copies_ts, ploidy_rs):
    copies_ts[:800, 2] = 3
    assert places(search(copies_ts, ploidy_rs, rows=slice(200, 1000))) == [(2, 0, 800)]


@pytest.mark.parametrize("copies", [1.5, 2.4])
def test_mosaic_has_its_own_ends_and_copy_number(copies_ts, ploidy_rs, copies):
    copies_ts[200:520, 0] = copies

    events = search(copies_ts, ploidy_rs)

    assert places(events) == [(0, 200, 520)]
    assert events.copies[0] == pytest.approx(copies, abs=0.03)
    assert events.is_mosaic[0]


def test_focal_deletion_neither_cuts_a_mosaic_nor_shifts_it(copies_ts, ploidy_rs):
    copies_ts[200:520, 0] = 2.5
    copies_ts[320:336, 0] = 0

    events = search(copies_ts, ploidy_rs)

    assert places(events) == [(0, 200, 520)]
    assert events.copies[0] == pytest.approx(2.5, abs=0.03)


@pytest.mark.parametrize(
    ("rows", "copies"),
    [
        pytest.param(slice(200, 520), 3, id="a whole copy number in part of a chromosome"),
        pytest.param(slice(0, 800), 0, id="no copy of a chromosome"),
        pytest.param(slice(0, 4 * 8), 1.5, id="a mosaic of four windows"),
    ],
)
def test_what_is_left_to_the_hmm(copies_ts, ploidy_rs, rows, copies):
    copies_ts[rows, 0] = copies
    assert places(search(copies_ts, ploidy_rs)) == []


def test_region_that_does_not_stand_for_a_chromosome_has_no_aneuploidy(copies_ts, ploidy_rs):
    copies_ts[:800, 0] = 3
    assert places(search(copies_ts, ploidy_rs, whole_r=(False, True, True))) == []


def test_waves_are_not_mosaics(copies_ts, ploidy_rs):
    copies_ts[:, 0] += 0.5 * np.sin(2 * np.pi * np.arange(len(REGION_T)) / (24 * 8))
    assert places(search(copies_ts, ploidy_rs)) == []
