"""A result folder is the same however its writing is shared out, and a fault in a worker leaves nothing."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from covmodel import Result, connect
from covmodel.io.tsv import tsv_bytes
from tests.support.awkward import awkward_result


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    out = tmp_path_factory.mktemp("whole") / "out"
    awkward_result().save(out, threads=1)
    return out


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr("covmodel.data.table_files.MIN_SENT_FIELDS", 200)
    monkeypatch.setattr("covmodel.data.table_files.PART_FIELDS", 500)
    monkeypatch.setattr("covmodel.data.result_folder.MIN_SENT_BYTES", 10_000)
    monkeypatch.setattr("covmodel.report.cells.TASK_CELLS", 1)


def contents(folder):
    """Return what each entry of a folder holds, but for the files with times in them."""
    paths = [path for path in folder.rglob("*") if path.name not in ("run.json", "arrays.npz")]
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in paths}


def test_threads_write_the_same_bytes_in_many_parts(whole, tmp_path, small_parts):
    awkward_result().save(tmp_path / "out", threads=3)
    assert contents(tmp_path / "out") == contents(whole)


def test_a_cluster_writes_the_same_bytes_in_many_parts(whole, tmp_path, small_parts):
    with connect(workers=1) as client:
        awkward_result().save(tmp_path / "out", client=client)
    assert contents(tmp_path / "out") == contents(whole)
    checksums = [json.loads((out / "run.json").read_text())["files"] for out in (whole, tmp_path / "out")]
    assert checksums[0].keys() == checksums[1].keys()
    assert {name for name in checksums[0] if checksums[0][name] != checksums[1][name]} <= {"model/arrays.npz"}


def test_a_changed_result_is_saved_as_it_stands(whole, tmp_path, small_parts):
    loaded = Result.load(whole)
    calls = loaded.calls[::-2].assign(quality=lambda table: table["quality"] + 1000)
    replace(loaded, calls=calls).save(tmp_path / "out")
    pd.testing.assert_frame_equal(Result.load(tmp_path / "out").calls, calls.reset_index(drop=True))


def test_a_fault_in_a_task_leaves_nothing(tmp_path, small_parts, monkeypatch):
    def fail(*_arguments):
        raise OSError("No space left on device")

    monkeypatch.setattr("covmodel.data.table_files._text", fail)
    with pytest.raises(OSError, match="No space"):
        awkward_result().save(tmp_path / "out", threads=2)
    assert list(tmp_path.iterdir()) == []


def test_numbers_and_flags_are_spelt_alike_beside_a_quoted_field():
    table = pd.DataFrame({"name": ["a", 'b"'], "number": [1.0, np.nan], "flag": [True, False]})
    assert bytes(tsv_bytes(table[:1])) == b"name\tnumber\tflag\na\t1\ttrue\n"
    assert bytes(tsv_bytes(table)) == b'name\tnumber\tflag\na\t1\ttrue\n"b"""\t\tfalse\n'
