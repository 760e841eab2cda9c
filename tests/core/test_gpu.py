"""The GPU path. Without a GPU, its array code runs on a stand-in for CuPy. `test_translation` tests its kernels."""

import logging
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from covmodel import Options, Workspace, cohort_from_array
from covmodel.blocks import device_choice
from covmodel.blocks.block import HeldBlock
from covmodel.blocks.memory import measure_memory_budget
from covmodel.blocks.pool import Pool
from covmodel.core import device, streams
from covmodel.errors import CovmodelError
from tests.support.cohorts import WITH_SEX, Truth, events, passing, plant
from tests.support.gpu_runs import eventful_truth, result_on
from tests.support.strict_cupy import DeviceArray, StrictCupy, pretend_gpu

small_and_large = pytest.mark.parametrize("n_samples", [30, 130])  # they take different paths


def assert_gpu_agrees_with_cpu(n_samples):
    truth, counts = eventful_truth(n_samples)
    on_cpu = result_on("cpu", truth, counts)
    on_gpu = result_on("gpu", truth, counts, threads=2)
    assert on_gpu.run["devices"] == ["gpu"]
    assert len(passing(on_gpu)) > 10
    pd.testing.assert_frame_equal(passing(on_gpu), passing(on_cpu), rtol=1e-2, atol=0.11)


@pytest.mark.skipif(device.resolve_device("auto") != "gpu", reason="no GPU, or the gpu extra is not installed")
@small_and_large
def test_real_gpu(n_samples):
    assert_gpu_agrees_with_cpu(n_samples)


def test_the_stand_in_refuses_what_cupy_refuses():
    cupy = StrictCupy(free_bytes=0)
    values = cupy.arange(6.0)
    with pytest.raises(TypeError, match="host array"):
        values + np.ones(6)
    with pytest.raises(TypeError, match="device array"):
        np.asarray(values)
    with pytest.raises(NotImplementedError, match="contiguous"):
        cupy.interp(values[::2], values, values)
    with pytest.raises(NotImplementedError, match="reduceat"):
        cupy.maximum.reduceat(values, cupy.arange(2))
    with pytest.raises(TypeError, match="where"):
        values.sum(where=values > 0)
    assert cupy.interp(values[::2].copy(), values, values).get().tolist() == [0, 2, 4]


@small_and_large
def test_block_code_keeps_host_and_device_apart(monkeypatch, n_samples):
    pretend_gpu(monkeypatch, 2**30)
    assert_gpu_agrees_with_cpu(n_samples)


def test_blocks_follow_the_gpus_size_and_streams_its_free_memory(monkeypatch):
    def budget(free_bytes, gpu_bytes, threads):
        pretend_gpu(monkeypatch, free_bytes, gpu_bytes)
        return measure_memory_budget(Pool(None, threads), "gpu")

    usual = budget(2**33, 2**33, threads=1)
    crowded = budget(2**31, 2**33, threads=64)
    assert crowded.gpu_block_cells == usual.gpu_block_cells > budget(2**31, 2**31, threads=1).gpu_block_cells
    assert (usual.gpu_streams, crowded.gpu_streams) == (4, 1)


def test_results_do_not_depend_on_threads_or_free_memory(monkeypatch):
    truth = Truth({"1": 2500}, 130)
    plant(truth, [(0, 1020, 1030, 1)])
    counts = truth.counts()
    results = []
    for threads, free_bytes in [(1, 2**27), (5, 2**20)]:
        pretend_gpu(monkeypatch, free_bytes, gpu_bytes=2**27)
        results.append(result_on("gpu", truth, counts, threads=threads, options=Options(learning_targets=256)))
    assert events(results[0]) == {(0, 1020, 1030, 1)}
    pd.testing.assert_frame_equal(results[0].calls, results[1].calls, check_exact=True)
    np.testing.assert_array_equal(results[0].model.bias_t, results[1].model.bias_t)


