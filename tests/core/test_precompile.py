"""Helper processes compile a first run's kernels, so that the run finds them on disk."""

import inspect

import numba

from covmodel.core import precompile
from covmodel.core.kernels import _nothing
from tests.core.test_kernel_cache import came_from_disk, package  # noqa: F401 (a fixture)


def test_the_list_names_functions_as_they_are():
    """If this fails, run `make signatures`."""
    for line in precompile.SIGNATURES.read_text().splitlines():
        function, types = precompile.listed_function(line)
        assert len(inspect.signature(function.py_func).parameters) == len(types), line
        assert all(isinstance(one, numba.types.Type) for one in types), line


def test_a_helper_leaves_the_kernel_that_a_call_needs(package, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setattr(precompile, "SIGNATURES", tmp_path / "signatures.txt")
    precompile.SIGNATURES.write_text("example.caller ours (int64,)\nexample.gone away (int64,)\n")
    precompile._help(0, 1)
    kernel = package.load().ours
    assert kernel(3) == 7
    assert came_from_disk(kernel)


def test_helpers_start_once_on_spare_threads_and_end_with_the_run():
    for threads, function, n_helpers in [(1, _nothing.py_func, 0), (3, inspect.stack, 0), (3, _nothing.py_func, 2)]:
        with precompile.precompiling(threads):
            precompile.note_missing(function)
            precompile.note_missing(function)
            helpers = list(precompile._helpers)
        assert len(helpers) == n_helpers
        assert all(helper.returncode is not None for helper in helpers)
