"""The Python API, the result folder, and calls that do not depend on how the work is cut."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import zarr

import covmodel
from covmodel import ConvergenceWarning, CovmodelError, InputError, Model, Options, Result, Workspace
from covmodel.blocks.cluster.connection import connect
from covmodel.core.device import resolve_device
from tests.support.cohorts import WITH_SEX, Truth, events, passing, plant

ODD_NAMES = ["007", "1e3", "NA", "x", "two words", 'say "hi"', "it's", "<b>", "../up", "=1+1", "a,b;c", "é"]


@pytest.fixture(scope="module")
def case():
    """Events, a mosaic and a common deletion, many of them across multiples of 64 targets."""
    truth = Truth(WITH_SEX, 36, depth=250)
    common = [(s, 122, 132, cn) for s, cn in enumerate(2 - truth.rng.binomial(2, 0.3, 36)) if cn != 2]
    planted = plant(
        truth, [*common, (0, 60, 68, 1), (1, 180, 290, 3), (2, 445, 449, 0), (3, 830, 835, 0), (5, 21, 25, 3)]
    )
    truth.copies[600:800, 4] = 1.6
    counts = truth.counts()
    return truth, counts, planted | {(4, 600, 800, 1)}, truth.run(counts, block_targets=10_000)


def cohort_of(case):
    return covmodel.cohort_from_array(case[1], case[0].targets, case[0].names)


@pytest.mark.parametrize("block_targets", [13, 64, 301])
def test_one_block_or_many(case, block_targets):
    truth, counts, planted, whole = case
    result = truth.run(counts, block_targets=block_targets)
    assert events(result) == planted
    pd.testing.assert_frame_equal(result.calls, whole.calls, rtol=1e-3, atol=0.11)
    pd.testing.assert_frame_equal(result.samples, whole.samples, atol=2e-3)


def test_threads_or_a_cluster_give_the_same_bits(case):
    truth, counts, *_ = case
    serial = truth.run(counts, threads=1, block_targets=256)
    pd.testing.assert_frame_equal(truth.run(counts, threads=3, block_targets=256).calls, serial.calls, check_exact=True)
    with connect(workers=2, threads=2) as client, cohort_of(case) as cohort:
        workspace = Workspace(cohort, client, options=Options(block_targets=256))
        for _ in range(4):
            workspace.step()
        client.restart_workers([min(client.nthreads())])  # what it held is rebuilt
        result = workspace.call()
        assert len(client.nthreads()) == 2
        with covmodel.cohort_from_array(truth.counts()[:, :6], truth.targets, truth.names[:6]) as batch:
            updates = [Workspace(batch, where, model=result.model, update=True).call() for where in (client, None)]
    assert updates[0].model.checksum == updates[1].model.checksum != result.model.checksum
    pd.testing.assert_frame_equal(result.calls, serial.calls, check_exact=True)
    np.testing.assert_array_equal(result.model.loading_tk, serial.model.loading_tk)


def test_learning_on_some_of_the_targets(case):
    truth, counts, planted, _ = case
    result = truth.run(counts, learning_targets=400, block_targets=128)
    assert [sweep["targets"] for sweep in result.run["sweeps"]][-3:] == [384, 936, 936]
    assert events(result) == planted


def test_stepping_by_hand_is_fitting(case):
    workspace = Workspace(cohort_of(case), options=Options(block_targets=10_000))
    workspace.initialize()
    first = workspace.step()
    assert not workspace.converged
    workspace.fit()
    assert workspace.converged
    assert workspace.trace["change"].iloc[0] == first.change > 0.03 > workspace.trace["change"].iloc[-1]
    assert workspace.trace["factors"].iloc[-1] == 3
    pd.testing.assert_frame_equal(workspace.call().calls, case[3].calls)


def test_unconverged_fit_warns(case):
    with pytest.warns(ConvergenceWarning, match=r"after 2 sweeps.*0\.\d+ of the noise"):
        result = Workspace(cohort_of(case), options=Options(max_sweeps=2)).call()
    assert not result.run["converged"]
    assert any("not converged" in note for note in result.notes)


def test_gc_bias_is_learned_where_gc_is_given():
    truth = Truth(n_samples=5)
    gc = truth.rng.uniform(0.3, 0.7, 800)
    truth.log_bias = 6 + np.vander((gc - 0.5) * 5, 4) @ truth.rng.normal(0, 0.3, (4, 5))
    counts = truth.counts()
    without = truth.run(counts).samples["noise"].mean()
    truth.targets["gc"] = gc
    assert truth.run(counts).samples["noise"].mean() < 0.09 < without


def test_genotypes_tell_normal_from_unknown(case):
    truth, _, _, result = case
    table = result.genotype(pd.concat([truth.interval(60, 68), truth.interval(830, 835), truth.interval(922, 930)]))
    autosomal, on_x, on_y = table["cn"].fillna(-1).to_numpy().reshape(3, 36)
    assert list(autosomal) == [1] + [2] * 35
    assert list(on_x) == [2, 1, 2, 0] + [2, 1] * 16
    assert list(on_y) == [-1, 1] * 18
    between = result.genotype(pd.DataFrame({"contig": ["chr1"], "start": 100, "end": 200}))
    assert between["cn"].isna().all()
    assert (between["targets"] == 0).all()
    with pytest.raises(InputError, match="no target lies on that contig"):
        result.genotype(pd.DataFrame({"contig": ["9"], "start": 100, "end": 200}))


def test_frequency_counts_only_samples_that_could_be_called():
    truth = Truth()
    plant(truth, [(s, 12, 16, 1) for s in range(4)])
    counts = truth.counts().astype(float)
    counts[12:16, 30:], counts[:, 29] = np.nan, 0
    (site,) = truth.run(counts).sites.itertuples()
    assert (site.carriers, site.callable, site.frequency) == (4, 29, 0.1379)


def test_predicted_power_is_the_rate_of_detection():
    truth = Truth({"1": 2500, "2": 2500}, 40, depth=130)
    truth.log_bias += truth.rng.normal(0, 0.7, (5000, 1))
    target, sample = np.arange(5, 5000, 5), np.arange(999) % 40
    truth.copies[target, sample] = 1
    mean = np.exp(truth.log_bias) * truth.copies / 2
    result = truth.run(truth.rng.poisson(mean * truth.rng.gamma(500, 1 / 500, mean.shape)))
    called = {(s, t) for s, first, stop, _ in events(result) for t in range(first, stop)}
    found = np.array([cell in called for cell in zip(sample, target, strict=True)])
    predicted = result.power().to_numpy()[target, sample]
    for third in np.array_split(np.argsort(predicted), 3):
        assert found[third].mean() == pytest.approx(predicted[third].mean(), abs=0.06)
    blind = (result.power() < 0.8).sum()
    assert list(result.blind_spots.groupby("sample")["blind_targets"].sum()[blind.index]) == list(blind)
    np.testing.assert_allclose(result.samples["callable"], 1 - blind / 5000, atol=1e-4)


@pytest.fixture(scope="module")
def saved(case, tmp_path_factory):
    truth, counts, *_ = case
    result, out = truth.run(counts, names=ODD_NAMES + truth.names[12:]), tmp_path_factory.mktemp("saved") / "out"
    result.save(out)
    return result, out


def test_saved_result_comes_back_with_its_names(saved):
    result, out = saved
    loaded = Result.load(out)
    assert list(loaded.samples["sample"][:12]) == ODD_NAMES
    for name in ("calls", "samples", "targets", "sites", "ploidy", "blind_spots"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(result, name), check_dtype=False)
    pd.testing.assert_frame_equal(loaded.genotype(), result.genotype(), check_dtype=False)
    calls = pd.read_csv(out / "calls.tsv", sep="\t", dtype=str, keep_default_na=False)
    assert " ".join(calls.columns[:9]) == "sample contig start end type cn quality targets filter"
    assert list(calls["sample"]) == list(result.calls["sample"])
    assert " ".join(loaded.samples.columns[:5]) == "sample sex depth noise status"


def test_evidence_opens_in_zarr(case, saved):
    counts = zarr.open_group(saved[1] / "evidence", mode="r")["counts"][:]
    np.testing.assert_array_equal(counts[:800], case[1][:800])


def test_model_holds_nothing_about_a_sample(saved):
    result, out = saved
    model = Model.load(out / "model")
    np.testing.assert_array_equal(model.loading_tk, result.model.loading_tk)
    assert not any(36 in np.shape(value) for value in vars(model).values())
    assert not any(b"two words" in path.read_bytes() for path in (out / "model").iterdir())


def test_newer_or_damaged_model_is_refused(saved, tmp_path):
    folder = tmp_path / "model"
    saved[0].model.save(folder)
    (folder / "arrays.npz").write_bytes((folder / "arrays.npz").read_bytes()[:-99])
    with pytest.raises(InputError, match="not a whole covmodel model"):
        Model.load(folder)
    (folder / "model.json").write_text(json.dumps({"format_version": 2, "written_by": "9.0"}))
    with pytest.raises(InputError, match=r"9\.0\. Upgrade"):
        Model.load(folder)


def test_genotype_command(case, saved):
    def genotype(*arguments):
        command = [sys.executable, "-m", "covmodel", "genotype", saved[1], *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    rows = genotype("chr1:6,600,000-6,614,149", "--sample", "007", "--sample", 'say "hi"').stdout.splitlines()
    assert [row.split("\t")[3:5] for row in rows] == [["sample", "cn"], ["007", "1"], ['"say ""hi"""', "2"]]
    assert genotype("1-2").stderr.startswith("error: '1-2' is not an interval")
    assert passing(saved[0])["start"].eq(6_600_000).any()


def test_closed_cohort_is_a_clear_error(case):
    with cohort_of(case) as cohort:
        workspace = Workspace(cohort)
    with pytest.raises(CovmodelError, match="Keep the cohort open"):
        workspace.fit()


@pytest.mark.skipif(resolve_device("auto") == "gpu", reason="this machine has a GPU")
def test_gpu_that_is_not_there_is_a_clear_error(case):
    with pytest.raises(CovmodelError, match="No GPU can be used"):
        Workspace(cohort_of(case), device="gpu").fit()
