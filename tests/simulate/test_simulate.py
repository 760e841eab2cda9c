import importlib

import numpy as np
import pandas as pd
import pytest

from covmodel.core.limits import MAX_SAMPLES, MAX_TARGETS
from covmodel.errors import InputError
from covmodel.inputs.cohort import read_cohort
from covmodel.simulate.cohort import simulate
from covmodel.simulate.files import SIMULATION_FILES, write_simulated_store, write_simulation
from covmodel.simulate.targets import SPANS


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(importlib.import_module("covmodel.simulate.simulation"), "CHUNK_CELLS", 1000)


def rows_of(targets, event):
    return (targets.contig == event.contig) & (targets.start >= event.start) & (targets.end <= event.end)


def test_a_seed_fixes_the_cohort():
    first, again, other = (simulate(6, 300, seed).counts() for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


@pytest.mark.parametrize("tiled", [False, True])
@pytest.mark.parametrize("n_targets", [1, 30, 5000])
def test_targets_are_sorted_apart_and_inside_their_contigs(n_targets, tiled):
    targets = simulate(2, n_targets, tiled=tiled).targets
    assert len(targets) == n_targets
    assert targets.gc.between(0, 1).all()
    for contig, rows in targets.groupby("contig"):
        assert (rows.start.to_numpy()[1:] > rows.end.to_numpy()[:-1]).all()
        assert SPANS[contig][0] <= rows.start.min() < rows.end.max() <= SPANS[contig][1]


def test_x_targets_spread_over_the_chromosome():
    x = simulate(2, 2000).targets.query("contig == 'X'")
    assert x.start.min() < 20e6 and x.start.max() > 135e6


def test_counts_follow_sex_and_planted_copies_across_chunks(small_chunks):
    simulation = simulate(40, 1000, depth=2000, n_factors=0, events_per_sample=4)
    targets, truth = simulation.targets, simulation.truth
    sex = simulation.samples.set_index("sample").sex
    counts = simulation.counts()[sex.index]
    counts /= counts.median()
    copies = counts.div(counts.loc[:, sex == "XY"].median(axis=1), axis=0)
    copies = copies.mul(np.where(targets.contig.isin(["X", "Y"]), 1, 2), axis=0)
    for contig, by_sex in {"1": {"XX": 2, "XY": 2}, "X": {"XX": 2, "XY": 1}, "Y": {"XX": 0, "XY": 1}}.items():
        assert copies[targets.contig == contig].median().round().tolist() == sex.map(by_sex).tolist()
    seen = [copies.loc[rows_of(targets, event), event.sample] for event in truth.itertuples()]
    assert [len(cells) for cells in seen] == truth.targets.tolist()
    assert np.mean([(cells.round() == cn).mean() for cells, cn in zip(seen, truth.cn, strict=True)]) > 0.9
    ploidy = np.where(truth.contig.isin(["X", "Y"]) & (truth["sample"].map(sex) == "XY"), 1, 2)
    assert (truth.cn != ploidy).all()
    assert ((truth.cn < ploidy) == (truth.type == "DEL")).all()
    assert set(truth.targets) == set(range(1, 11))


def test_tiled_events_reach_a_megabase_and_never_overlap_in_a_sample():
    simulation = simulate(30, 60_000, tiled=True)
    assert (simulation.targets.end - simulation.targets.start == 999).all()
    truth = simulation.truth
    assert (truth.end - truth.start + 1 == 1000 * truth.targets).all()
    assert truth.targets.min() == 1 and 800 < truth.targets.max() <= 1000
    assert (truth.start > truth.groupby(["sample", "contig"]).end.shift(fill_value=0)).all()


def test_no_events_when_none_are_asked_for():
    simulation = simulate(3, 50, events_per_sample=0)
    assert simulation.truth.empty
    assert simulation.counts().shape == (50, 7)


@pytest.mark.parametrize("arguments", [(0, 10), (3, 0), (MAX_SAMPLES + 1, 3), (3, MAX_TARGETS + 1), (3, 10, -1)])
def test_impossible_requests_are_refused(arguments):
    with pytest.raises(InputError, match="Cannot simulate"):
        simulate(*arguments)


def test_files_hold_the_simulation(tmp_path, small_chunks):
    simulation, fractions = simulate(5, 500), []
    write_simulation(simulation, tmp_path, fractions.append)
    tables = (simulation.counts(), simulation.targets, simulation.samples, simulation.truth)
    for name, table in zip(SIMULATION_FILES, tables, strict=True):
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / name, sep="\t", dtype={"contig": str}), table)
    assert fractions == [0.4, 0.8, 1.0]


@pytest.mark.parametrize("threads", [1, 3])
def test_a_store_holds_the_same_cohort_as_the_files(tmp_path, small_chunks, threads):
    simulation = simulate(7, 500)
    write_simulation(simulation, tmp_path, threads=threads)
    write_simulated_store(simulation, tmp_path / "big", threads=threads)
    files = read_cohort(tmp_path / "counts.tsv.gz", targets=tmp_path / "targets.tsv", samples=tmp_path / "samples.tsv")
    store = read_cohort(tmp_path / "big/cohort.zarr")
    np.testing.assert_array_equal(store.store.read(np.arange(500)), simulation.counts().iloc[:, 4:])
    pd.testing.assert_frame_equal(store.targets, files.targets)
    assert store.fingerprint == files.fingerprint
    assert (tmp_path / "big/truth.tsv").read_text() == (tmp_path / "truth.tsv").read_text()


@pytest.mark.parametrize("tiled", [False, True])
def test_targets_shrink_until_they_fit(monkeypatch, tiled):
    for contig in SPANS:
        monkeypatch.setitem(SPANS, contig, (101, 20_000))
    test_targets_are_sorted_apart_and_inside_their_contigs(5000, tiled)


def test_score_wants_the_right_sample_type_and_place():
    simulation = simulate(5, 300, events_per_sample=1)
    calls = simulation.truth
    assert simulation.score(calls) == (5, 0)
    assert simulation.score(calls[:0]) == (0, 0)
    calls.loc[0, "sample"] = "other"
    calls.loc[1, "type"] = {"DEL": "DUP", "DUP": "DEL"}[calls.type[1]]
    calls.loc[2, ["start", "end"]] = calls.end[2] + 1
    assert simulation.score(pd.concat([calls, calls[-1:]])) == (2, 3)
