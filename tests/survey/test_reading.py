"""A survey's findings do not depend on how it reads: in which pieces and groups, from which rows, on which device."""

import numpy as np
import pytest

from covmodel import cohort_from_array
from covmodel.blocks.block import spread_stretches
from covmodel.blocks.pool import Pool
from covmodel.core.arrays import F32
from covmodel.survey import cohort_reference, missing_reads, reader, subject
from covmodel.survey.masks import TargetCounts
from covmodel.survey.samples import Totals
from covmodel.survey.survey import survey_cohort
from tests.support.cohorts import Truth
from tests.support.strict_cupy import pretend_gpu

CONTIGS = {"1": 400, "2": 400, "3": 100, "X": 120, "Y": 20}
KIT = [3, 8, 11, 14, 17, 20, 23]
CUT_SHORT = 5


def survey_of(counts_ts, truth, threads=1, device="cpu"):
    with cohort_from_array(counts_ts, truth.targets, truth.names) as cohort:
        return survey_cohort(cohort, Pool(None, threads), 64, genome=None, model=None, device=device)


def findings(survey):
    masks = survey.masks
    of_samples = (masks.empty_s, masks.good_s, masks.kit_gs, masks.ploidy_rs, survey.sex.karyotype_s, survey.twin_s)
    others = (survey.status_t, survey.level_t, survey.lacking_tg, survey.mean_count_s, survey.fingerprint_s)
    return [values.tolist() for values in (*of_samples, survey.missing_reads_s, *others)]


@pytest.fixture(scope="module")
def faulty():
    """Return the counts of a cohort with a kit and a sample that lacks a chromosome, its truth, and its survey."""
    truth = Truth(CONTIGS)
    truth.copies[np.ix_([20, 21, 200, 500], KIT)] = 0
    truth.copies[800:900, CUT_SHORT] = 0
    counts_ts = truth.counts()
    survey = survey_of(counts_ts, truth)
    assert np.flatnonzero(survey.missing_reads_s).tolist() == [CUT_SHORT]
    assert [np.flatnonzero(member_s).tolist() for member_s in survey.masks.kit_gs] == [KIT]
    return counts_ts, truth, survey


@pytest.fixture
def few_depth_rows(monkeypatch):
    for module in (subject, cohort_reference):
        monkeypatch.setattr(module, "DEPTH_TARGETS", 256)
    monkeypatch.setattr(reader, "MAX_KEPT_CELLS", 20_000)


def test_sums_of_samples_and_targets_are_those_of_numpy():
    rng = np.random.default_rng(0)
    counts_ts = rng.integers(-1, 4, (600, 19), np.int32) * rng.choice([1, 2**29], (600, 1)).astype(np.int32)
    known_ts = np.ma.masked_less(counts_ts.astype(np.int64), 0)
    nuclear_t = rng.random(600) < 0.9
    totals = Totals.of(np.arange(600), counts_ts, nuclear_t)
    np.testing.assert_allclose(totals.mean_s, known_ts[nuclear_t].mean(axis=0))
    assert totals.largest_s.tolist() == known_ts[nuclear_t].max(axis=0).tolist()

    scale_s = (rng.random(19) * (np.arange(19) != 4)).astype(F32)
    summary = TargetCounts.of(counts_ts, scale_s)
    good_ts = known_ts[:, scale_s > 0]
    assert summary.n_cells_t.tolist() == good_ts.count(axis=1).tolist()
    assert summary.total_t.tolist() == good_ts.sum(axis=1).tolist()
    np.testing.assert_allclose(summary.highest_t, (good_ts * scale_s[scale_s > 0]).max(axis=1), rtol=1e-6)
    np.testing.assert_allclose(summary.lowest_t, (good_ts * scale_s[scale_s > 0]).min(axis=1), rtol=1e-6)


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_small_pieces_with_nothing_kept_give_the_same_bits(faulty, monkeypatch, device):
    counts_ts, truth, whole = faulty
    if device == "gpu":
        pretend_gpu(monkeypatch, 2**30)
    monkeypatch.setattr(reader, "PIECE_CELLS", 17 * counts_ts.shape[1])
    monkeypatch.setattr(reader, "MAX_KEPT_CELLS", 0)
    survey = survey_of(counts_ts, truth, threads=3, device=device)
    assert findings(survey) == findings(whole)
    assert survey.masks.log_depth_s.tolist() == whole.masks.log_depth_s.tolist()


def test_groups_of_samples_find_what_the_whole_cohort_does(faulty, monkeypatch):
    counts_ts, truth, whole = faulty
    monkeypatch.setattr(subject, "GROUP_SAMPLES", counts_ts.shape[1] * 2 // 3)
    survey = survey_of(counts_ts, truth)
    assert findings(survey) == findings(whole)
    np.testing.assert_allclose(survey.masks.log_depth_s, whole.masks.log_depth_s, atol=0.03)


@pytest.mark.usefixtures("few_depth_rows")
def test_spread_rows_find_what_all_rows_do(faulty, monkeypatch):
    counts_ts, truth, whole = faulty
    monkeypatch.setattr(missing_reads, "READ_TARGETS", 200)
    assert findings(survey_of(counts_ts, truth)) == findings(whole)


def test_missing_reads_are_found_where_few_targets_are_usable(faulty, monkeypatch):
    counts_ts, truth, _ = faulty
    monkeypatch.setattr(missing_reads, "READ_TARGETS", 200)
    counts_ts = counts_ts.copy()
    counts_ts[800:900:2] = 0  # these are the likely rows
    assert np.flatnonzero(survey_of(counts_ts, truth).missing_reads_s).tolist() == [CUT_SHORT]


@pytest.mark.usefixtures("few_depth_rows")
def test_no_sample_is_empty_or_a_copy_for_the_rows_of_the_depths_alone():
    truth = Truth(CONTIGS)
    counts_ts = truth.counts()
    counts_ts[:, 1] = counts_ts[:, 0]
    counts_ts[200, 1] += 1
    counts_ts[:, 3] = counts_ts[:, 2]
    counts_ts = counts_ts.astype(float)
    counts_ts[spread_stretches(900, 256), 4] = np.nan
    survey = survey_of(counts_ts, truth)
    assert survey.twin_s[:5].tolist() == [0, 1, 2, 2, 4]
    assert not survey.masks.empty_s.any()
