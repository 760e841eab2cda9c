"""Memory follows the block: what is held, read again, tiled or left on the workers changes no call."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from covmodel import Options, Workspace, cohort_from_array
from covmodel.blocks.block import HeldBlock
from tests.support.cohorts import WITH_SEX, Truth, events, plant

N_SAMPLES = 560  # enough for the approximate PCA, for tiles of samples, and for a first pass without the HMM


@pytest.fixture(scope="module")
def case():
    """A large cohort with its planted events, and its result in two blocks."""
    truth = Truth(WITH_SEX, N_SAMPLES, depth=600)
    genotypes = 2 - truth.rng.binomial(2, 0.3, N_SAMPLES)
    common = [(sample, 122, 132, cn) for sample, cn in enumerate(genotypes) if cn != 2]
    family = [(sample, 500, 515, 1) for sample in (8, 300, 301, 559)]
    rare = [(0, 60, 68, 1), (290, 180, 290, 3), (401, 830, 835, 0), (7, 600, 800, 3)]
    planted = plant(truth, common + family + rare)
    counts = truth.counts()
    result = truth.run(counts, learning_targets=400, block_targets=512)
    return SimpleNamespace(truth=truth, counts=counts, planted=planted, result=result)


def test_large_cohort_finds_its_events(case):
    assert events(case.result) == case.planted


def test_cuts_change_no_call(case):
    other = case.truth.run(case.counts, learning_targets=400, block_targets=64)
    pd.testing.assert_frame_equal(other.calls, case.result.calls, rtol=1e-3, atol=0.11)


def test_groups_of_samples_change_no_call(case, monkeypatch):
    monkeypatch.setattr("covmodel.blocks.block.GROUP_SAMPLES", 256)
    monkeypatch.setattr("covmodel.fit.broad.GROUP_SAMPLES", 256)
    wide = case.truth.run(case.counts, learning_targets=400, block_targets=128)
    pd.testing.assert_frame_equal(wide.calls, case.result.calls, rtol=1e-3, atol=0.11)


def test_blocks_that_do_not_fit_are_read_again(case, monkeypatch):
    monkeypatch.setattr("covmodel.blocks.memory.IN_PROCESS_BYTES", 4 * N_SAMPLES * 900)  # room for one block
    with cohort_from_array(case.counts, case.truth.targets, case.truth.names) as cohort:
        workspace = Workspace(cohort, options=Options(learning_targets=400, block_targets=512))
        pd.testing.assert_frame_equal(workspace.call().calls, case.result.calls, check_exact=True)
    first, second = workspace._driver.problem.all_blocks.blocks
    assert isinstance(first.result(), HeldBlock)
    assert not isinstance(second.result(), HeldBlock)


def peak_bytes(n_targets, n_samples):
    """Return the most memory that a run of a cohort of this shape allocates."""
    truth = Truth({"1": n_targets}, n_samples)
    with cohort_from_array(truth.counts(), truth.targets, truth.names) as cohort:
        workspace = Workspace(cohort, threads=1, options=Options(learning_targets=256, block_targets=256))
        tracemalloc.start()
        try:
            assert len(workspace.call().targets) == n_targets
            _, peak = tracemalloc.get_traced_memory()
            return peak
        finally:
            tracemalloc.stop()


def test_memory_does_not_follow_the_cohort(monkeypatch):
    def run_plainly(function, *arguments, **options):
        return function(*arguments, **options)

    monkeypatch.setattr("covmodel.blocks.memory.IN_PROCESS_BYTES", 0)
    monkeypatch.setattr("covmodel.blocks.pool._run", run_plainly)
    monkeypatch.setattr("covmodel.hmm.broad.MAX_WINDOWS", 64)  # as if both cohorts were past the real bound
    peak_bytes(12_000, 200)  # compiles and loads the kernels, whose memory would otherwise count
    added_bytes = peak_bytes(12_000, 200) - peak_bytes(4_000, 200)
    added_cells = (12_000 - 4_000) * 200
    assert added_bytes < np.dtype(np.int16).itemsize * added_cells
