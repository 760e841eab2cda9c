"""Cohorts that are saved as stores."""

import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
import zarr

from covmodel.blocks.store import MatrixStore
from covmodel.cli.store import store
from covmodel.errors import CovmodelError, InputError
from covmodel.inputs.cohort import cohort_from_frame, read_cohort
from tests.support.inputs import (
    STORED_COUNTS,
    STORED_FRAME,
    STORED_SEX,
    counts_of,
)


def snapshot(folder):
    """Return the bytes of every file in a folder."""
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_store_is_opened_in_place_and_never_changed(saved):
    before = snapshot(saved)
    original = cohort_from_frame(STORED_FRAME, sex=STORED_SEX)
    with read_cohort(saved) as cohort:
        assert cohort.store.path == (saved / "counts").absolute()
        assert not list(cohort.scratch.iterdir())
        pd.testing.assert_frame_equal(cohort.targets, original.targets)
        pd.testing.assert_frame_equal(cohort.samples, original.samples)
        assert cohort.fingerprint == original.fingerprint
        np.testing.assert_array_equal(counts_of(cohort), STORED_COUNTS)
    STORED_FRAME.iloc[:, :3].assign(E=[5, 1, 9, 3, 7]).to_csv("more.csv", index=False)
    with read_cohort([saved, "more.csv"]) as cohort:
        assert cohort.samples["declared_sex"].tolist() == ["XX", "XY", "unknown", "unknown"]
    assert snapshot(saved) == before
    np.testing.assert_array_equal(zarr.open_group(saved, mode="r")["counts"][:], STORED_COUNTS)


def test_a_store_of_format_1_still_opens():
    """Never write this fixture again: users keep their stores."""
    cohort = read_cohort(Path(__file__).parents[1] / "fixtures" / "format-1.zarr")
    assert cohort.targets.iloc[:, :4].to_numpy().tolist() == STORED_FRAME.iloc[:, :4].to_numpy().tolist()
    assert cohort.samples.to_numpy().tolist() == [["007", "XX"], ["B", "XY"], ["C,D", "unknown"]]
    np.testing.assert_array_equal(counts_of(cohort), STORED_COUNTS)


def test_targets_and_samples_apply_on_top(saved):
    STORED_FRAME.iloc[:, :3].assign(name="new", gc=[0.9, 0.8, None, None, None]).to_csv("targets.csv", index=False)
    Path("samples.csv").write_text('sample,sex\nB,XXY\n"C,D",F\n')
    cohort = read_cohort(saved, targets="targets.csv", samples="samples.csv")
    assert cohort.targets["name"].tolist() == ["a", "b", "new", "d", "e"]
    assert cohort.targets["gc"].tolist() == [0.9, 0.8, 0.1, 0.2, 0.3]
    assert cohort.samples["declared_sex"].tolist() == ["XX", "XXY", "XX"]


def test_the_fingerprint_follows_every_part_of_the_content(saved):
    frames = [STORED_FRAME, STORED_FRAME.rename(columns={"B": "b"}), STORED_FRAME.assign(B=[2, 8, 5, 11, 14])]
    frames += [
        STORED_FRAME.assign(**change) for change in ({"end": STORED_FRAME["end"] + 1}, {"gc": 0.5}, {"name": "x"})
    ]
    cohorts = [*map(cohort_from_frame, frames), read_cohort(saved)]
    cohorts += [read_cohort(saved, regions="X"), read_cohort(saved, exclude_samples="B")]
    assert len({cohort.fingerprint for cohort in cohorts}) == len(cohorts)
    assert read_cohort(saved, regions="chrX:1-9999").fingerprint == cohorts[-2].fingerprint


def test_any_missing_or_shortened_file_is_refused(saved):
    files = snapshot(saved)
    assert len(files) == 7
    refusal = r"cohort\.zarr: the store is (damaged|incomplete)"
    for path, content in files.items():
        path.unlink()
        with pytest.raises(InputError, match=refusal):
            read_cohort(saved)
        path.write_bytes(content[:-2])
        with pytest.raises(InputError, match=refusal):
            read_cohort(saved)
        path.write_bytes(content)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda about: about["covmodel"].update(format=2), "has format 2.*Upgrade"),
        (lambda about: about["covmodel"]["provenance"].update(recipe={"padding": 1}), "damaged"),
        (lambda about: about.clear(), "not a covmodel store"),
    ],
)
def test_a_newer_edited_or_foreign_store_is_refused(saved, change, message):
    group = json.loads((saved / "zarr.json").read_text())
    change(group["attributes"])
    (saved / "zarr.json").write_text(json.dumps(group))
    with pytest.raises(InputError, match=message):
        read_cohort(saved)


def test_a_changed_byte_never_gives_wrong_counts(saved):
    chunk = saved / "counts" / "c.0.0"
    content = chunk.read_bytes()
    for index in range(len(content)):
        chunk.write_bytes(content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :])
        with pytest.raises(CovmodelError):
            counts_of(read_cohort(saved))


def test_saving_replaces_nothing_and_leaves_nothing_half_written(saved, monkeypatch):
    def fill_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    cohort = read_cohort(saved)
    with pytest.raises(CovmodelError, match="never replaces"):
        cohort.save(saved)
    monkeypatch.setattr(MatrixStore, "write", fill_disk)
    with pytest.raises((OSError, CovmodelError), match="No space"):
        cohort.save("new.zarr")
    assert os.listdir() == ["cohort.zarr"]


def test_the_store_command_saves_a_selection(saved, capsys):
    app = typer.Typer()
    app.command()(store)
    app(["cohort.zarr", "-o", "small.zarr", "--regions", "1", "--exclude-samples", "B"], standalone_mode=False)
    assert "Stored 2 samples x 3 targets in small.zarr" in capsys.readouterr().out
    shutil.rmtree(saved)
    np.testing.assert_array_equal(counts_of(read_cohort("small.zarr")), STORED_COUNTS[:3, [0, 2]])
    assert os.listdir() == ["small.zarr"]
