"""The Python API, the result folder, and calls that do not depend on how the work is cut."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import zarr
from pandas.testing import assert_frame_equal

from covmodel import (
    ConvergenceWarning,
    CovmodelError,
    InputError,
    Model,
    Options,
    Result,
    Workspace,
    cohort_from_array,
    connect,
)
from covmodel.core.device import resolve_device
from tests.support.cohorts import WITH_SEX, Truth, events, plant
from tests.support.commands import command

N_SAMPLES = 36
ONE_BLOCK = 10_000  # more targets than the cohort has
ODD_NAMES = ["007", "1e3", "NA", "x", "two words", 'say "hi"', "it's", "<b>", "../up", "=1+1", "a,b;c", "é"]


@dataclass(frozen=True)
class Case:
    """A cohort, its planted events, and its result in one block."""

    truth: Truth
    counts: np.ndarray
    planted: set
    result: Result

    def cohort(self):
        return cohort_from_array(self.counts, self.truth.targets, self.truth.names)

    def run(self, **options):
        return self.truth.run(self.counts, **options)


@pytest.fixture(scope="module")
def case():
    """Events, a mosaic and a common deletion, many of them across multiples of 64 targets."""
    truth = Truth(WITH_SEX, N_SAMPLES, depth=250)
    genotypes = 2 - truth.rng.binomial(2, 0.3, N_SAMPLES)
    common = [(sample, 122, 132, cn) for sample, cn in enumerate(genotypes) if cn != 2]
    rare = [(0, 60, 68, 1), (1, 180, 290, 3), (2, 445, 449, 0), (3, 830, 835, 0), (5, 21, 25, 3)]
    planted = plant(truth, common + rare)
    truth.copies[600:800, 4] = 1.6
    planted.add((4, 600, 800, 1))
    counts = truth.counts()
    return Case(truth=truth, counts=counts, planted=planted, result=truth.run(counts, block_targets=ONE_BLOCK))


@pytest.mark.parametrize("block_targets", [13, 64, 301])
def test_one_block_or_many(case, block_targets):
    result = case.run(block_targets=block_targets)
    assert events(result) == case.planted
    assert_frame_equal(result.calls, case.result.calls, rtol=1e-3, atol=0.11)
    assert_frame_equal(result.samples, case.result.samples, atol=2e-3)


def test_threads_or_a_cluster_give_the_same_bits(case):
    truth = case.truth
    serial = case.run(threads=1, block_targets=256)
    assert_frame_equal(case.run(threads=3, block_targets=256).calls, serial.calls, check_exact=True)
    with connect(workers=2, threads=2) as client, case.cohort() as cohort:
        workspace = Workspace(cohort, client, options=Options(block_targets=256))
        for _ in range(4):
            workspace.step()
        client.restart_workers([min(client.nthreads())])  # what it held is rebuilt
        result = workspace.call()
        assert len(client.nthreads()) == 2
        with cohort_from_array(truth.counts()[:, :6], truth.targets, truth.names[:6]) as batch:
            on_cluster = Workspace(batch, client, model=result.model, update=True).call()
            on_threads = Workspace(batch, model=result.model, update=True).call()
    assert_frame_equal(result.calls, serial.calls, check_exact=True)
    np.testing.assert_array_equal(result.model.loading_tk, serial.model.loading_tk)
    assert on_cluster.model.checksum == on_threads.model.checksum
    assert on_cluster.model.checksum != result.model.checksum


def test_learning_on_some_of_the_targets(case):
    result = case.run(learning_targets=400, block_targets=128)
    assert [sweep["targets"] for sweep in result.run["sweeps"]][-3:] == [384, 936, 936]
    assert events(result) == case.planted


def test_stepping_by_hand_is_fitting(case):
    workspace = Workspace(case.cohort(), options=Options(block_targets=ONE_BLOCK))
    workspace.initialize()
    first = workspace.step()
    assert not workspace.converged
    workspace.fit()
    assert workspace.converged
    changes = workspace.trace["change"]
    assert changes.iloc[0] == first.change
    assert changes.iloc[0] > Options.tolerance > changes.iloc[-1]
    assert workspace.trace["factors"].iloc[-1] == 3
    assert_frame_equal(workspace.call().calls, case.result.calls)


def test_unconverged_fit_warns(case):
    with pytest.warns(ConvergenceWarning, match=r"after 2 sweeps.*0\.\d+ of the noise"):
        result = Workspace(case.cohort(), options=Options(max_sweeps=2)).call()
    assert not result.run["converged"]
    assert any("not converged" in note for note in result.notes)


def test_gc_bias_is_learned_where_gc_is_given():
    truth = Truth(n_samples=5)
    gc_t = truth.rng.uniform(0.3, 0.7, 800)
    powers_tn = np.vander((gc_t - 0.5) * 5, 4)
    truth.log_bias = 6 + powers_tn @ truth.rng.normal(0, 0.3, (4, 5))
    counts = truth.counts()
    noise_without_gc = truth.run(counts).samples["noise"].mean()
    truth.targets["gc"] = gc_t
    noise_with_gc = truth.run(counts).samples["noise"].mean()
    assert noise_with_gc < 0.09 < noise_without_gc


def test_genotypes_tell_normal_from_unknown(case):
    intervals = [case.truth.interval(first, stop) for first, stop in [(60, 68), (830, 835), (922, 930)]]
    table = case.result.genotype(pd.concat(intervals))
    autosomal, on_x, on_y = table["cn"].fillna(-1).to_numpy().reshape(3, N_SAMPLES)
    assert list(autosomal) == [1] + [2] * 35
    assert list(on_x) == [2, 1, 2, 0] + [2, 1] * 16
    assert list(on_y) == [-1, 1] * 18

    between = case.result.genotype(pd.DataFrame({"contig": ["chr1"], "start": 100, "end": 200}))
    assert between["cn"].isna().all()
    assert (between["targets"] == 0).all()
    with pytest.raises(InputError, match="no target lies on that contig"):
        case.result.genotype(pd.DataFrame({"contig": ["9"], "start": 100, "end": 200}))


def test_frequency_counts_only_samples_that_could_be_called():
    truth = Truth()
    plant(truth, [(sample, 12, 16, 1) for sample in range(4)])
    counts = truth.counts().astype(float)
    counts[12:16, 30:] = np.nan
    counts[:, 29] = 0
    (site,) = truth.run(counts).sites.itertuples()
    assert (site.carriers, site.callable, site.frequency) == (4, 29, 0.1379)


def test_predicted_power_is_the_rate_of_detection():
    truth = Truth({"1": 2500, "2": 2500}, 40, depth=130)
    truth.log_bias += truth.rng.normal(0, 0.7, (5000, 1))
    row_j = np.arange(5, 5000, 5)
    column_j = np.arange(len(row_j)) % 40
    truth.copies[row_j, column_j] = 1
    mean_ts = np.exp(truth.log_bias) * truth.copies / 2
    result = truth.run(truth.rng.poisson(mean_ts * truth.rng.gamma(500, 1 / 500, mean_ts.shape)))

    is_called_ts = np.zeros(mean_ts.shape, bool)
    for column, first, stop, _ in events(result):
        is_called_ts[first:stop, column] = True
    found_j = is_called_ts[row_j, column_j]
    predicted_j = result.power().to_numpy()[row_j, column_j]
    for third in np.array_split(np.argsort(predicted_j), 3):
        assert found_j[third].mean() == pytest.approx(predicted_j[third].mean(), abs=0.06)

    n_blind = (result.power() < 0.8).sum()
    n_listed = result.blind_spots.groupby("sample")["blind_targets"].sum()
    assert list(n_listed[n_blind.index]) == list(n_blind)
    np.testing.assert_allclose(result.samples["callable"], 1 - n_blind / 5000, atol=1e-4)


@pytest.fixture(scope="module")
def oddly_named(case):
    return case.run(names=ODD_NAMES + case.truth.names[len(ODD_NAMES) :])


@pytest.fixture(scope="module")
def out(oddly_named, tmp_path_factory):
    """The folder in which that result is saved."""
    folder = tmp_path_factory.mktemp("saved") / "out"
    oddly_named.save(folder)
    return folder


def test_saved_result_comes_back_with_its_names(oddly_named, out):
    loaded = Result.load(out)
    assert list(loaded.samples["sample"][: len(ODD_NAMES)]) == ODD_NAMES
    for name in ("calls", "samples", "targets", "sites", "ploidy", "blind_spots"):
        assert_frame_equal(getattr(loaded, name), getattr(oddly_named, name), check_dtype=False)
    assert_frame_equal(loaded.genotype(), oddly_named.genotype(), check_dtype=False)
    calls = pd.read_csv(out / "calls.tsv", sep="\t", dtype=str, keep_default_na=False)
    assert " ".join(calls.columns[:9]) == "sample contig start end type cn quality targets filter"
    assert list(calls["sample"]) == list(oddly_named.calls["sample"])
    assert " ".join(loaded.samples.columns[:5]) == "sample sex depth noise status"


def test_evidence_opens_in_zarr(case, out):
    counts = zarr.open_group(out / "evidence", mode="r")["counts"][:]
    np.testing.assert_array_equal(counts[:800], case.counts[:800])


def test_model_holds_nothing_about_a_sample(oddly_named, out):
    np.testing.assert_array_equal(Model.load(out / "model").loading_tk, oddly_named.model.loading_tk)
    with np.load(out / "model" / "arrays.npz") as arrays:
        for name in arrays:
            assert N_SAMPLES not in arrays[name].shape, name
    for path in (out / "model").iterdir():
        assert b"two words" not in path.read_bytes()


def test_newer_or_damaged_model_is_refused(case, tmp_path):
    folder = tmp_path / "model"
    case.result.model.save(folder)
    arrays = folder / "arrays.npz"
    arrays.write_bytes(arrays.read_bytes()[:-99])
    with pytest.raises(InputError, match="not a whole covmodel model"):
        Model.load(folder)
    (folder / "model.json").write_text(json.dumps({"format_version": 99, "written_by": "9.0"}))
    with pytest.raises(InputError, match=r"9\.0\. Upgrade"):
        Model.load(folder)


def test_genotype_command_keeps_odd_names(out):
    printed = command(f"""genotype {out} chr1:6,600,000-6,614,149 --sample 007 --sample 'say "hi"'""")
    rows = [line.split("\t")[3:5] for line in printed.splitlines()]
    assert rows == [["sample", "cn"], ["007", "1"], ['"say ""hi"""', "2"]]


def test_closed_cohort_is_a_clear_error(case):
    with case.cohort() as cohort:
        workspace = Workspace(cohort)
    with pytest.raises(CovmodelError, match="Keep the cohort open"):
        workspace.fit()


@pytest.mark.skipif(resolve_device("auto") == "gpu", reason="this machine has a GPU")
def test_gpu_that_is_not_there_is_a_clear_error(case):
    with pytest.raises(CovmodelError, match="No GPU can be used"):
        Workspace(case.cohort(), device="gpu").fit()
