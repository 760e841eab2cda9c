"""Sex chromosomes, karyotypes and genome builds."""

import numpy as np
import pandas as pd
import pytest

from covmodel import InputError, Workspace, cohort_from_array
from tests.support.cohorts import AUTOSOMES, WITH_SEX, Truth, events, flags, layout, passing, plant

PAR1_ENDS = {"GRCh37": 2_699_520, "GRCh38": 2_781_479, "CHM13": 2_394_410}


def true_sexes(truth):
    return dict(zip(truth.names, truth.karyotypes, strict=True))


@pytest.mark.parametrize("karyotypes", [["XX", "XY"] * 15, ["XX"] * 30, ["XY"] * 30, ["XY"] + ["XX"] * 29])
@pytest.mark.parametrize("contigs", [WITH_SEX, AUTOSOMES | {"X": 120}], ids=["with Y", "without Y"])
def test_x_is_called_against_each_samples_ploidy(karyotypes, contigs):
    truth = Truth(contigs, 30, karyotypes=karyotypes)
    x_copies = [karyotype.count("X") for karyotype in karyotypes]
    planted = plant(truth, [(0, 812, 816, x_copies[0] - 1), (1, 852, 856, x_copies[1] + 1)])
    result = truth.run()
    assert list(result.samples["sex"]) == karyotypes
    assert events(result) == planted
    assert list(passing(result)["type"]) == ["DEL", "DUP"]


def test_sex_that_follows_the_batch_and_events_on_y():
    truth = Truth(WITH_SEX)
    truth.log_bias += truth.rng.normal(0, 0.4, (len(truth.targets), 1)) * (np.arange(40) % 2)
    planted = plant(truth, [(0, 812, 816, 1), (1, 852, 856, 2), (3, 922, 926, 0)])
    result = truth.run()
    assert list(result.samples["sex"]) == truth.karyotypes
    assert events(result) == planted
    womans_blind_spots = result.blind_spots.query("sample == 's0'")
    assert "Y" not in set(womans_blind_spots["contig"])


def test_karyotypes_are_reported_and_not_cut_into_calls():
    karyotypes = ["XXY", "X0", "XYY", "XXX"] + ["XX", "XY"] * 13
    truth = Truth(WITH_SEX, 30, karyotypes=karyotypes)
    planted = plant(truth, [(0, 812, 818, 1), (1, 842, 846, 0), (3, 872, 878, 2)])
    result = truth.run()
    assert list(result.samples["sex"]) == karyotypes
    assert events(result) == planted
    assert any("neither XX nor XY: 4" in note for note in result.notes)


@pytest.mark.parametrize("lost", [0.3, 0.5, 0.7])
def test_mosaic_loss_of_y(lost):
    truth = Truth(WITH_SEX)
    truth.copies[truth.on("Y"), 1] = 1 - lost
    result = truth.run()
    assert result.samples["sex"][1] == "XY"
    assert flags(result) == {1: "fractional_ploidy"}
    assert events(result) == {(1, 920, 936, 0)}
    assert passing(result)["fraction"].item() == pytest.approx(lost, abs=0.06)


def test_declared_sex_that_disagrees_is_flagged_and_overruled():
    truth = Truth(WITH_SEX)
    result = truth.run(sex=true_sexes(truth) | {"s0": "M", "s1": "F"})
    assert flags(result) == {0: "sex_mismatch", 1: "sex_mismatch"}
    assert list(result.samples["sex"]) == truth.karyotypes
    assert not events(result)


def test_no_sex_chromosomes():
    assert set(Truth().run().samples["sex"]) == {"unknown"}


def test_one_gene_on_x_and_nothing_else():
    truth = Truth(layout({"X": 80}, gene_gap=20_000))
    plant(truth, [(0, 12, 16, 1), (1, 42, 46, 0), (3, 62, 66, 2)])
    counts = truth.counts()
    result = truth.run(counts)
    assert set(result.samples["sex"]) == {"unknown"}
    assert events(result) == {(0, 12, 16, 1), (1, 42, 46, 0)}
    assert list(result.calls.query("filter == 'unknown_sex'")["sample"]) == ["s3"]
    assert result.genotype(truth.interval(20, 30))["cn"].isna().all()
    assert any("do not tell sex" in note for note in result.notes)
    declared = truth.run(counts, sex=true_sexes(truth))
    assert events(declared) == {(0, 12, 16, 1), (1, 42, 46, 0), (3, 62, 66, 2)}


@pytest.mark.parametrize("declare", [False, True])
def test_deletion_of_a_panels_only_x_gene_is_not_taken_for_a_male(declare):
    truth = Truth(AUTOSOMES | {"X": 10}, karyotypes=["XX"] * 40)
    planted = plant(truth, [(2, 800, 810, 1)])
    result = truth.run(sex=true_sexes(truth) if declare else None)
    assert events(result) == (planted if declare else set())
    assert result.samples["sex"][2] == ("XX" if declare else "unknown")
    assert (result.power().to_numpy()[800:, 2] > 0).all() == declare


