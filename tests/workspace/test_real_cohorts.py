"""What is known to be true of the public cohorts."""

import numpy as np
import pandas as pd
import pytest

from covmodel import Workspace, cohort_from_frame, read_cohort
from tests.support.cohorts import SHARED, events, flags, needs_shared, passing

pytestmark = needs_shared


def table(cohort, name):
    return pd.read_csv(SHARED / "data" / cohort / name, sep="\t", dtype={"contig": str})


def run(cohort, counts="counts.tsv.gz", targets=None):
    folder = SHARED / "data" / cohort
    with read_cohort(folder / counts, targets=targets and folder / targets) as counted:
        return Workspace(counted).call()


def copies_at(result, contig, position):
    """By sample, as the PASS calls give it."""
    calls = passing(result).query("contig == @contig and start <= @position <= end")
    return calls.set_index("sample")["cn"].reindex(result.samples["sample"], fill_value=2)


@pytest.mark.parametrize("prefix", ["", "calling_"])
def test_simulated_100(prefix):
    result, sex = run("simulated-100", f"{prefix}counts.tsv.gz"), table("simulated-100", f"{prefix}samples.tsv")["sex"]
    truth = table("simulated-100", f"{prefix}copy_number.tsv.gz")
    contig, wanted = truth["contig"].to_numpy(object)[:, None], truth.iloc[:, 4:].to_numpy()
    male = (sex == "XY").to_numpy()
    ploidy = np.where(contig == "X", 2 - male, np.where(contig == "Y", male, 2))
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
    result, reported = run("amplicon-236"), table("amplicon-236", "reported.tsv")
    wanted = reported[(reported["gene"] == "SNCA") | ((reported["gene"] == "PARK2") & (reported["depth_ratio"] < 0.05))]
    assert {"S020", "S131", "S132", "S231", "S232", "S177", "S180"} <= set(wanted["sample"])
    for event in wanted.itertuples():
        cn = copies_at(result, event.contig, event.start + 1)[event.sample]
        assert cn > 2 if event.gene == "SNCA" else cn == 0, event


@pytest.mark.parametrize("targets", [None, "targets.tsv"])
def test_rhd_and_gstm1_in_exome_4(targets):
    result = run("exome-4", targets=targets)
    assert list(copies_at(result, "chr1", 25_620_000) == 0) == [True, False, False, False]
    assert list(copies_at(result, "chr1", 110_232_000) == 0) == [False, True, True, False]


def test_sexes_in_sex_169():
    assert list(run("sex-169").samples["sex"]) == list(table("sex-169", "samples.tsv")["sex"])


def test_sexes_and_biased_samples_in_panel_76():
    result, sex = run("panel-76"), table("panel-76", "samples.tsv")["sex"].dropna()
    assert list(result.samples["sex"][sex.index]) == list(sex)
    assert {14: "noisy", 19: "noisy", 52: "fractional_ploidy"}.items() <= flags(result).items()


def test_empty_samples_in_chrx_107():
    result, empty = run("chrx-107"), {"S070", "S089", "S094", "S095", "S096"}
    assert set(result.samples.query("status == 'empty'")["sample"]) == empty
    assert not empty & set(result.calls["sample"])


@pytest.mark.parametrize("cohort", ["exome-22", "amplicon-236"])
def test_extra_bad_samples_leave_the_others_calls(cohort):
    counts, rng = table(cohort, "counts.tsv.gz"), np.random.default_rng(0)
    before, column = events(Workspace(cohort_from_frame(counts)).call()), counts.iloc[:, 10]
    for extra in (0 * column, rng.poisson(column * rng.lognormal(0, 0.8, len(column))), column):
        after = events(Workspace(cohort_from_frame(counts.copy().assign(extra=extra))).call())
        kept = [
            any(s == other[0] and cn == other[3] and low < other[2] and other[1] < high for other in after)
            for s, low, high, cn in before
        ]
        assert np.mean(kept) >= 0.95
