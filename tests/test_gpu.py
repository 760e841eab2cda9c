"""The GPU path. Without a GPU, its array code runs on a stand-in for CuPy and its kernels in CUDA's simulator."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from cohorts import WITH_SEX, Truth, passing, plant
from strict_cupy import StrictCupy, unwrap

from covmodel import Options, Workspace, cohort_from_array
from covmodel.blocks import device
from covmodel.blocks.kernels import Kernel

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


def calls_on(chosen, truth, counts, **options):
    with cohort_from_array(counts, truth.targets, truth.names) as cohort:
        return Workspace(cohort, device=chosen, threads=1, options=Options(**options)).call()


def assert_gpu_agrees_with_cpu():
    truth = Truth(WITH_SEX, 30)
    truth.copies[122:132], truth.copies[600:800, 4] = 2 - truth.rng.binomial(2, 0.3, 30), 1.6
    plant(truth, [(0, 250, 262, 1), (3, 830, 835, 0)])
    counts = truth.counts()
    counts[:, 29] = 0
    on_cpu, on_gpu = (calls_on(name, truth, counts, block_targets=256, learning_targets=400) for name in ("cpu", "gpu"))
    assert on_gpu.run["devices"] == ["gpu"]
    assert len(passing(on_gpu)) > 10
    pd.testing.assert_frame_equal(passing(on_gpu), passing(on_cpu), rtol=1e-2, atol=0.11)


@pytest.mark.skipif(device.resolve_device("auto") != "gpu", reason="no GPU, or the gpu extra is not installed")
def test_real_gpu():
    assert_gpu_agrees_with_cpu()


def test_block_code_keeps_host_and_device_apart(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", StrictCupy(2**30))
    monkeypatch.setattr(device, "_why_no_gpu", lambda: None)
    monkeypatch.setattr(Kernel, "launch", lambda kernel, *arrays: kernel.cpu(*unwrap(arrays)))
    assert_gpu_agrees_with_cpu()


def test_every_kernel_in_the_cuda_simulator(monkeypatch):
    first_calls, run = {}, Kernel.__call__

    def record(kernel, *arrays):
        # Arrays that are not filled yet may hold anything.
        first_calls.setdefault(kernel, [np.nan_to_num(array).clip(-(10**9), 10**9) for array in arrays])
        run(kernel, *arrays)

    monkeypatch.setattr(Kernel, "__call__", record)
    monkeypatch.setattr(np, "empty_like", np.zeros_like)
    truth = Truth({"1": 30}, 7)
    plant(truth, [(0, 1, 6, 1), (3, 2, 3, 0)])
    calls_on("cpu", truth, truth.counts(), block_targets=4)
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
