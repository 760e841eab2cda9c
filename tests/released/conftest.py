import shutil
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def released_files(tmp_path, monkeypatch):
    """Run the test in a copy of the files that 0.1.0 wrote, so that no fault can change them."""
    folder = tmp_path / "released"
    shutil.copytree(FIXTURES / "release-0.1.0", folder)
    shutil.copytree(FIXTURES / "format-1.zarr", folder / "format-1.zarr")
    monkeypatch.chdir(folder)
