"""A fit that goes on from a checkpoint ends with the same bits as one that never stopped."""

import json
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from covmodel import CovmodelError, Options, Workspace, cohort_from_array
from tests.support.cohorts import WITH_SEX, Truth, plant

OPTIONS = Options(learning_targets=400, block_targets=128)


class Stop(Exception):
    pass


@pytest.fixture(scope="module")
def case():
    """A common deletion, a mosaic and a noisy sample, which makes the fit start again."""
    truth = Truth(WITH_SEX, 30)
    truth.copies[122:132], truth.copies[600:800, 4] = 2 - truth.rng.binomial(2, 0.3, 30), 1.6
    truth.dispersion[:, 7] = 0.3
    plant(truth, [(0, 250, 262, 1), (3, 830, 835, 0)])
    counts = truth.counts()
    with cohort_from_array(counts, truth.targets, truth.names) as cohort:
        yield truth, counts, cohort, Workspace(cohort, threads=1, options=OPTIONS).call()


def stopped(cohort, folder, stage, times):
    seen = []

    def progress(name, fraction):
        seen.append(name)
        if seen.count(stage) > times:
            raise Stop

    with pytest.raises(Stop):
        Workspace(cohort, threads=1, options=OPTIONS, progress=progress, checkpoint=folder, checkpoint_every=0).call()


@pytest.mark.parametrize(("stage", "times"), [("em", 1), ("em", 2), ("em", 6), ("all targets", 12), ("call", 1)])
def test_going_on_gives_the_same_bits(case, tmp_path, stage, times):
    *_, cohort, whole = case
    stopped(cohort, tmp_path / "saved", stage, times)
    result = Workspace(cohort, threads=2, options=OPTIONS, checkpoint=tmp_path / "saved", checkpoint_every=0).call()
    assert result.run["resumed_after_sweep"] >= min(times, 6)
    assert result.run["sweeps"] == whole.run["sweeps"]
    for name in ("calls", "samples"):
        pd.testing.assert_frame_equal(getattr(result, name), getattr(whole, name), check_exact=True)
    np.testing.assert_array_equal(result.model.loading_tk, whole.model.loading_tk)
    assert len(list((tmp_path / "saved").glob("states-*"))) <= 2


@pytest.fixture(scope="module")
def saved(case, tmp_path_factory):
    stopped(case[2], folder := tmp_path_factory.mktemp("checkpoint") / "saved", "em", 1)
    return folder


def test_checkpoint_of_another_run_is_refused(case, saved):
    truth, counts, cohort, _ = case
    with pytest.raises(CovmodelError, match="these differ: genome, tolerance"):
        Workspace(cohort, genome="GRCh37", options=replace(OPTIONS, tolerance=0.01), checkpoint=saved).fit()
    other = counts.copy()
    other[500, 3] += 1
    with pytest.raises(CovmodelError, match="these differ: the counts"):
        Workspace(cohort_from_array(other, truth.targets, truth.names), options=OPTIONS, checkpoint=saved).fit()
    assert saved.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("pattern", ["checkpoint.npz", "states-*/learning-1.npz"])
def test_damaged_checkpoint_is_refused(case, saved, tmp_path, pattern):
    (path,) = shutil.copytree(saved, tmp_path / "copy").glob(pattern)
    path.write_bytes(path.read_bytes()[:300] + b"?" + path.read_bytes()[301:])
    with pytest.raises(CovmodelError, match="is damaged"):
        Workspace(case[2], options=OPTIONS, checkpoint=tmp_path / "copy").fit()


def test_a_users_folder_is_no_checkpoint(case, tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(CovmodelError, match="holds something else"):
        Workspace(case[2], checkpoint=tmp_path)


def test_resume_after_the_driver_was_killed(case, tmp_path):
    truth, counts, cohort, _ = case
    truth.targets.join(pd.DataFrame(counts, columns=truth.names)).to_csv(tmp_path / "counts.tsv", sep="\t", index=False)
    command = [sys.executable, "-m", "covmodel", "run", "counts.tsv", "-o", "out"]
    with subprocess.Popen([*command, "--checkpoint-every", "0"], cwd=tmp_path) as driver:
        while driver.poll() is None and not (tmp_path / "out.checkpoint" / "checkpoint.npz").exists():
            time.sleep(0.002)
        driver.kill()
    assert driver.returncode == -signal.SIGKILL
    assert not (tmp_path / "out").exists()
    assert "--resume" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr

    subprocess.run([*command, "--resume"], cwd=tmp_path, check=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["counts.tsv", "out"]
    assert json.loads((tmp_path / "out" / "run.json").read_text())["resumed_after_sweep"] >= 1
    Workspace(cohort).save(tmp_path / "whole")
    assert (tmp_path / "out" / "calls.tsv").read_bytes() == (tmp_path / "whole" / "calls.tsv").read_bytes()
