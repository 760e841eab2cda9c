"""What is known to be true of the public cohorts."""

import numpy as np
import pandas as pd
import pytest

from covmodel import Workspace, cohort_from_frame, read_cohort
from tests.support.cohorts import SHARED, events, flags, needs_shared, passing

pytestmark = needs_shared


def table(cohort, name):
    """Read one of a cohort's files."""
    return pd.read_csv(SHARED / "data" / cohort / name, sep="\t", dtype={"contig": str})


def run(cohort, counts="counts.tsv.gz", targets=None):
    """Call a cohort at the defaults."""
    folder = SHARED / "data" / cohort
    targets_file = folder / targets if targets else None
    with read_cohort(folder / counts, targets=targets_file) as counted:
        return Workspace(counted).call()


def copies_at(result, contig, position):
    """Return each sample's copy number at an autosomal position, as the PASS calls give it."""
    calls = passing(result).query("contig == @contig and start <= @position <= end")
    return calls.set_index("sample")["cn"].reindex(result.samples["sample"], fill_value=2)


@pytest.mark.parametrize("prefix", ["", "calling_"])
def test_simulated_100(prefix):
    result = run("simulated-100", f"{prefix}counts.tsv.gz")
    sex = table("simulated-100", f"{prefix}samples.tsv")["sex"]
    truth = table("simulated-100", f"{prefix}copy_number.tsv.gz")
    wanted = truth.iloc[:, 4:].to_numpy()
    is_male = (sex == "XY").to_numpy()
    ploidy = np.full(wanted.shape, 2)
    ploidy[truth["contig"] == "X"] = np.where(is_male, 1, 2)
    ploidy[truth["contig"] == "Y"] = np.where(is_male, 1, 0)
    called = ploidy.copy()
    for sample, first, stop, cn in events(result):
        called[first:stop, sample] = cn
    right = called == wanted
    assert right.mean() >= 0.998
    assert right[wanted != ploidy].mean() >= 0.93
    assert right[called != ploidy].mean() >= 0.98
    assert list(result.samples["sex"]) == list(sex)
    assert 4 <= result.run["factors"] <= 6


def test_gstt1_in_exome_22():
    copies = copies_at(run("exome-22"), "22", 24_380_000)
    assert list(copies) == list(table("exome-22", "samples.tsv")["gstt1_from_depth"])


@pytest.mark.parametrize("targets", [None, "targets.tsv"])
def test_the_carriers_in_exome_90(targets):
    copies = copies_at(run("exome-90", targets=targets), "20", 1_600_050)
    assert copies[copies != 2].to_dict() == dict.fromkeys(table("exome-90", "common.tsv")["sample"], 1)


def test_snca_and_park2_in_amplicon_236():
    result = run("amplicon-236")
    reported = table("amplicon-236", "reported.tsv")
    gains = reported.query("gene == 'SNCA'")
    homozygous_losses = reported.query("gene == 'PARK2' and depth_ratio < 0.05")
    carriers = {*gains["sample"], *homozygous_losses["sample"]}
    assert {"S020", "S131", "S132", "S231", "S232", "S177", "S180"} <= carriers
    for event in gains.itertuples():
        assert copies_at(result, event.contig, event.start + 1)[event.sample] > 2, event
    for event in homozygous_losses.itertuples():
        assert copies_at(result, event.contig, event.start + 1)[event.sample] == 0, event


@pytest.mark.parametrize("targets", [None, "targets.tsv"])
def test_rhd_and_gstm1_in_exome_4(targets):
    result = run("exome-4", targets=targets)
    assert list(copies_at(result, "chr1", 25_620_000) == 0) == [True, False, False, False]
    assert list(copies_at(result, "chr1", 110_232_000) == 0) == [False, True, True, False]


def test_sexes_in_sex_169():
    assert list(run("sex-169").samples["sex"]) == list(table("sex-169", "samples.tsv")["sex"])


def test_sexes_and_biased_samples_in_panel_76():
    result = run("panel-76")
    sex = table("panel-76", "samples.tsv")["sex"].dropna()
    told = result.samples["sex"][sex.index]
    # The bias of a failed sample may leave its sex unknown, but never wrong.
    assert ((told == sex) | ((told == "unknown") & result.samples["failed"][sex.index])).all()
    assert {14: "noisy", 19: "noisy", 52: "fractional_ploidy"}.items() <= flags(result).items()


def test_empty_samples_in_chrx_107():
    result = run("chrx-107")
    empty = {"S070", "S089", "S094", "S095", "S096"}
    assert set(result.samples.query("status == 'empty'")["sample"]) == empty
    assert not empty & set(result.calls["sample"])


def is_among(event, others):
    """Tell whether another event of the same sample and copy number overlaps this one."""
    sample, first, stop, cn = event
    for other_sample, other_first, other_stop, other_cn in others:
        if other_sample == sample and other_cn == cn and first < other_stop and other_first < stop:
            return True
    return False


@pytest.mark.parametrize("cohort", ["exome-22", "amplicon-236"])
def test_extra_bad_samples_leave_the_others_calls(cohort):
    counts = table(cohort, "counts.tsv.gz")
    before = events(Workspace(cohort_from_frame(counts)).call())
    rng = np.random.default_rng(0)
    duplicate = counts.iloc[:, 10]
    empty = 0 * duplicate
    noisy = rng.poisson(duplicate * rng.lognormal(0, 0.8, len(duplicate)))
    for extra in (empty, noisy, duplicate):
        after = events(Workspace(cohort_from_frame(counts.copy().assign(extra=extra))).call())
        assert np.mean([is_among(event, after) for event in before]) >= 0.95
