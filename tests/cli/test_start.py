"""Commands start quickly, since they import only what they need."""

import subprocess
import sys

import pytest

SLOW_AND_OPTIONAL = {"cryptography", "dask", "distributed", "h5py", "matplotlib", "openpyxl", "rich", "xarray"}


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("covmodel, covmodel.cli.commands", {"numba", "numpy", "pandas"}),
        ("covmodel.cli.pipeline, covmodel.inputs.cohort", {"numba"}),
        ("covmodel.cli.pipeline, covmodel.counting.inputs, covmodel.workspace", {"jinja2"}),
    ],
)
def test_nothing_needless_is_imported(modules, unwanted):
    code = f"import sys, {modules}; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not (SLOW_AND_OPTIONAL | unwanted).intersection(imported)
