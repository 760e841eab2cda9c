"""The search of a sample's windows, on simulated counts."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from covmodel.core.arrays import F32
from covmodel.genome.regions import FIRST_AUTOSOME, Coordinates
from covmodel.hmm.broad import Givens, search_windows
from covmodel.hmm.windows import Windows, WindowSums, assign_windows
from tests.support.chains import even_evidence
from tests.support.cohorts import layout

# Three chromosomes have 100 windows of 8 targets each. The last has only 6.
SIZES = {"1": 800, "2": 800, "3": 800, "4": 48}
REGION_T = FIRST_AUTOSOME + np.repeat(np.arange(4), list(SIZES.values()))
WINDOW_T = assign_windows(REGION_T, 8)
N_REGIONS = FIRST_AUTOSOME + 4
N_SAMPLES = 3
EXPECTED = 400
DISPERSION = 0.005


@pytest.fixture
def copies_ts():
    return np.full((len(REGION_T), N_SAMPLES), 2.0)


@pytest.fixture
def ploidy_rs():
    return np.full((N_REGIONS, N_SAMPLES), 2, np.int8)


def sums_of(copies_ts, ploidy_rs, rows=slice(None), loading_t=0):
    """Return the window sums of some rows, with a depth and one factor. The same copies always give the same counts."""
    rng = np.random.default_rng(0)
    counts_ts = rng.poisson(EXPECTED * copies_ts / 2 * rng.gamma(1 / DISPERSION, DISPERSION, copies_ts.shape))
    evidence = even_evidence(counts_ts[rows], EXPECTED, DISPERSION)
    counted_t = np.ones(len(REGION_T), bool)
    design_tu = np.c_[counted_t, counted_t * loading_t].astype(F32)
    return WindowSums.of(evidence, ploidy_rs, REGION_T[rows], WINDOW_T[rows], counted_t[rows], design_tu[rows])


def search(copies_ts, ploidy_rs, rows=slice(None), is_whole=True, loading_t=0):
    # The short chromosome has a locus for each window.
    targets = pd.concat([layout(SIZES)[:2400], layout({"4": 60}).query("index % 10 < 8")])
    givens = Givens(
        windows=Windows.of(WINDOW_T, REGION_T, Coordinates(targets)),
        whole_r=np.full(N_REGIONS, is_whole),
        ploidy_rs=ploidy_rs,
        n_trusted_s=np.full(N_SAMPLES, 2),
    )
    return search_windows(sums_of(copies_ts, ploidy_rs, rows, loading_t), np.arange(N_SAMPLES), givens)


def places(events):
    return list(zip(events.sample, events.first, events.stop, strict=True))


def test_windows_never_cross_a_region():
    assert list(assign_windows(np.repeat([4, 7], [10, 3]), 8)) == [0] * 8 + [1] * 2 + [2] * 3


def test_sums_of_blocks_merge_within_a_window(copies_ts, ploidy_rs):
    whole = sums_of(copies_ts, ploidy_rs)
    parts = [sums_of(copies_ts, ploidy_rs, rows) for rows in (slice(0, 13), slice(13, None))]

    merged = WindowSums.merge(parts)

    assert list(merged.window_w) == list(whole.window_w)
    assert_allclose(merged.sums_w2s, whole.sums_w2s, rtol=1e-5)
    assert_allclose(merged.design_wu, whole.design_wu)


def test_samples_at_their_ploidy_have_no_event(copies_ts, ploidy_rs):
    copies_ts[800:1600, 0] = 1
    ploidy_rs[FIRST_AUTOSOME + 1, 0] = 1
    found = search(copies_ts, ploidy_rs)
    assert places(found.broad) == places(found.shifts.places) == []
    assert not found.log_depth_s.any()


@pytest.mark.parametrize("copies", [1, 3, 4])
@pytest.mark.parametrize(("first", "stop"), [(800, 1600), (2400, 2448)])
def test_aneuploidy_has_a_whole_copy_number_however_short_its_chromosome(copies_ts, ploidy_rs, first, stop, copies):
    copies_ts[first:stop, 1] = copies

    events = search(copies_ts, ploidy_rs).broad

    assert places(events) == [(1, first, stop)]
    assert events.copies[0] == copies
    assert events.ratio[0] == pytest.approx(copies / 2, rel=0.05)
    assert not events.is_mosaic[0]


def test_aneuploidy_takes_in_the_windows_that_were_not_searched(copies_ts, ploidy_rs):
    copies_ts[:800, 2] = 3
    assert places(search(copies_ts, ploidy_rs, rows=slice(200, None)).broad) == [(2, 0, 800)]


def test_focal_deletion_neither_cuts_a_mosaic_nor_shifts_it(copies_ts, ploidy_rs):
    copies_ts[:800, 0] = 2.5
    copies_ts[320:336, 0] = 0

    events = search(copies_ts, ploidy_rs).broad

    assert places(events) == [(0, 0, 800)]
    assert events.copies[0] == pytest.approx(2.5, abs=0.03)


@pytest.mark.parametrize(
    ("first", "stop", "copies"),
    [
        pytest.param(200, 520, 1.5, id="a mosaic loss"),
        pytest.param(200, 520, 2.4, id="a mosaic gain"),
        pytest.param(200, 520, 3, id="a whole copy number"),
        pytest.param(24, 800, 1, id="a long arm"),
        pytest.param(0, 800, 0, id="no copy of a chromosome"),
    ],
)
def test_what_is_a_shift_and_not_a_ploidy(copies_ts, ploidy_rs, first, stop, copies):
    copies_ts[first:stop, 0] = copies

    found = search(copies_ts, ploidy_rs)

    assert places(found.broad) == []
    assert places(found.shifts.places) == [(0, first, stop)]
    assert 2 * found.shifts.ratio[0] == pytest.approx(copies, abs=0.03)
    assert found.shifts.is_fractional[0] == (copies % 1 != 0)


def test_region_that_does_not_stand_for_a_chromosome_has_no_aneuploidy(copies_ts, ploidy_rs):
    copies_ts[:800, 0] = 3
    assert places(search(copies_ts, ploidy_rs, is_whole=False).broad) == []


def test_waves_are_not_shifts(copies_ts, ploidy_rs):
    copies_ts[:, 0] += 0.5 * np.sin(2 * np.pi * np.arange(len(REGION_T)) / (24 * 8))
    found = search(copies_ts, ploidy_rs)
    assert places(found.broad) == places(found.shifts.places) == []


def test_what_a_factor_explains_is_no_shift(copies_ts, ploidy_rs):
    loading_t = 0.3 * np.isin(np.arange(len(REGION_T)) // 80, [2, 13, 25])
    copies_ts[:, 0] *= np.exp(loading_t)
    assert len(places(search(copies_ts, ploidy_rs).shifts.places)) == 3
    assert places(search(copies_ts, ploidy_rs, loading_t=loading_t).shifts.places) == []


def test_depth_is_that_which_needs_the_fewest_events(copies_ts, ploidy_rs):
    copies_ts[:800, 0] = 1
    copies_ts[:, 0] *= 1.4

    found = search(copies_ts, ploidy_rs)

    assert_allclose(found.log_depth_s, [np.log(1.4), 0, 0], atol=0.02)
    assert not found.is_unclear_s.any()
    assert places(found.broad) == [(0, 0, 800)]