def test_undeclared_men_do_not_hide_a_womans_duplication():
    targets = pd.concat([layout({"1": 90}), layout({"X": 80}, gene_gap=20_000)], ignore_index=True)
    truth = Truth(targets, karyotypes=["XY"] * 3 + ["XX"] * 37)
    plant(truth, [(0, 92, 118, 2)])
    planted = plant(truth, [(5, 92, 118, 3)])
    result = truth.run()
    assert list(result.samples["sex"]) == ["unknown"] * 3 + ["XX"] * 37
    assert events(result) == planted
    assert not flags(result)


def test_saved_model_removes_bias_before_it_tells_sex():
    truth = Truth(AUTOSOMES | {"X": 50}, 60)
    loading_t = truth.rng.normal(0, 0.15, 85).repeat(10)
    loading_t[800:] = 0.25
    truth.log_bias += np.outer(loading_t, truth.rng.normal(size=60))
    counts = truth.counts()
    model = truth.run(counts[:, :40]).model
    with cohort_from_array(counts[:, 40:], truth.targets, truth.names[40:]) as cohort:
        result = Workspace(cohort, threads=1, model=model).call()
    assert list(result.samples["sex"]) == truth.karyotypes[40:]


def test_deletion_of_the_x_gene_with_most_targets_is_not_taken_for_a_male():
    large = layout({"X": 80}, gene_gap=20_000)
    small = layout({"X": 30}, gene_gap=9_000_000, first=40_000_000)
    truth = Truth(pd.concat([layout(AUTOSOMES), large, small], ignore_index=True))
    planted = plant(truth, [(2, 800, 880, 1)])
    result = truth.run()
    assert list(result.samples["sex"]) == truth.karyotypes
    assert events(result) == planted


def with_par(genome, karyotypes=None):
    """Return a cohort on this build, whose X begins with 40 targets around the end of the first PAR."""
    in_all_builds = np.linspace(2e6, 2.39e6, 10)
    in_grch37_and_grch38 = np.linspace(2.4e6, 2.69e6, 15)
    in_grch38 = np.linspace(2.7e6, 2.78e6, 15)
    start = np.r_[in_all_builds, in_grch37_and_grch38, in_grch38].astype(int)
    par = pd.DataFrame({"contig": "X", "start": start, "end": start + 149, "name": "P"})
    targets = pd.concat([layout(AUTOSOMES), par, layout({"X": 120, "Y": 16})], ignore_index=True)
    truth = Truth(targets, karyotypes=karyotypes)
    truth.copies[truth.on("X") & (truth.targets["end"] < PAR1_ENDS[genome])] = 2
    return truth


@pytest.mark.parametrize("genome", PAR1_ENDS)
def test_build_is_found_and_males_have_two_copies_of_the_par(genome):
    truth = with_par(genome)
    planted = plant(truth, [(1, 802, 806, 1)])
    result = truth.run()
    assert result.run["genome"] == genome
    assert events(result) == planted
    assert passing(result)["type"].item() == "DEL"


def test_wrong_build_is_refused():
    with pytest.raises(InputError, match=r"given as GRCh37.*fits GRCh38"):
        with_par("GRCh38").run(genome="GRCh37")
    with pytest.raises(InputError, match=r"past the end.*GRCh37 or CHM13"):
        Truth(layout({"19": 10}, first=58_700_000), 8).run(genome="GRCh38")


def test_build_that_the_data_leave_open_masks_the_targets_in_doubt():
    truth = with_par("GRCh38", ["XY"] * 40)
    result = truth.run()
    assert result.run["genome"] is None
    assert list(np.flatnonzero(result.targets["status"] == "unknown_ploidy")) == list(range(810, 840))
    assert any("--genome" in note for note in result.notes)
    assert set(truth.run(genome="GRCh38").targets["status"]) == {"PASS"}


def test_deletion_that_all_men_share_in_a_par_is_called():
    targets = layout(WITH_SEX)
    targets.loc[800:809, ["start", "end"]] -= 2_000_000
    truth = Truth(targets, karyotypes=["XY"] * 3 + ["XX"] * 37)
    truth.copies[800:810] = 2
    planted = plant(truth, [(man, 800, 810, 1) for man in range(3)])
    assert events(truth.run()) == planted


@pytest.mark.parametrize("outside", [30, 0])
def test_pars_that_differ_between_the_sexes_are_called_as_x_and_y(outside):
    targets = layout(AUTOSOMES | {"X": 10 + outside, "Y": 10})
    for contig in "XY":
        rows = targets.index[targets["contig"] == contig][:10]
        targets.loc[rows, ["start", "end"]] -= 2_000_000
    truth = Truth(targets)
    planted = plant(truth, [(0, 802, 804, 1), (1, 803, 806, 0)])
    result = truth.run()
    assert events(result) == planted
    assert any("pseudoautosomal" in note for note in result.notes)
