"""Each kernel's CUDA C++ compiles for an H100, and on a simulated grid it gives the CPU's results. No GPU is needed."""

import pkgutil
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pytest

import covmodel
from covmodel.core.arrays import F32
from covmodel.core.kernels import Kernel, lanes, rows, scalar, tally
from tests.support import strict_cupy
from tests.support.gpu_runs import eventful_truth, result_on
from tests.support.simulated_grid import SimulatedGrid, cupy_headers

pytestmark = pytest.mark.skipif(find_spec("cupy") is None, reason="CuPy is not installed")

ARCHITECTURE = "sm_90"
# The two compilers fuse different multiplications and additions. So now and then a value falls into another bin.
MAX_DIFFERING_SHARE = 0.002


@scalar
def _swapped(pair):
    return pair[1], pair[0]


@Kernel
def _use_the_dialect(out_tjs, byte_ts, is_set_s, scale, shift, counts_j, totals_sj):
    for t in rows(len(out_tjs)):
        out_js = out_tjs[t]
        for s in lanes(byte_ts.shape[1]):
            signed = byte_ts[t, s]  # a keyword of C++
            state = (F32(0), F32(1))
            for _ in range(signed % 3):
                state = _swapped(state)
            out_js[0, s] = state[0] * scale
            out_js[1, s] = signed * signed + signed
            out_js[2, s] = (signed > 100) + (signed > 50)
            out_js[3, s] = is_set_s[s] & ~(signed > 100)
            out_js[4, s] = (signed - shift) // 7 + (signed - shift) % 5
            out_js[5, s] = 0.5 if 10 < signed <= 200 else signed
            out_js[6, s] = np.int8(signed)
            byte_ts[t, s] = F32(signed) * F32(0.7)
            tally(counts_j, signed % 4, 1)
            tally(totals_sj, (s, signed % 2), signed - shift)


@Kernel
def _sum_with_a_race(values_ts, total_t):
    for t in rows(values_ts.shape[0]):
        for s in lanes(values_ts.shape[1]):
            total_t[t] += values_ts[t, s]


def copies(arguments):
    return [argument.copy() if isinstance(argument, np.ndarray) else argument for argument in arguments]


def every_kernel():
    modules = [import_module(found.name) for found in pkgutil.walk_packages(covmodel.__path__, "covmodel.")]
    return {value for module in modules for value in vars(module).values() if isinstance(value, Kernel)}


@pytest.fixture(scope="module")
def calls():
    """Return kernels with arguments that small runs gave them: the first and the last of each set of types."""
    found = {}
    run = Kernel.__call__

    def record(kernel, *arguments):
        values = strict_cupy.unwrap(arguments, strict=False)
        if values[0].size:
            types = tuple((np.asarray(value).dtype, np.ndim(value)) for value in values)
            found.setdefault((kernel, types), [])[1:] = [copies(values)]
        run(kernel, *arguments)

    with pytest.MonkeyPatch.context() as monkeypatch:
        strict_cupy.pretend_gpu(monkeypatch, 2**30)
        monkeypatch.setattr(Kernel, "__call__", record)
        monkeypatch.setattr("covmodel.em.samples.SAFE_SHIFT", 0)  # so that the line search runs
        truth, counts = eventful_truth(130)
        result_on("gpu", truth, counts)
        small = result_on("gpu", truth, counts, slice(30))
        small.genotype(truth.interval(122, 132))
        for update in (False, True):
            result_on("gpu", truth, counts, slice(30, 38), model=small.model, update=update)
    return [(kernel, arguments) for (kernel, _), of_types in found.items() for arguments in of_types]


@pytest.fixture(scope="module")
def name_by_code(calls):
    return {kernel.gpu.plan(*arguments).code: kernel.__name__ for kernel, arguments in calls}


def compile_for_h100(source):
    """Return machine code from NVIDIA's compiler. CuPy's usual way to call it would ask for a GPU."""
    from cupy.cuda import nvrtc

    from covmodel.core.translation import OPTIONS, PRELUDE

    program = nvrtc.createProgram(PRELUDE + source, "kernels.cu", [], [])
    includes = (f"-I{cupy_headers()}", f"-I{cupy_headers()}/cupy/_cccl/libcudacxx")
    try:
        nvrtc.compileProgram(program, [*OPTIONS, *includes, "-default-device", f"-arch={ARCHITECTURE}"])
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    return nvrtc.getCUBIN(program)


def assert_grid_agrees_with_cpu(grid, kernel, arguments):
    wanted = copies(arguments)
    kernel.cpu(*wanted)
    assert grid.run(kernel.gpu.plan(*arguments)) == 0, "threads store in one place"
    for number, (found, value) in enumerate(zip(arguments, wanted, strict=True)):
        differs = ~np.isclose(found, value, rtol=1e-3, atol=1e-3, equal_nan=True)
        assert differs.sum() <= MAX_DIFFERING_SHARE * differs.size, f"argument {number} differs"


def test_the_runs_reach_every_kernel(calls):
    assert not [kernel.__name__ for kernel in every_kernel() - {kernel for kernel, _ in calls}]


def test_the_runs_use_only_what_cupy_has(calls):
    import cupy

    assert not [name for name in strict_cupy.used_functions if not hasattr(cupy, name)]
    assert not [name for name in strict_cupy.used_attributes if not hasattr(cupy.ndarray, name)]


def test_every_kernel_compiles_for_an_h100(name_by_code):
    # As one file, they share the time that the headers take.
    source = "#undef KERNEL\n#define KERNEL __global__\n"
    for number, code in enumerate(name_by_code):
        source += f"namespace kernel_{number} {{\n{code}\n}}\n"
    machine_code = compile_for_h100(source)
    assert machine_code.startswith(b"\x7fELF")
    assert all(name.encode() in machine_code for name in name_by_code.values())


def test_every_kernel_gives_the_cpus_results_on_a_simulated_grid(calls, name_by_code, tmp_path, subtests):
    grid = SimulatedGrid(name_by_code, tmp_path)
    for kernel, arguments in calls:
        with subtests.test(f"{kernel.__module__}.{kernel.__name__}"):
            assert_grid_agrees_with_cpu(grid, kernel, copies(arguments))


def test_the_translation_follows_numba_and_a_race_is_seen(tmp_path, monkeypatch):
    monkeypatch.setattr("covmodel.core.cuda.MAX_GRID_ROWS", 2)  # so that a thread takes several rows
    rng = np.random.default_rng(0)
    byte_ts = rng.integers(0, 256, (150, 5), np.uint8).T
    is_set_s = (rng.random(300) < 0.5)[::-2]
    tallies = (np.zeros(4, np.int32), np.zeros((150, 2), np.int64))
    arguments = (np.zeros((5, 7, 150), F32), byte_ts, is_set_s, F32(1.5), 100, *tallies)
    code = _use_the_dialect.gpu.plan(*arguments).code
    race = _sum_with_a_race.gpu.plan(np.ones((2, 3)), np.zeros(2))
    grid = SimulatedGrid({code: "_use_the_dialect", race.code: "_sum_with_a_race"}, tmp_path)
    assert_grid_agrees_with_cpu(grid, _use_the_dialect, arguments)
    assert b"_use_the_dialect" in compile_for_h100(code)
    assert grid.run(race) > 0


def test_a_kernel_that_only_the_cpu_can_run_is_caught():
    @Kernel
    def sorts(values_n):
        for n in lanes(len(values_n)):
            values_n[n] = sorted(values_n)[0]

    with pytest.raises(TypeError, match="sorted"):
        sorts.gpu.plan(np.zeros(3, F32))
