"""The genotypes that the VCF and the table of genotypes are made from."""

import numpy as np
import pandas as pd
import pytest

from covmodel import InputError
from covmodel.blocks.store import MatrixStore
from covmodel.core.arrays import spans
from covmodel.data import genotypes
from covmodel.data.evidence import EvidenceStore
from covmodel.data.waves import read_waves
from covmodel.genome.target_index import TargetIndex
from tests.support.awkward import NAMES, TRISOMIC, awkward_result
from tests.support.strict_cupy import pretend_gpu


@pytest.fixture(scope="module")
def result():
    return awkward_result()


def test_genotypes_of_any_intervals_match_plain_sums(result, monkeypatch):
    monkeypatch.setattr(genotypes, "BATCH_ROWS", (16, 16))
    monkeypatch.setattr(MatrixStore, "tile_samples", 20)
    rng = np.random.default_rng(0)
    first_in_contig, last_in_contig = np.sort(rng.integers(0, 200, (2, 60)), axis=0)
    contig_j = rng.integers(0, 3, 60)
    first_j = 200 * contig_j + first_in_contig
    stop_j = 200 * contig_j + last_in_contig + 1
    start_j = result.targets["start"].to_numpy()[first_j]
    end_j = result.targets["end"].to_numpy()[stop_j - 1]
    table = result.genotype(pd.DataFrame({"contig": contig_j + 1, "start": start_j, "end": end_j}))

    def sum_over_intervals(values_t):
        return np.array([values_t[first:stop].sum(axis=0) for first, stop in zip(first_j, stop_j, strict=True)])

    evidence = result.evidence.read(np.arange(600))
    target_n, sample_n = np.indices(evidence.counts_ts.shape).reshape(2, -1)
    logs_nc = evidence.cells(target_n, sample_n).log_likelihoods(result.evidence.baseline("tail_s")[sample_n])
    sums_jcs = sum_over_intervals(logs_nc.reshape(600, len(NAMES), -1).transpose(0, 2, 1).astype(float))
    length_j1 = (stop_j - first_j)[:, None]
    inflation_js = read_waves(result.evidence).inflation(np.arange(len(NAMES)), length_j1)
    sums_jcs /= inflation_js[:, None]
    all_js = np.logaddexp.reduce(sums_jcs, axis=1)
    all_but_best_js = np.logaddexp.reduce(np.sort(sums_jcs, axis=1)[:, :-1], axis=1)
    quality = np.minimum((all_js - all_but_best_js) * 10 / np.log(10), 999).ravel()

    # A normal genotype is taken back if its mean depth is off.
    ploidy_js = result.evidence.baseline("ploidy_rs")[result.evidence.baseline("region_t")[first_j]]
    weight_ts = (evidence.counts_ts >= 0) / (4 / evidence.expected_ts + 4 * evidence.dispersion_ts)
    weight_js = sum_over_intervals(weight_ts).clip(1e-9)
    off_js = np.abs(
        sum_over_intervals(weight_ts * 2 * evidence.counts_ts / evidence.expected_ts) / weight_js - ploidy_js
    )
    z_js = off_js * np.sqrt(weight_js / inflation_js * 2 / ploidy_js)
    is_normal_js = (sums_jcs.argmax(axis=1) == ploidy_js) & (quality.reshape(ploidy_js.shape) >= 10)
    is_doubted_js = is_normal_js & (off_js > 0.2) & (z_js > 3 + 1 / length_j1)
    assert is_doubted_js.any()
    quality[is_doubted_js.ravel()] = 0
    np.testing.assert_allclose(table["quality"], quality, atol=0.06)
    assert list(table["cn"].fillna(-1)) == list(np.where(quality >= 10, sums_jcs.argmax(axis=1).ravel(), -1))
    assert list(table["targets"]) == list(sum_over_intervals(evidence.counts_ts >= 0).ravel())


def test_a_genotypes_ratio_is_that_of_the_call(result):
    calls = result.calls[(result.calls["sample"] == NAMES[TRISOMIC]) & (result.calls["ploidy"] == 3)]
    table = result.genotype(calls[["contig", "start", "end"]], NAMES[TRISOMIC])
    np.testing.assert_allclose(table["ratio"], calls["ratio"], atol=0.003)


