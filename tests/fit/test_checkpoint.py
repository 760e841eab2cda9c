"""A fit that goes on from a checkpoint ends with the same bits as one that never stopped."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from covmodel import CovmodelError, Options, Workspace, cohort_from_array
from tests.support.cohorts import WITH_SEX, Truth, plant
from tests.support.commands import command, refusal

OPTIONS = Options(learning_targets=400, block_targets=128)


class Stop(Exception):
    """Stands for whatever ends a run early."""


@pytest.fixture(scope="module")
def truth():
    """A common deletion, a mosaic and a noisy sample, which makes the fit start again."""
    truth = Truth(WITH_SEX, 30)
    truth.copies[122:132] = 2 - truth.rng.binomial(2, 0.3, 30)
    truth.copies[600:800, 4] = 1.6
    truth.dispersion[:, 7] = 0.3
    plant(truth, [(0, 250, 262, 1), (3, 830, 835, 0)])
    return truth


@pytest.fixture(scope="module")
def counts(truth):
    return truth.counts()


@pytest.fixture(scope="module")
def cohort(truth, counts):
    with cohort_from_array(counts, truth.targets, truth.names) as cohort:
        yield cohort


@pytest.fixture(scope="module")
def unstopped(cohort):
    return Workspace(cohort, threads=1, options=OPTIONS).call()


def run_and_stop(cohort, folder, stage, times):
    """Leave a checkpoint in `folder`, by stopping a run once a stage has reported progress more than `times` times."""
    reported = []

    def progress(name, fraction):
        reported.append(name)
        if reported.count(stage) > times:
            raise Stop

    with pytest.raises(Stop):
        Workspace(cohort, threads=1, options=OPTIONS, progress=progress, checkpoint=folder, checkpoint_every=0).call()


@pytest.mark.parametrize(("stage", "times"), [("em", 1), ("em", 2), ("em", 6), ("all targets", 12), ("call", 1)])
def test_going_on_gives_the_same_bits(cohort, unstopped, tmp_path, stage, times):
    folder = tmp_path / "saved"
    run_and_stop(cohort, folder, stage, times)
    result = Workspace(cohort, threads=2, options=OPTIONS, checkpoint=folder, checkpoint_every=0).call()
    assert result.run["resumed_after_sweep"] >= min(times, 6)
    assert result.run["sweeps"] == unstopped.run["sweeps"]
    pd.testing.assert_frame_equal(result.calls, unstopped.calls, check_exact=True)
    pd.testing.assert_frame_equal(result.samples, unstopped.samples, check_exact=True)
    np.testing.assert_array_equal(result.model.loading_tk, unstopped.model.loading_tk)
    assert len(list(folder.glob("states-*"))) <= 2


@pytest.fixture(scope="module")
def checkpoint(cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoint") / "saved"
    run_and_stop(cohort, folder, "em", 1)
    return folder


def test_a_checkpoint_is_private(checkpoint):
    assert checkpoint.stat().st_mode & 0o077 == 0


def test_checkpoint_of_another_run_is_refused(truth, counts, cohort, checkpoint):
    with pytest.raises(CovmodelError, match="these differ: genome, tolerance"):
        Workspace(cohort, genome="GRCh37", options=replace(OPTIONS, tolerance=0.01), checkpoint=checkpoint).fit()
    other_counts = counts.copy()
    other_counts[500, 3] += 1
    with (
        cohort_from_array(other_counts, truth.targets, truth.names) as other,
        pytest.raises(CovmodelError, match="these differ: the counts"),
    ):
        Workspace(other, options=OPTIONS, checkpoint=checkpoint).fit()


@pytest.mark.parametrize("pattern", ["checkpoint.npz", "states-*/learning-1.npz"])
def test_damaged_checkpoint_is_refused(cohort, checkpoint, tmp_path, pattern):
    copy = shutil.copytree(checkpoint, tmp_path / "copy")
    (path,) = copy.glob(pattern)
    content = bytearray(path.read_bytes())
    content[300] ^= 0xFF
    path.write_bytes(content)
    with pytest.raises(CovmodelError, match="is damaged"):
        Workspace(cohort, options=OPTIONS, checkpoint=copy).fit()


def test_a_users_folder_is_no_checkpoint(cohort, tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(CovmodelError, match="holds something else"):
        Workspace(cohort, checkpoint=tmp_path)


def test_resume_after_the_driver_was_killed(truth, counts, cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matrix = truth.targets.join(pd.DataFrame(counts, columns=truth.names))
    matrix.to_csv("counts.tsv", sep="\t", index=False)
    line = "run counts.tsv -o out"
    with subprocess.Popen([sys.executable, "-m", "covmodel", *line.split(), "--checkpoint-every", "0"]) as driver:
        while driver.poll() is None and not Path("out.checkpoint/checkpoint.npz").exists():
            time.sleep(0.002)
        driver.kill()
    assert driver.returncode == -signal.SIGKILL
    assert not Path("out").exists()
    assert "--resume" in refusal(line)

    command(f"{line} --resume")
    assert sorted(os.listdir()) == ["counts.tsv", "out"]
    assert json.loads(Path("out/run.json").read_text())["resumed_after_sweep"] >= 1
    Workspace(cohort).save("unstopped")
    assert Path("out/calls.tsv").read_bytes() == Path("unstopped/calls.tsv").read_bytes()