def test_only_tasks_that_use_the_gpu_wait_for_a_stream(monkeypatch):
    pretend_gpu(monkeypatch, 2**30)
    monkeypatch.setattr(streams, "_streams", streams._Streams())
    streams.allow_streams(1)
    has_begun = threading.Event()

    def task(chosen):
        with streams.gpu_task():
            has_begun.set()
            return len(device.to_device(np.zeros(2), chosen))

    with ThreadPoolExecutor(2) as executor:
        with pytest.raises(ZeroDivisionError), streams.gpu_task():
            device.to_device(np.zeros(2), "gpu")
            waiting = executor.submit(task, "gpu")
            has_begun.wait()
            assert executor.submit(task, "cpu").result() == 2
            assert not waiting.done()
            raise ZeroDivisionError  # a task that fails gives its stream back too
        assert waiting.result() == 2


def test_blocks_on_a_gpu_are_told_from_those_on_the_host():
    rows = np.arange(2)
    assert device.holds_gpu_arrays((1, {"block": HeldBlock(rows=rows, counts_ts=DeviceArray(rows))}))
    assert not device.holds_gpu_arrays((1, {"block": HeldBlock(rows=rows, counts_ts=rows)}))


@pytest.fixture
def machine(monkeypatch):
    """Return a function that sets what a machine has, with a trial of the GPU that raises an error."""

    def fail():
        raise OSError("\nlibcublas.so.12: cannot open shared object file\nand more")

    def install(has_driver, modules):
        monkeypatch.setattr(device, "_has_driver", lambda: has_driver)
        monkeypatch.setattr(device, "find_spec", lambda name: find_spec("sys") if name in modules else None)
        monkeypatch.setitem(sys.modules, "covmodel.core.cuda", SimpleNamespace(prove_gpu=fail))
        device.why_no_gpu.cache_clear()

    yield install
    device.why_no_gpu.cache_clear()


@pytest.mark.parametrize(
    ("has_driver", "modules", "reason", "level"),
    [
        (False, [], "driver was not found", logging.INFO),
        (False, ["cupy", "nvidia"], "driver was not found", logging.INFO),
        (False, ["cupy", "nvidia", "nvidia.cublas"], "driver was not found", logging.WARNING),
        (True, [], "extra is not installed", logging.WARNING),
        (True, ["cupy"], "OSError: libcublas.so.12: cannot open shared object file)", logging.WARNING),
    ],
)
def test_auto_uses_the_cpu_and_says_why(machine, caplog, has_driver, modules, reason, level):
    machine(has_driver, modules)
    assert device.resolve_device("auto") == "cpu"
    with caplog.at_level(logging.INFO, "covmodel"):
        device_choice.explain_device(Pool(None, 1), "cpu")
        device_choice.explain_device(Pool(None, 1), "auto")
    (record,) = caplog.records
    assert reason in record.message
    assert record.levelno == level
    with pytest.raises(CovmodelError) as raised:
        device.resolve_device("gpu")
    assert reason in str(raised.value)


def test_a_sweep_returns_nothing_per_target_to_the_host(monkeypatch):
    pretend_gpu(monkeypatch, 2**34)
    fetched = []

    def fetch(array):
        fetched.append(array.host.shape)
        return array.host.copy()

    monkeypatch.setattr(DeviceArray, "get", fetch)
    truth = Truth({"1": 3001}, 20)
    with cohort_from_array(truth.counts(), truth.targets, truth.names) as cohort:
        workspace = Workspace(cohort, device="gpu", threads=1)
        workspace.fit()
        fetched.clear()
        workspace.step()
    assert fetched
    assert not [shape for shape in fetched if 3001 in shape]


def test_an_update_keeps_host_and_device_apart(monkeypatch):
    pretend_gpu(monkeypatch, 2**30)
    truth = Truth(WITH_SEX, 38)
    truth.log_bias[:, 30:] += truth.rng.normal(0, 0.2, (len(truth.targets), 1))
    plant(truth, [(31, 250, 262, 1)])
    counts = truth.counts()
    settings = {"model": truth.run(counts[:, :30]).model, "update": True, "options": Options(learning_targets=400)}
    with cohort_from_array(counts[:, 30:], truth.targets, truth.names[30:]) as cohort:
        on_cpu = Workspace(cohort, device="cpu", threads=1, **settings).call()
        on_gpu = Workspace(cohort, device="gpu", threads=1, **settings).call()
    assert events(on_gpu) == events(on_cpu) == {(1, 250, 262, 1)}
    np.testing.assert_allclose(on_gpu.model.bias_t, on_cpu.model.bias_t, atol=1e-3)
