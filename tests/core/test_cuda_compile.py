"""Every kernel is compiled to machine code for an H100. That needs NVIDIA's compiler, but no GPU or driver."""

import pkgutil
import subprocess
from importlib import import_module, metadata
from types import SimpleNamespace

import numba
import numpy as np
import pytest

import covmodel
from covmodel import Options, Workspace, cohort_from_array
from covmodel.core.kernels import Kernel, lanes
from tests.support.cohorts import Truth, plant

CAPABILITY = (9, 0)
ARCHITECTURE = "sm_90"


@pytest.fixture
def to_cubin(monkeypatch, tmp_path):
    """Return a function that compiles a kernel for some argument types, and returns its machine code."""
    try:
        metadata.distribution("numba-cuda")
        metadata.distribution("nvidia-cuda-nvrtc-cu12")
        ptxas = metadata.distribution("nvidia-cuda-nvcc-cu12").locate_file("nvidia/cuda_nvcc/bin/ptxas")
    except metadata.PackageNotFoundError as error:
        pytest.skip(f"{error.name} is not installed")
    if np.lib.NumpyVersion(np.__version__) >= "2.5.0":
        pytest.skip("numba-cuda needs NumPy below 2.5")
    from numba.cuda import compile_ptx, dispatcher

    # Functions that a kernel calls are compiled for "the current device".
    monkeypatch.setattr(dispatcher, "get_current_device", lambda: SimpleNamespace(compute_capability=CAPABILITY))

    def to_cubin(kernel, types):
        ptx, _ = compile_ptx(kernel.gpu.py_func, types, cc=CAPABILITY)
        (tmp_path / "kernel.ptx").write_text(ptx)
        subprocess.run([ptxas, "-arch", ARCHITECTURE, "kernel.ptx", "-o", "kernel.cubin"], cwd=tmp_path, check=True)
        return (tmp_path / "kernel.cubin").read_bytes()

    return to_cubin


def every_kernel():
    modules = [import_module(found.name) for found in pkgutil.walk_packages(covmodel.__path__, "covmodel.")]
    return {value for module in modules for value in vars(module).values() if isinstance(value, Kernel)}


def types_in_a_run(monkeypatch):
    """Return the argument types with which a run calls each kernel."""
    found = {}
    run = Kernel.__call__

    def record(kernel, *arguments):
        found.setdefault(kernel, set()).add(tuple(map(numba.typeof, arguments)))
        run(kernel, *arguments)

    monkeypatch.setattr(Kernel, "__call__", record)
    for n_samples in (20, 200):  # small and large cohorts take different paths
        truth = Truth({"1": 300, "X": 60, "Y": 10}, n_samples)
        truth.copies[122:132] = 2 - truth.rng.binomial(2, 0.3, n_samples)
        plant(truth, [(0, 60, 70, 1), (3, 200, 205, 0)])
        with cohort_from_array(truth.counts(), truth.targets, truth.names) as cohort:
            Workspace(cohort, device="cpu", threads=1, options=Options(block_targets=64, learning_targets=128)).call()
    return found


def test_every_kernel_compiles_with_the_types_that_a_run_gives_it(to_cubin, monkeypatch, subtests):
    types = types_in_a_run(monkeypatch)
    assert types
    for kernel in sorted(every_kernel() | types.keys(), key=lambda kernel: kernel.__name__):
        with subtests.test(f"{kernel.__module__}.{kernel.__name__}"):
            assert kernel in types, "the run never called this kernel"
            for signature in types[kernel]:
                cubin = to_cubin(kernel, signature)
                assert cubin.startswith(b"\x7fELF") and kernel.__name__.encode() in cubin


def test_a_kernel_that_only_the_cpu_can_run_is_caught(to_cubin):
    @Kernel
    def sorts(values_n):
        for n in lanes(len(values_n)):
            values_n[n] = sorted(values_n)[0]

    with pytest.raises(Exception, match="sorted"):
        to_cubin(sorts, (numba.float32[::1],))
