"""Simulated cohorts, and the files that hold them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from covmodel.core.limits import MAX_SAMPLES, MAX_TARGETS
from covmodel.data.model import Model
from covmodel.errors import InputError
from covmodel.genome.centromeres import MEGABASE, SATELLITES
from covmodel.inputs.cohort import read_cohort
from covmodel.simulate import simulate
from covmodel.simulate.events import overlapping
from covmodel.simulate.files import SIMULATION_FILES, write_simulated_store, write_simulation
from covmodel.simulate.from_model import simulate_from
from covmodel.simulate.targets import SPANS

RELEASED_MODEL = Path(__file__).parents[1] / "fixtures/release-0.1.0/model"


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr("covmodel.simulate.simulation.CHUNK_CELLS", 1000)


def is_within(targets, event):
    return (targets["contig"] == event.contig) & (targets["start"] >= event.start) & (targets["end"] <= event.end)


def check_layout(n_targets, tiled):
    """Check that simulated targets are sorted, apart, and within their contigs."""
    targets = simulate(2, n_targets, tiled=tiled).targets
    assert len(targets) == n_targets
    assert targets["gc"].between(0, 1).all()
    for contig, rows in targets.groupby("contig"):
        start_t = rows["start"].to_numpy()
        end_t = rows["end"].to_numpy()
        low, high = SPANS[contig]
        assert (start_t[1:] > end_t[:-1]).all()
        assert low <= start_t.min() < end_t.max() <= high


def test_a_seed_fixes_the_cohort():
    counts = simulate(6, 300, seed=1).counts()
    assert counts.equals(simulate(6, 300, seed=1).counts())
    assert not counts.equals(simulate(6, 300, seed=2).counts())


@pytest.mark.parametrize("tiled", [False, True])
@pytest.mark.parametrize("n_targets", [1, 30, 5000])
def test_targets_are_sorted_apart_and_inside_their_contigs(n_targets, tiled):
    check_layout(n_targets, tiled)


@pytest.mark.parametrize("tiled", [False, True])
def test_targets_shrink_until_they_fit(monkeypatch, tiled):
    for contig in SPANS:
        monkeypatch.setitem(SPANS, contig, (101, 20_000))
    monkeypatch.setattr("covmodel.simulate.targets.SATELLITES", {"GRCh37": ()})
    check_layout(5000, tiled)


def test_x_targets_spread_over_the_chromosome():
    starts = simulate(2, 2000).targets.query("contig == 'X'")["start"]
    assert starts.min() < 20e6
    assert starts.max() > 135e6


def test_counts_follow_sex_and_planted_copies_across_chunks(small_chunks):
    simulation = simulate(40, 1000, depth=2000, n_factors=0, events_per_sample=4)
    targets = simulation.targets
    truth = simulation.truth
    sex = simulation.samples.set_index("sample")["sex"]

    # Estimate each cell's copies from its ratio to the median male.
    counts = simulation.counts()[sex.index]
    counts /= counts.median()
    ratios = counts.div(counts.loc[:, sex == "XY"].median(axis=1), axis=0)
    copies = ratios.mul(np.where(targets["contig"].isin(["X", "Y"]), 1, 2), axis=0)

    normal_copies = {"1": {"XX": 2, "XY": 2}, "X": {"XX": 2, "XY": 1}, "Y": {"XX": 0, "XY": 1}}
    for contig, by_sex in normal_copies.items():
        medians = copies[targets["contig"] == contig].median()
        assert medians.round().tolist() == sex.map(by_sex).tolist()

    shares_right = []
    for event in truth.itertuples():
        cells = copies.loc[is_within(targets, event), event.sample]
        assert len(cells) == event.targets
        shares_right.append((cells.round() == event.cn).mean())
    assert np.mean(shares_right) > 0.9

    is_haploid = truth["contig"].isin(["X", "Y"]) & (truth["sample"].map(sex) == "XY")
    ploidy = np.where(is_haploid, 1, 2)
    assert (truth["cn"] != ploidy).all()
    assert ((truth["cn"] < ploidy) == (truth["type"] == "DEL")).all()
    assert set(truth["targets"]) == set(range(1, 11))


def test_tiled_events_reach_a_megabase_and_never_overlap_in_a_sample():
    simulation = simulate(30, 60_000, tiled=True)
    assert (simulation.targets["end"] - simulation.targets["start"] + 1 == 1000).all()
    truth = simulation.truth
    assert (truth["end"] - truth["start"] + 1 == 1000 * truth["targets"]).all()
    assert truth["targets"].min() == 1
    assert 800 < truth["targets"].max() <= 1000
    previous_end = truth.groupby(["sample", "contig"])["end"].shift(fill_value=0)
    assert (truth["start"] > previous_end).all()


def test_no_events_when_none_are_asked_for():
    simulation = simulate(3, 50, events_per_sample=0)
    assert simulation.truth.empty
    assert simulation.counts().shape == (50, 7)


@pytest.mark.parametrize("arguments", [(0, 10), (3, 0), (MAX_SAMPLES + 1, 3), (3, MAX_TARGETS + 1), (3, 10, -1)])
def test_impossible_requests_are_refused(arguments):
    with pytest.raises(InputError, match="Cannot simulate"):
        simulate(*arguments)


def test_samples_of_a_model_have_its_targets_the_chosen_depth_and_their_events():
    model = Model.load(RELEASED_MODEL)
    simulation = simulate_from(model, 40, depth=1000)
    assert simulation.recipe == model.recipe
    assert simulation.targets["start"].tolist() == model.targets.table()["start"].tolist()
    counts = simulation.counts()[simulation.samples["sample"]]
    assert np.median(counts) == pytest.approx(1000, rel=0.15)

    counts /= counts.median()
    copies = 2 * counts.div(counts.median(axis=1), axis=0)
    errors = []
    for event in simulation.truth.itertuples():
        errors.append(copies.loc[is_within(simulation.targets, event), event.sample].median() - event.cn)
    assert len(errors) >= 40
    assert np.median(np.abs(errors)) < 0.25


def test_files_hold_the_simulation(tmp_path, small_chunks):
    simulation = simulate(5, 500)
    fractions = []
    write_simulation(simulation, tmp_path, fractions.append)
    tables = [simulation.counts(), simulation.targets, simulation.samples, simulation.truth]
    for name, table in zip(SIMULATION_FILES, tables, strict=True):
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / name, sep="\t", dtype={"contig": str}), table)
    assert fractions == [0.4, 0.8, 1.0]


@pytest.mark.parametrize("threads", [1, 3])
def test_a_store_holds_the_same_cohort_as_the_files(tmp_path, small_chunks, threads):
    simulation = simulate(7, 500)
    write_simulation(simulation, tmp_path, threads=threads)
    write_simulated_store(simulation, tmp_path / "big", threads=threads)
    sheets = {"targets": tmp_path / "targets.tsv", "samples": tmp_path / "samples.tsv"}
    with read_cohort(tmp_path / "counts.tsv.gz", **sheets) as files, read_cohort(tmp_path / "big/cohort.zarr") as store:
        np.testing.assert_array_equal(store.store.read(np.arange(500)), simulation.counts().iloc[:, 4:])
        pd.testing.assert_frame_equal(store.targets, files.targets)
        assert store.fingerprint == files.fingerprint
    assert (tmp_path / "big/truth.tsv").read_text() == (tmp_path / "truth.tsv").read_text()


def test_score_wants_the_right_sample_type_and_place():
    simulation = simulate(5, 300, events_per_sample=1)
    calls = simulation.truth
    assert simulation.score(calls) == (5, 0)
    assert simulation.score(calls[:0]) == (0, 0)
    calls.loc[0, "sample"] = "other"
    calls.loc[1, "type"] = "DUP" if calls["type"][1] == "DEL" else "DEL"
    calls.loc[2, ["start", "end"]] = calls["end"][2] + 1
    with_a_repeat = pd.concat([calls, calls[-1:]])
    assert simulation.score(with_a_repeat) == (2, 3)


def test_pairs_have_the_labels_and_columns_of_both_tables():
    shared = {"sample": "A", "contig": "1", "type": "DEL"}
    truth = pd.DataFrame(shared | {"start": [10, 50], "end": [20, 60], "cn": 1}, index=[7, 3])
    calls = pd.DataFrame(
        shared | {"start": [21, 60, 5], "end": [49, 70, 10], "cn": 0, "quality": [1, 2, 3]}, index=[4, 5, 9]
    )
    pairs = overlapping(truth, calls)
    columns = ["event", "call", "start", "start_called", "cn", "cn_called", "quality"]
    assert pairs[columns].values.tolist() == [[7, 9, 10, 5, 1, 0, 3], [3, 5, 50, 60, 1, 0, 2]]


def test_no_simulated_exon_lies_in_a_centromere():
    targets = simulate(2, 20_000).targets
    for contig, start, end in SATELLITES["GRCh37"]:
        on_contig = targets[targets["contig"] == contig]
        assert not on_contig["start"].between(start * MEGABASE, end * MEGABASE).any()
