"""Machine code is kept on disk, and is used again only while all the code that went into it is unchanged."""

import sys
from importlib import import_module, invalidate_caches
from types import SimpleNamespace

import numba
import pytest

from covmodel.core import numba_internals
from covmodel.errors import DependencyError

CALLER = """
import numba
from covmodel.core.kernels import compiled
from example import constants
from example.callee import change

def plain(x):
    return change(x) + constants.OFFSET

ours = compiled(plain)

@numba.njit(cache=True)
def numbas(x):
    return change(x)
"""

CALLEE = """
import numba
import numpy as np

TABLE = np.array([0, 1])

@numba.njit(error_model="numpy")
def inner(x):
    return x * 2

@numba.njit
def change(x, extra=0):
    return inner(x) + TABLE[1:][0] + extra
"""


class Package:
    """A package whose kernel calls functions in another file."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        (folder / "__init__.py").touch()
        (folder / "caller.py").write_text(CALLER)
        (folder / "callee.py").write_text(CALLEE)
        (folder / "constants.py").write_text("OFFSET = 0")

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        (self.folder / name).write_text(text.replace(old, new))

    def forget(self):
        for name in list(sys.modules):
            if name.partition(".")[0] == "example":
                del sys.modules[name]

    def load(self):
        """Import the kernel's module afresh, as a new process would."""
        self.forget()
        invalidate_caches()
        return import_module("example.caller")


@pytest.fixture
def package(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # Python can miss an edit within the same second
    package = Package(tmp_path / "example")
    yield package
    package.forget()


def came_from_disk(kernel):
    return bool(kernel.stats.cache_hits)


def test_unchanged_code_is_not_compiled_again(package):
    first = package.load().ours
    assert first(3) == 7
    assert not came_from_disk(first)

    package.edit("callee.py", "TABLE =", "# A comment changes no code.\nTABLE =")
    second = package.load().ours
    assert second(3) == 7
    assert came_from_disk(second)


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        ("callee.py", "inner(x) + TABLE", "inner(x) - TABLE", 5),
        ("callee.py", "x * 2", "x * 31", 94),
        ("callee.py", "[0, 1]", "[0, 4]", 10),
        ("callee.py", "[1:]", "[0:]", 6),
        ("callee.py", "extra=0", "extra=2", 9),
        ("callee.py", '"numpy"', '"python"', 7),
        ("constants.py", "0", "5", 12),
    ],
    ids=["callee", "callee's callee", "array", "slice", "default", "compiler option", "module's constant"],
)
def test_a_change_in_another_file_renews_the_kernel(package, file, old, new, expected):
    assert package.load().ours(3) == 7
    package.edit(file, old, new)
    kernel = package.load().ours
    assert kernel(3) == expected
    assert not came_from_disk(kernel)


def test_numbas_own_cache_misses_such_a_change(package):
    """This shows that the test above sets up the fault. If it fails, Numba has mended its cache."""
    assert package.load().numbas(3) == 7
    package.edit("callee.py", "x * 2", "x * 31")
    assert package.load().numbas(3) == 7


def test_a_process_that_outlives_an_upgrade_leaves_no_stale_kernel(package):
    imported_before = package.load().ours
    package.edit("callee.py", "x * 2", "x * 31")
    assert imported_before(3) == 7
    assert package.load().ours(3) == 94


def test_a_damaged_file_is_compiled_again(package):
    assert package.load().ours(3) == 7
    (path,) = package.folder.rglob("*.nbc")
    path.write_bytes(path.read_bytes()[:500])
    assert package.load().ours(3) == 7


def test_a_numba_whose_cache_has_changed_is_named():
    with pytest.raises(DependencyError, match=rf"numba .* {numba.__version__} .*_cache.* pip install 'numba=="):
        numba_internals.cached(SimpleNamespace(py_func=abs))
