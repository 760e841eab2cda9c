"""Fixtures that several tests of inputs share."""

from pathlib import Path

import pytest

from covmodel.blocks import store
from covmodel.inputs.cohort import cohort_from_frame
from tests.support.inputs import STORED_FRAME, STORED_SEX


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """Save a store of several chunks in a new current folder, and return its path."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(store, "COMPRESSED_CHUNK_CELLS", 6)
    cohort_from_frame(STORED_FRAME, sex=STORED_SEX).save("cohort.zarr")
    return Path("cohort.zarr")