def test_long_intervals_do_not_each_read_all_their_targets(result, monkeypatch):
    rows_read = []
    read = EvidenceStore.read

    def recording_read(store, rows, *others):
        rows_read.extend(rows)
        return read(store, rows, *others)

    def one_at_a_time(_genotyper, first_j, _stop_j):
        return [slice(j, j + 1) for j in range(len(first_j))]

    monkeypatch.setattr(EvidenceStore, "read", recording_read)
    monkeypatch.setattr(genotypes.Genotyper, "batches", one_at_a_time)
    result.genotype(pd.DataFrame({"contig": ["1"] * 10, "start": 1, "end": 10**9}))
    # The contig has three whole chunks of 64 targets, which are read once, and eight more targets.
    assert len(rows_read) == 3 * 64 + 10 * 8


def test_some_samples_and_the_gpu_get_the_same_genotypes(result, monkeypatch):
    monkeypatch.setattr(MatrixStore, "tile_samples", 3)
    first_j = np.array([0, 5, 5, 60, 300, 600])
    stop_j = np.array([200, 6, 5, 199, 390, 600])

    def genotype(**options):
        genotyper = genotypes.Genotyper.open(result.evidence, result.failed_s, **options)
        (inner_cs,) = genotyper.inner_sums([(first_j, stop_j)], genotyper.chunk_sums)
        return genotyper.genotype(first_j, stop_j, *inner_cs, totals=True)

    whole = genotype()
    columns = np.array([4, len(NAMES) - 1])
    some = genotype(columns=columns)
    pretend_gpu(monkeypatch, 2**30)
    on_gpu = genotype(device="gpu")
    for name, values in vars(whole).items():
        np.testing.assert_array_equal(getattr(some, name)[..., columns], values[..., columns])
        np.testing.assert_allclose(getattr(on_gpu, name), values, rtol=1e-4, atol=0.01)


@pytest.mark.parametrize("is_sorted", [True, False])
def test_batches_hold_every_interval_and_few_rows(result, monkeypatch, is_sorted):
    monkeypatch.setattr(genotypes, "BATCH_ROWS", (16, 16))
    rng = np.random.default_rng(0)
    first_j = rng.integers(0, 560, 500)
    first_j = np.sort(first_j) if is_sorted else first_j
    stop_j = first_j + rng.integers(0, 40, 500)
    genotyper = genotypes.Genotyper.open(result.evidence, result.failed_s)
    batches = genotyper.batches(first_j, stop_j)
    assert np.r_[tuple(batches)].tolist() == list(range(500))
    n_rows = [len(first_j[own]) + len(np.unique(spans(first_j[own], stop_j[own]))) for own in batches]
    # A batch may begin with rows that the one before it has read too, and its last interval may pass the limit.
    assert max(n_rows) <= 2 * genotyper.chunk_rows + 2 * 40
    assert len(batches) <= (20 if is_sorted else 500)


def test_rows_of_intervals_among_nested_targets():
    rng = np.random.default_rng(0)
    start_t = np.sort(rng.integers(1, 3000, 100))
    end_t = start_t + (500 ** rng.random(100)).astype(int)
    middle_t = (start_t + end_t) // 2
    index = TargetIndex(pd.DataFrame({"contig": "chr1", "start": start_t, "end": end_t}))
    start_j = rng.integers(1, 3600, 300)
    end_j = start_j + rng.integers(0, 90, 300)
    first_j, stop_j = index.rows(pd.DataFrame({"contig": 1, "start": start_j, "end": end_j}))
    for start, end, first, stop in zip(start_j, end_j, first_j, stop_j, strict=True):
        inside = np.flatnonzero((middle_t >= start) & (middle_t <= end))
        touched = np.flatnonzero((end_t >= start) & (start_t <= end))
        if len(inside):
            assert (first, stop) == (inside[0], inside[-1] + 1)
        elif len(touched):
            assert set(range(first, stop)) >= set(touched)
        else:
            assert first == stop


@pytest.mark.parametrize("start", [0, np.nan, "x", 9])
def test_an_interval_must_start_before_its_end(result, start):
    with pytest.raises(InputError, match="a start of 1 or more"):
        result.genotype(pd.DataFrame({"contig": ["1"], "start": [start], "end": 5}))
