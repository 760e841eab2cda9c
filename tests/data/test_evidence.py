"""The evidence gives back what was written, to within its rounding, however it is read."""

import numpy as np
import pytest
import zarr

from covmodel.blocks import chunks
from covmodel.data.evidence import STEPS_PER_LOG, EvidenceStore
from covmodel.hmm.emissions import Evidence

SHAPE = (300, 530)
RNG = np.random.default_rng(0)
WRITTEN = Evidence(
    counts_ts=RNG.integers(-1, 10**6, SHAPE, dtype=np.int32),
    expected_ts=np.exp(RNG.uniform(-5, 18, SHAPE)).astype(np.float32),
    dispersion_ts=np.exp(RNG.uniform(-10, 3, SHAPE)).astype(np.float32),
    leak_t=np.repeat(np.float32([0, 0.25, 0]), 100),
)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("evidence") / "evidence"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "MIN_TILE_CELLS", 5000)
        store = EvidenceStore.create(path, 128, np.zeros(SHAPE[0]), np.full((1, SHAPE[1]), 2), np.ones(SHAPE[1]))
    store.write(0, WRITTEN)
    store.write_leaks(WRITTEN.leak_t)
    return store


def test_predictions_are_rounded_without_bias(store):
    read = store.read(np.arange(SHAPE[0]))
    np.testing.assert_array_equal(read.counts_ts, WRITTEN.counts_ts)
    for name, limit in [("expected_ts", 0.002), ("dispersion_ts", 0.032)]:
        error_ts = np.log(getattr(read, name) / getattr(WRITTEN, name))
        assert np.abs(error_ts).max() < limit
        assert abs(error_ts.mean()) < limit / 100


def test_zarr_reads_the_logs_in_their_documented_steps(store):
    group = zarr.open_group(store.path, mode="r")
    assert group.attrs["steps_per_log"] == STEPS_PER_LOG == {"log_expected": 1024, "log_dispersion": 64}
    read = store.read(np.arange(SHAPE[0]))
    np.testing.assert_allclose(np.exp(group["log_expected"][:] / 1024), read.expected_ts, rtol=1e-5)
    np.testing.assert_allclose(np.exp(group["log_dispersion"][:] / 64), read.dispersion_ts, rtol=1e-5)


@pytest.mark.parametrize("n_cells", [0, 1, 3000])
def test_single_cells_are_those_of_whole_rows(store, n_cells):
    row_n, sample_n = np.random.default_rng(1).integers(0, SHAPE, (n_cells, 2)).T
    whole = store.read(np.arange(SHAPE[0])).cells(row_n, sample_n)
    for name, values_n in vars(store.cells(row_n, sample_n)).items():
        np.testing.assert_allclose(values_n, getattr(whole, name), rtol=1e-6)
