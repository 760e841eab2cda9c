"""The stored matrix gives back what was written, and refuses what is lost or damaged."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zarr

from covmodel import InputError
from covmodel.blocks import chunks
from covmodel.blocks.store import MISSING, MatrixStore

COUNTS = np.random.default_rng(0).integers(MISSING, 10**9, (1030, 601), dtype=np.int32)
COUNTS[:512] %= 1000  # so that some tiles can be compressed
COUNTS[3, 5] = MISSING
CHUNK_ROWS = 512


def create_tiled(path, shape, chunk_rows):
    return MatrixStore.create_tiled(path, shape, chunk_rows, dtype="int32", shuffle="bitshuffle")


CREATORS = {"whole": MatrixStore.create, "tiled": create_tiled}


@pytest.fixture(scope="module", autouse=True)
def small_tiles():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "MIN_TILE_CELLS", 10_000)
        yield


@pytest.fixture(scope="module", params=CREATORS)
def store(request, tmp_path_factory):
    store = CREATORS[request.param](tmp_path_factory.mktemp("store") / "counts", COUNTS.shape, CHUNK_ROWS)
    store.write(CHUNK_ROWS, COUNTS[CHUNK_ROWS:])
    store.write(0, COUNTS[:CHUNK_ROWS])
    return store


@pytest.mark.parametrize(
    "rows", [np.arange(1030), np.arange(511, 513), np.r_[3:9, 240:600, 1029], np.array([7, 7, 9, 800]), np.arange(0)]
)
def test_reads_the_rows_asked_for(store, rows):
    counts = store.read(rows)
    assert counts.dtype == np.int32 and counts.flags.c_contiguous
    np.testing.assert_array_equal(counts, COUNTS[rows])


@pytest.mark.parametrize("columns", [[600], [0, 0, 2], np.arange(201), np.r_[190:410, 599], []])
def test_reads_the_columns_asked_for(store, columns):
    rows = np.r_[0:130, 500:1030:7]
    np.testing.assert_array_equal(store.read(rows, np.array(columns, int)), COUNTS[rows][:, columns])


@pytest.mark.parametrize("kind", CREATORS)
@pytest.mark.parametrize(("shape", "chunk_rows"), [((1030, 601), 512), ((1030, 3), 97), ((5, 257), 64), ((1, 1), 64)])
def test_zarr_reads_the_same_counts(tmp_path, kind, shape, chunk_rows):
    counts = COUNTS[: shape[0], : shape[1]]
    store = CREATORS[kind](tmp_path / "counts", shape, chunk_rows)
    store.write(0, counts)
    np.testing.assert_array_equal(zarr.open_array(store.path, mode="r")[:], counts)
    assert MatrixStore.open(store.path) == store
    np.testing.assert_array_equal(store.read(np.arange(shape[0])), counts)


def test_a_few_cells_need_only_their_tiles(tmp_path):
    store = create_tiled(tmp_path / "counts", COUNTS.shape, CHUNK_ROWS)
    store.write(0, COUNTS)
    with open(store.path / "c.0.0", "r+b") as file:
        file.write(b"damage")
    np.testing.assert_array_equal(store.read(np.arange(1030), np.array([300])), COUNTS[:, [300]])
    np.testing.assert_array_equal(store.read(np.arange(100, 110)), COUNTS[100:110])
    with pytest.raises(InputError, match="is damaged"):
        store.read(np.array([0]), np.array([0]))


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
        store.write(CHUNK_ROWS, COUNTS[:10])


def test_a_lost_chunk_is_an_error_and_not_a_no_call(tmp_path):
    with pytest.raises(InputError, match="is missing"):
        MatrixStore.create(tmp_path / "counts.zarr", (5, 2)).read(np.arange(5))


DAMAGES = {
    "cut": lambda data: data[:-9],
    "emptied": lambda data: b"",
    "changed at the start": lambda data: data[:70] + b"?" + data[71:],
    "changed at the end": lambda data: data[:-7] + b"?" + data[-6:],
}


@pytest.mark.parametrize("kind", CREATORS)
@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_chunk_is_an_error_and_not_a_count(tmp_path, kind, damage):
    store = CREATORS[kind](tmp_path / "counts", (20, 601), CHUNK_ROWS)
    store.write(0, COUNTS[:20])
    (store.path / "c.0.0").write_bytes(DAMAGES[damage]((store.path / "c.0.0").read_bytes()))
    with pytest.raises(InputError, match="is damaged"):
        store.read(np.arange(20))
