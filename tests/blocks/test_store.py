"""The stored matrix gives back what was written, and refuses what is lost or damaged."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zarr

from covmodel import InputError
from covmodel.blocks.store import MISSING, MatrixStore

COUNTS = np.random.default_rng(0).integers(MISSING, 10**9, (1030, 1000), dtype=np.int32)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = MatrixStore.create(tmp_path_factory.mktemp("store") / "counts.zarr", COUNTS.shape, 250)
    store.write(500, COUNTS[500:])
    store.write(0, COUNTS[:500])
    return store


@pytest.mark.parametrize(
    "rows", [np.arange(1030), np.arange(249, 251), np.r_[3:9, 240:510, 1029], np.array([7, 7, 800]), np.arange(0)]
)
def test_reads_the_rows_asked_for(store, rows):
    counts = store.read(rows)
    assert counts.dtype == np.int32 and counts.flags.c_contiguous
    np.testing.assert_array_equal(counts, COUNTS[rows])


def test_zarr_reads_the_same_counts(store):
    np.testing.assert_array_equal(zarr.open_array(store.path, mode="r")[:], COUNTS)


def test_a_small_pickled_handle_serves_many_threads(store):
    handle = pickle.dumps(store)
    assert len(handle) < 500
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(pickle.loads(handle).read, np.array_split(np.arange(1030), 23)))
    np.testing.assert_array_equal(np.vstack(parts), COUNTS)


@pytest.mark.parametrize("rows", [[-1], [1030], [5, 4]])
def test_refuses_rows_out_of_range_or_order(store, rows):
    with pytest.raises(IndexError):
        store.read(np.array(rows))


def test_refuses_to_write_part_of_a_chunk(store):
    with pytest.raises(ValueError, match="whole chunks"):
        store.write(250, COUNTS[:10])


def test_a_lost_chunk_is_an_error_and_not_a_no_call(tmp_path):
    with pytest.raises(InputError, match="is missing"):
        MatrixStore.create(tmp_path / "counts.zarr", (5, 2)).read(np.arange(5))


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: b"", lambda data: data[:70] + b"?" + data[71:]]
)
def test_a_damaged_chunk_is_an_error_and_not_a_count(tmp_path, damage):
    store = MatrixStore.create(tmp_path / "counts.zarr", (20, 1000))
    store.write(0, COUNTS[:20])
    (store.path / "c.0.0").write_bytes(damage((store.path / "c.0.0").read_bytes()))
    with pytest.raises(InputError, match="is damaged"):
        store.read(np.arange(5))
