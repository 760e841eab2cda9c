"""The GPU path. Without a GPU, its array code runs on a stand-in for CuPy and its kernels in CUDA's simulator."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from covmodel import Options, Workspace, cohort_from_array
from covmodel.core import device
from covmodel.core.kernels import Kernel
from tests.support.cohorts import WITH_SEX, Truth, events, passing, plant
from tests.support.strict_cupy import DeviceArray, StrictCupy, unwrap

# The simulator is chosen when Numba is imported, so it needs a process of its own.
SIMULATE = """
import importlib, pickle, sys
import numpy as np
sys.setswitchinterval(100)  # the simulator's threads race if one is interrupted in a device function
for module, name, arguments in pickle.load(sys.stdin.buffer):
    kernel = getattr(importlib.import_module(module), name)
    wanted = [argument.copy() for argument in arguments]
    kernel.cpu(*wanted)
    kernel.launch(*arguments)
    for found, value in zip(arguments, wanted):
        np.testing.assert_allclose(found, value, rtol=2e-3, atol=2e-3, err_msg=name)
    print(name)
"""


small_and_large = pytest.mark.parametrize("n_samples", [30, 130])  # they take different paths


def calls_on(chosen, truth, counts, **options):
    with cohort_from_array(counts, truth.targets, truth.names) as cohort:
        return Workspace(cohort, device=chosen, threads=1, options=Options(**options)).call()


def assert_gpu_agrees_with_cpu(n_samples, **options):
    truth = Truth(WITH_SEX, n_samples)
    truth.copies[122:132] = 2 - truth.rng.binomial(2, 0.3, n_samples)  # a common deletion
    truth.copies[600:800, 4] = 1.6  # a mosaic loss
    plant(truth, [(0, 250, 262, 1), (3, 830, 835, 0)])
    counts = truth.counts()
    counts[:, 29] = 0
    on_cpu = calls_on("cpu", truth, counts, learning_targets=400, **options)
    on_gpu = calls_on("gpu", truth, counts, learning_targets=400, **options)
    assert on_gpu.run["devices"] == ["gpu"]
    assert len(passing(on_gpu)) > 10
    pd.testing.assert_frame_equal(passing(on_gpu), passing(on_cpu), rtol=1e-2, atol=0.11)


@pytest.mark.skipif(device.resolve_device("auto") != "gpu", reason="no GPU, or the gpu extra is not installed")
@small_and_large
def test_real_gpu(n_samples):
    assert_gpu_agrees_with_cpu(n_samples, block_targets=256)


def pretend_gpu(monkeypatch, free_bytes):
    """Give this process a GPU whose arrays are the stand-in's, and whose kernels run on the CPU."""
    monkeypatch.setitem(sys.modules, "cupy", StrictCupy(free_bytes))
    monkeypatch.setattr(device, "_why_no_gpu", lambda: None)
    monkeypatch.setattr(Kernel, "launch", lambda kernel, *arrays: kernel.cpu(*unwrap(arrays)))


def test_the_stand_in_refuses_what_cupy_refuses():
    cupy = StrictCupy(free_bytes=0)
    values = cupy.arange(6.0)
    with pytest.raises(TypeError, match="host array"):
        values + np.ones(6)
    with pytest.raises(TypeError, match="device array"):
        np.asarray(values)
    with pytest.raises(NotImplementedError, match="contiguous"):
        cupy.interp(values[::2], values, values)
    assert cupy.interp(values[::2].copy(), values, values).get().tolist() == [0, 2, 4]


@small_and_large
def test_block_code_keeps_host_and_device_apart(monkeypatch, n_samples):
    pretend_gpu(monkeypatch, 2**30)
    assert_gpu_agrees_with_cpu(n_samples, block_targets=256)


@pytest.mark.parametrize(("free_bytes", "n_blocks"), [(2**34, 1), (2**26, 3), (2**22, 5)])
def test_blocks_follow_free_gpu_memory(monkeypatch, free_bytes, n_blocks):
    pretend_gpu(monkeypatch, free_bytes)
    truth = Truth({"1": 2500}, 130)
    plant(truth, [(0, 1020, 1030, 1)])
    with cohort_from_array(truth.counts(), truth.targets, truth.names) as cohort:
        workspace = Workspace(cohort, device="gpu", threads=2, options=Options(learning_targets=256))
        assert events(workspace.call()) == {(0, 1020, 1030, 1)}
    assert len(workspace._driver.problem.all_blocks.blocks) == n_blocks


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


def test_every_kernel_in_the_cuda_simulator(monkeypatch):
    first_calls = {}
    run = Kernel.__call__

    def record(kernel, *arrays):
        # Arrays that are not filled yet may hold anything.
        first_calls.setdefault(kernel, [np.nan_to_num(array).clip(-(10**9), 10**9) for array in arrays])
        run(kernel, *arrays)

    monkeypatch.setattr(Kernel, "__call__", record)
    monkeypatch.setattr(np, "empty_like", np.zeros_like)
    monkeypatch.setattr("covmodel.fit.passes.MIN_SAMPLES_WITHOUT_HMM", 1)
    monkeypatch.setattr("covmodel.em.samples.SAFE_SHIFT", 0)  # so that the line search runs
    truth = Truth({"1": 140}, 7)
    plant(truth, [(0, 1, 6, 1), (3, 2, 3, 0)])
    calls_on("cpu", truth, truth.counts(), block_targets=4, learning_targets=64)
    modules = [module for name, module in sys.modules.items() if name.startswith("covmodel.")]
    assert set(first_calls) == {
        value for module in modules for value in vars(module).values() if isinstance(value, Kernel)
    }

    jobs = [(kernel.__module__, kernel.__name__, arrays) for kernel, arrays in first_calls.items()]
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}
    done = subprocess.run(
        [sys.executable, "-c", SIMULATE], input=pickle.dumps(jobs), env=environment, capture_output=True
    )
    assert done.stdout.decode().split() == [name for _, name, _ in jobs], done.stderr.decode()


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
