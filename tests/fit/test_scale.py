"""Memory follows the block: what is held, read again, tiled or left on the workers changes no call."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from covmodel import Options, Workspace, cohort_from_array
from covmodel.blocks.block import HeldBlock
from tests.support.cohorts import WITH_SEX, Truth, events, plant


@pytest.fixture(scope="module")
def case():
    """Enough samples for the approximate PCA, for tiles of samples, and for a first pass without the HMM."""
    truth = Truth(WITH_SEX, 560, depth=600)
    common = [(s, 122, 132, cn) for s, cn in enumerate(2 - truth.rng.binomial(2, 0.3, 560)) if cn != 2]
    family = [(s, 500, 515, 1) for s in (8, 300, 301, 559)]
    planted = plant(truth, [*common, *family, (0, 60, 68, 1), (290, 180, 290, 3), (401, 830, 835, 0), (7, 600, 800, 3)])
    counts = truth.counts()
    return truth, counts, planted, truth.run(counts, learning_targets=400, block_targets=512)


def test_large_cohort_finds_its_events(case):
    assert events(case[3]) == case[2]


def test_cuts_change_no_call(case):
    truth, counts, _, result = case
    other = truth.run(counts, learning_targets=400, block_targets=64)
    pd.testing.assert_frame_equal(other.calls, result.calls, rtol=1e-3, atol=0.11)


def test_blocks_that_do_not_fit_are_read_again(case, monkeypatch):
    truth, counts, _, result = case
    monkeypatch.setattr("covmodel.blocks.memory.IN_PROCESS_BYTES", 4 * 560 * 900)
    with cohort_from_array(counts, truth.targets, truth.names) as cohort:
        workspace = Workspace(cohort, options=Options(learning_targets=400, block_targets=512))
        pd.testing.assert_frame_equal(workspace.call().calls, result.calls, check_exact=True)
    assert [isinstance(block.result(), HeldBlock) for block in workspace._driver.problem.all_blocks.blocks] == [
        True,
        False,
    ]


def test_memory_does_not_follow_the_cohort(case, monkeypatch):
    monkeypatch.setattr("covmodel.blocks.memory.IN_PROCESS_BYTES", 0)
    monkeypatch.setattr("covmodel.blocks.pool._run", lambda function, *args, **options: function(*args, **options))

    def peak_bytes(n_targets):
        truth = Truth({"1": n_targets}, 200)
        with cohort_from_array(truth.counts(), truth.targets, truth.names) as cohort:
            workspace = Workspace(cohort, threads=1, options=Options(learning_targets=256, block_targets=256))
            tracemalloc.start()
            try:
                assert len(workspace.call().targets) == n_targets
                return tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()

    monkeypatch.setattr("covmodel.hmm.broad.MAX_WINDOWS", 64)  # as if both were past the real bound
    added_cells = 200 * (12_000 - 4_000)
    assert peak_bytes(12_000) - peak_bytes(4_000) < np.dtype(np.int16).itemsize * added_cells
